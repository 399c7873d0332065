"""torch's RNN functions under vmap, which has no rule for them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from interp.adopt.tracing.placement import is_packed


def mapped_rnn(function: Callable, args: tuple) -> Any:
    """Only the input, the first of `args`, may be mapped over."""
    return _TrialsAsRows.apply(args[0], function, _Opaque(args))


class _Opaque:
    """Keeps vmap from looking for tensors in the arguments."""

    def __init__(self, args: tuple) -> None:
        self.args = args


class _TrialsAsRows(torch.autograd.Function):
    """Each row of the input becomes a row for every trial."""

    @staticmethod
    def forward(inputs: Tensor, function: Callable, call: _Opaque) -> Any:
        return function(inputs, *call.args[1:])

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        """Under vmap, autograd sees only the plain call that `vmap` makes."""

    @staticmethod
    def vmap(info: Any, axes: tuple, inputs: Tensor, function: Callable, call: _Opaque) -> Any:
        trials, (_, *rest) = info.batch_size, call.args
        packed = is_packed(call.args)
        axis = 0 if packed or rest[-1] else 1  # The last argument is batch_first.
        if packed:
            rest[0] = rest[0] * trials
        first = rest[packed]
        rest[packed] = (
            first.repeat_interleave(trials, 1)
            if isinstance(first, Tensor)
            else [each.repeat_interleave(trials, 1) for each in first]
        )
        states, *finals = function(inputs.movedim(axes[0], axis + 1).flatten(axis, axis + 1), *rest)
        results = [
            states.unflatten(axis, (-1, trials)),
            *(each.unflatten(1, (-1, trials)) for each in finals),
        ]
        return tuple(results), (axis + 1, *[2] * len(finals))
