"""The kernels in the place of torch's own LSTM and GRU calls, packed or not."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from interp.engine.fused.buffers import Inputs
from interp.engine.fused.encoder import EncoderPass
from interp.engine.fused.memory import Workspace, zeros
from interp.engine.fused.projections import Projections
from interp.engine.fused.weights import Stack, widen
from interp.models.network import BLANK


class RnnCall(NamedTuple):
    """The arguments of `torch.lstm` or `torch.gru`, in either of their two forms."""

    inputs: Tensor
    batch_sizes: Tensor | None  # Of a packed sequence.
    first: Sequence[Tensor]  # The hidden and, for an LSTM, the cell state.
    parameters: Sequence[Tensor]
    layers: int
    directions: int
    batch_first: bool

    @classmethod
    def of(cls, name: str, args: tuple) -> RnnCall | None:
        """None for a call that the kernels do not cover."""
        if name not in ("lstm", "gru") or len(args) != 9:
            return None
        is_packed = isinstance(args[1], Tensor) and args[1].dim() == 1
        first, parameters, has_biases, layers, dropout, is_training, both = args[1 + is_packed :][
            :7
        ]
        is_plain = len(parameters) == layers * (1 + both) * (2 + 2 * has_biases)
        if not (is_plain and args[0].dtype == torch.float32) or (dropout and is_training):
            return None
        first = [first] if isinstance(first, Tensor) else first
        sizes, batch_first = (args[1], False) if is_packed else (None, args[8])
        return cls(args[0], sizes, first, parameters, layers, 1 + both, batch_first)

    @property
    def is_fixed(self) -> bool:
        """Whether its weights can be packed once for all calls."""
        return all(isinstance(x, nn.Parameter) and not x.requires_grad for x in self.parameters)

    @property
    def key(self) -> tuple[int, ...]:
        """Two RNNs may share some of their weights."""
        return (self.directions, *map(id, self.parameters))

    def stack(self) -> Stack:
        each = len(self.parameters) // (self.layers * self.directions)
        groups = [self.parameters[at : at + each] for at in range(0, len(self.parameters), each)]
        return Stack(groups, self.directions)

    def run(
        self,
        stack: Stack,
        workspace: Workspace,
        values: Tensor,
        by_word: tuple[Projections, Tensor] | None,
        rounded: bool,
    ) -> tuple[Tensor, ...]:
        """What torch's call would give. `values` are the call's inputs.

        With `by_word`, the inputs are those words on their paths, and `values` are their alphas.
        """
        rows, taken = self.first[0].shape[1], None
        if self.batch_sizes is None:
            lengths = np.full(rows, values.shape[self.batch_first])
        else:
            is_active = torch.arange(rows) < self.batch_sizes[:, None]
            lengths, taken = is_active.sum(0).numpy(), is_active.flatten().nonzero()[:, 0]

        def time_first(each: Tensor, filler: int) -> Tensor:
            if taken is None:
                return each.transpose(0, 1) if self.batch_first else each
            if len(taken) < is_active.numel():
                whole = each.new_full((is_active.numel(), *each.shape[1:]), filler)
                each = whole.index_copy(0, taken, each)
            return each.unflatten(0, is_active.shape)

        values, inputs = time_first(values, 0), None
        if by_word:
            projections, words = by_word
            alphas = np.ascontiguousarray(values.detach().numpy())
            inputs = projections.inputs(time_first(words, BLANK).numpy(), alphas)
        first = torch.stack(list(self.first))
        record = torch.is_grad_enabled() and (values.requires_grad or first.requires_grad)
        encoder = EncoderPass(stack, workspace, lengths, record, len(values), rounded, False)
        states, finals = _Recurrence.apply(values, first, encoder, inputs)
        if taken is None:
            states = states.transpose(0, 1) if self.batch_first else states
        else:
            states = states.flatten(0, 1)
            states = states if len(taken) == len(states) else states.index_select(0, taken)
        return states, *(finals[at] for at in range(len(finals)))


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        values: Tensor,
        first: Tensor,
        encoder: EncoderPass,
        inputs: list[Inputs] | None,
    ) -> tuple[Tensor, Tensor]:
        """`values` have time first. `first` is [hidden and cell, layers * sides, rows, size]."""
        context.encoder, context.to_inputs = encoder, inputs is None
        carried = _like(first, encoder.carried)
        carried[:] = first.detach().numpy()
        if inputs is None:
            vectors = widen(values.detach().flatten(0, 1).numpy(), encoder.stack.input_size)
            encoder.forward(np.ascontiguousarray(vectors))
        else:
            encoder.forward(inputs)
        states = encoder.states.reshape(encoder.time, encoder.rows, -1)
        return torch.from_numpy(states), torch.from_numpy(carried.copy())

    @staticmethod
    def backward(context: Any, d_states: Tensor, d_finals: Tensor) -> tuple[Tensor | None, ...]:
        encoder = context.encoder
        d_carried = zeros(encoder.carried.shape)
        d_first = _like(d_finals, d_carried)
        d_first[:] = d_finals.numpy()
        given = d_states.contiguous().flatten(0, 1).numpy()
        d_values = encoder.backward(given, d_carried, context.to_inputs)
        d_values = d_values[..., : encoder.stack.input_size] if context.to_inputs else d_values
        return torch.from_numpy(d_values.copy()), torch.from_numpy(d_first), None, None


def _like(state: Tensor, carried: np.ndarray) -> np.ndarray:
    """The part of an encoder's carried states that torch's state stands for."""
    return carried.reshape(2, state.shape[1], state.shape[2], -1)[
        : len(state), ..., : state.shape[3]
    ]
