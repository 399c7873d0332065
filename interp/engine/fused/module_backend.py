"""The fused back end for a user's module: its RNNs on the kernels, and the rest of it on torch."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from interp.adopt.tracing.trace import Trace
from interp.adopt.wrapping import probes
from interp.adopt.wrapping.module_network import SHARING, ModuleNetwork
from interp.data.example import Example
from interp.devices import CPU
from interp.engine.backend import PathPoints, alphas_by_position
from interp.engine.fused.backend import MOST_ROWS, FusedBackend
from interp.engine.fused.memory import Floats
from interp.engine.fused.projections import Projections
from interp.engine.fused.tiles import TILE_ROWS
from interp.engine.fused.torch_functions import faster_functions
from interp.engine.fused.torch_products import Products
from interp.engine.fused.torch_rnn import RnnCall
from interp.engine.fused.weights import Linear, Stack
from interp.engine.fused.workers import WORKSPACE
from interp.engine.options import Options
from interp.models.batch import Batch
from interp.models.batching import by_length
from interp.models.model import Model

RUN_BYTES = 96 * 2**20  # In larger batches, torch's tensors are fresh pages each time.


class _Path(NamedTuple):
    """A batch's words, and how far each stands from the baseline. Both are [rows, time]."""

    ids: Tensor
    alphas: Tensor

    @classmethod
    def at(cls, batch: Batch, alphas: float | Floats) -> _Path:
        spread = alphas_by_position(batch, alphas)
        return cls(torch.from_numpy(batch.values), torch.from_numpy(spread))


class ModuleBackend(FusedBackend):
    """Where a call hands an RNN the embeddings themselves, the kernels project each word once."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options)
        assert isinstance(model.network, ModuleNetwork)
        self._module = model.network
        self._stacks: dict[tuple[int, ...], Stack] = {}
        self._by_word: dict[tuple[int, ...], Projections] = {}
        self._linears: dict[int, Linear] = {}

        def note(trace: Trace, function: Callable, *args: Any) -> None:
            call = RnnCall.of(function.__name__, args)
            is_new = call is not None and call.is_fixed and call.key not in self._by_word
            if call and is_new and trace.lookup.vector_origins.of(call.inputs) is not None:
                self._by_word[call.key] = self._project_once_a_word(self._stack(call))

        self._module.through({"lstm": note, "gru": note}).logits(probes.usual(model.wiring)[0])

    def _stack(self, call: RnnCall) -> Stack:
        if call.key not in self._stacks:
            self._stacks[call.key] = call.stack()
        return self._stacks[call.key]

    def _groups(
        self, texts: Sequence[Example], backward: bool, most: int = MOST_ROWS
    ) -> Iterable[NDArray[np.intp]]:
        """Each call costs Python's time, and rows of one length are quicker to pack. So where
        many texts have many rows each, as on IG's paths, each text's rows make one batch."""
        lengths = np.array([len(text) for text in texts])
        sizes, counts = np.unique(lengths, return_counts=True)
        if len(sizes) < self.threads or counts.mean() < TILE_ROWS:
            yield from super()._groups(texts, backward, most)
            return
        slots = RUN_BYTES // self._position_bytes(backward)
        for size in sizes[::-1]:
            rows = np.flatnonzero(lengths == size)
            for group in by_length(
                [texts[row] for row in rows.tolist()], self._module, slots, most
            ):
                yield rows[group]

    def _network(self, path: _Path | None, rounded: bool = False) -> ModuleNetwork:
        """The gradient through an RNN that reads the embeddings goes to the `path`'s alphas."""
        recorded = count(-1, -1)  # A call keeps its buffers until its backward pass.

        def run_rnn(trace: Trace, function: Callable, *args: Any) -> Any:
            if (call := RnnCall.of(function.__name__, args)) is None or not call.is_fixed:
                return None
            is_recorded, number = (
                torch.is_grad_enabled(),
                trace.counts["lstm"] + trace.counts["gru"],
            )
            workspace = WORKSPACE.part(next(recorded) if is_recorded else number)
            positions = trace.lookup.vector_origins.of(call.inputs)
            if positions is None or call.key not in self._by_word or path is None:
                return call.run(self._stack(call), workspace, call.inputs, None, rounded)
            rows, time = trace.lookup.ids.shape
            piece = slice(trace.first_row, trace.first_row + rows), slice(time)
            # Position -1 is padding that the module has added.
            pad = self.model.vocabulary.pad or 0
            words = nn.functional.pad(path.ids[piece].flatten(), (0, 1), value=pad)[positions]
            alphas = nn.functional.pad(path.alphas[piece].flatten(), (0, 1), value=1.0)[positions]
            by_word = self._by_word[call.key], words
            return call.run(self._stack(call), workspace, alphas, by_word, rounded)

        overrides = faster_functions(Products(self._linears, rounded))
        return self._module.through(overrides | {"lstm": run_rnn, "gru": run_rnn})

    @torch.no_grad()
    def _forward(self, batch: Batch) -> tuple[NDArray, NDArray]:
        network, frame = self._network(_Path.at(batch, 1.0)), batch.frame(CPU)
        is_shared = len(batch.values) > SHARING and batch.present.all()
        attend = network.attend_together if is_shared else network.attend
        logits, attention = attend(network.embed(frame.values), frame)
        return logits.numpy(), attention.transpose(1, 2).numpy()

    def _logits(self, batch: Batch, rounded: bool) -> NDArray:
        return self._network(_Path.at(batch, 1.0), rounded).logits(batch.frame(CPU)).numpy()

    def _backward(
        self, points: PathPoints, to_embedding: bool, hold: bool
    ) -> tuple[NDArray, NDArray]:
        vectors = points.embedded(self._module, self.baseline)
        path = _Path.at(points.batch, points.alphas)
        inputs = vectors.requires_grad_(), path.alphas.requires_grad_()
        network = self._network(None if to_embedding else path, points.rounded)
        values = points.targets(network.run(vectors, points.batch.frame(CPU), hold))
        by_points, by_alphas = torch.autograd.grad(values.sum(), inputs, allow_unused=True)
        if to_embedding:
            result = torch.zeros_like(vectors) if by_points is None else by_points
        else:
            result = torch.zeros_like(path.alphas) if by_alphas is None else by_alphas
            if by_points is not None:
                result = result + points.slopes(by_points, self._module, self.baseline)
        return values.detach().float().numpy(), result.numpy()
