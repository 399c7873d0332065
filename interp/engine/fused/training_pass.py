"""One recurrent layer on the kernels, with the gradients by its weights, for torch's autograd.

Each direction of each part of the batch is a job for one thread. A job copies its steps out of the
caller's tensor in the order in which it reads them, so the kernels see one layout.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.fused.buffers import TAPE_BLOCKS
from interp.engine.fused.encoder import BACKWARD, EncoderPass
from interp.engine.fused.matmul import BLOCK_ROWS
from interp.engine.fused.memory import Floats, Workspace, zeros
from interp.engine.fused.simd import kernel
from interp.engine.fused.weight_gradients import NOT_WANTED, WeightGradients, new_sum
from interp.engine.fused.weights import Stack, narrow, padded
from interp.engine.fused.workers import in_parallel

SHARED_WORK = 2**24  # Positions times weights below which a thread costs more than it saves.


class Sequences(NamedTuple):
    """Step t of sequence r is row `steps[t] + starts[r]` of a tensor [positions, size]."""

    steps: NDArray[np.int64]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]


class _RecordingPass(EncoderPass):
    _tape_blocks = TAPE_BLOCKS + 1


class _Job:
    """`rows` are the job's sequences, the longest first."""

    def __init__(
        self, sequences: Sequences, rows: NDArray, side: int, spare: list[Workspace]
    ) -> None:
        self.rows, self.side, self.lengths = rows, side, sequences.lengths[rows]
        steps = np.arange(self.lengths[0])[:, None]
        is_real = steps < self.lengths
        if side == BACKWARD:
            steps = self.lengths - 1 - steps
        self.positions = np.where(is_real, sequences.steps[steps] + sequences.starts[rows], -1)
        self.workspace = spare.pop() if spare else Workspace()
        weakref.finalize(self, spare.append, self.workspace)

    def _gathered(self, name: str, source: Floats, column: int, width: int) -> Floats:
        out = self.workspace.take(name, self.positions.size, padded(width))
        _gather(source, column, width, self.positions.ravel(), out)
        return out

    def forward(
        self, values: Floats, weights: Sequence[Tensor], record: bool, carried: Floats, out: Floats
    ) -> None:
        """`carried` [hidden and cell, directions, sequences, size] starts as the first states."""
        stack, kinds, size = Stack([weights], 1), len(carried), carried.shape[3]
        self.encoder = _RecordingPass(
            stack, self.workspace, self.lengths, record, len(self.positions)
        )
        self.vectors = self._gathered("vectors", values, 0, stack.input_size)
        own = self.encoder.carried[:kinds, 0, 0, :, :size]
        own[:] = carried[:, self.side, self.rows]
        self.encoder.forward(self.vectors)
        carried[:, self.side, self.rows] = own
        _scatter_add(self.encoder.states, size, self.positions.ravel(), out, self.side * size)

    def backward(
        self, d_states: Floats, d_carried: Floats, to_inputs: bool, to_weights: bool
    ) -> list[Floats]:
        """The weights' gradients in torch's order. It leaves those by its inputs in `d_vectors`."""
        stack, kinds, size = self.encoder.stack, len(d_carried), d_carried.shape[3]
        d_weights = NOT_WANTED
        if to_weights:
            gates, count = stack.layers[0][0].recurrent.outputs, int(self.lengths.sum())
            incoming = new_sum(self.workspace.part(0), stack.input_size, gates, count)
            recurrent = new_sum(self.workspace.part(1), size, gates, count)
            d_weights = WeightGradients(self.vectors, incoming, recurrent)
        d_own = zeros(self.encoder.carried.shape)
        d_own[:kinds, 0, 0, :, :size] = d_carried[:, self.side, self.rows]
        gathered = self._gathered("d_states", d_states, self.side * size, size)
        self.d_vectors = self.encoder.backward(gathered, d_own, to_inputs, d_weights)
        d_carried[:, self.side, self.rows] = d_own[:kinds, 0, 0, :, :size]
        if not to_weights:
            return []
        totals = [narrow(each.total, size) for each in (incoming, recurrent)]
        return [total[:-1].T for total in totals] + [total[-1] for total in totals]


