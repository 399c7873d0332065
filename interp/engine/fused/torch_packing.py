"""Torch packs and unpacks sequences step by step. Rows of one length need only another shape."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from interp.adopt.tracing.trace import Trace


def packed(values: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor] | None:
    values = values.transpose(0, 1) if batch_first else values
    if not (len(lengths) == values.shape[1] and (lengths == len(values)).all()):
        return None
    sizes = torch.full((len(values),), len(lengths))
    return values.flatten(0, 1), sizes


def unpacked(
    values: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, time: int
) -> tuple[Tensor, Tensor] | None:
    if batch_sizes[0] != batch_sizes[-1] or time != len(batch_sizes):
        return None
    values = values.unflatten(0, (time, -1))
    return values.transpose(0, 1) if batch_first else values, torch.full((values.shape[1],), time)


def sorted_lengths(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """torch would shuffle more than 16 equal lengths, and the states would be copied to match."""
    if kwargs != {"descending": True} or args[0].dim() != 1 or args[0].is_floating_point():
        return None
    return args[0].sort(descending=True, stable=True)


def in_order(values: Tensor, axis: int, index: Tensor) -> Tensor | None:
    """Sorting rows of one length leaves them as they are."""
    is_unchanged = values.dim() == 3 and torch.equal(index, torch.arange(values.shape[axis]))
    return values if is_unchanged and values.is_floating_point() else None