def run_layer(
    values: Tensor,
    sequences: Sequences,
    first: Tensor,
    weights: Sequence[Tensor],
    spare: list[Workspace],
) -> tuple[Tensor, Tensor]:
    """`values` [..., inputs] to states [..., directions * size], and the final states.

    Those and `first` are [hidden and cell, directions, sequences, size]. `weights` are in torch's
    order. `spare` keeps the buffers of finished passes for the next ones.
    """
    directions, order = first.shape[1], np.argsort(-sequences.lengths, kind="stable")
    work = int(sequences.lengths.sum()) * (weights[0].numel() + weights[1].numel())
    threads = torch.get_num_threads() if work > SHARED_WORK else 0
    parts = max(1, min(threads // directions, 3 * len(order) // BLOCK_ROWS))
    jobs = [
        _Job(sequences, order[part::parts], side, spare)
        for side in range(directions)
        for part in range(parts)
    ]
    runner = _Runner(jobs, threads, torch.is_grad_enabled())
    states, finals = _Layer.apply(runner, values, first, *weights)
    return states, finals


class _Runner(NamedTuple):
    jobs: list[_Job]
    threads: int  # With none, the caller's own does the jobs.
    record: bool

    def each(self, work: Callable[[_Job], Any]) -> list:
        if not self.threads:
            return [work(job) for job in self.jobs]
        return in_parallel(work, self.jobs, self.threads)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, runner: _Runner, values: Tensor, first: Tensor, *weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        _, directions, _, size = first.shape
        each = len(weights) // directions
        inputs, carried = _as_rows(values), first.detach().numpy().copy()
        states = np.zeros((len(inputs), directions * size), np.float32)
        runner.each(
            lambda job: job.forward(
                inputs, weights[job.side * each :][:each], runner.record, carried, states
            )
        )
        context.runner, context.shape, context.each = runner, values.shape, each
        return torch.from_numpy(states.reshape(*values.shape[:-1], -1)), torch.from_numpy(carried)

    @staticmethod
    def backward(context: Any, d_states: Tensor, d_finals: Tensor) -> tuple[Tensor | None, ...]:
        runner = vars(context).pop("runner")  # The backward pass overwrites the tape.
        _, to_inputs, _, *to_weights = context.needs_input_grad
        given, d_carried = _as_rows(d_states), d_finals.numpy().copy()
        shares = runner.each(lambda job: job.backward(given, d_carried, to_inputs, any(to_weights)))
        d_weights: list[Tensor | None] = [None] * len(to_weights)
        d_values = np.zeros((len(given), context.shape[-1]), np.float32) if to_inputs else None
        for job, share in zip(runner.jobs, shares, strict=True):
            if d_values is not None:
                d_vectors = job.d_vectors.reshape(job.positions.size, -1)
                _scatter_add(d_vectors, context.shape[-1], job.positions.ravel(), d_values, 0)
            for at, part in enumerate(
                map(torch.from_numpy, share[: context.each]), job.side * context.each
            ):
                d_weights[at] = part if (earlier := d_weights[at]) is None else earlier + part
        d_inputs = None if d_values is None else torch.from_numpy(d_values.reshape(context.shape))
        return None, d_inputs, torch.from_numpy(d_carried), *d_weights


def _as_rows(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy().reshape(-1, tensor.shape[-1])


@kernel
def _gather(source: Floats, column: int, width: int, positions: NDArray, out: Floats) -> None:
    """Position -1 gives zeros, and so do the columns of `out` past `width`."""
    for at, position in enumerate(positions):
        given, row, taken = source[position, column:], out[at], width if position >= 0 else 0
        for j in range(taken):
            row[j] = given[j]
        row[taken:] = 0


@kernel
def _scatter_add(values: Floats, width: int, positions: NDArray, out: Floats, column: int) -> None:
    for at, position in enumerate(positions):
        given, row = values[at], out[position, column:]
        for j in range(width if position >= 0 else 0):
            row[j] += given[j]
