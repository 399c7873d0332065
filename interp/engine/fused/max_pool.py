"""`max_pool1d` over windows that do not overlap. Torch's takes longer than a small RNN."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import kernel


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | None:
    """The arguments are torch's. None leaves the call to it."""
    values = input
    width, *others = (
        int(np.ravel(x)[0]) for x in (kernel_size, stride or kernel_size, padding, dilation)
    )
    is_plain = others == [width, 0, 1] and not (ceil_mode or return_indices)
    if not (is_plain and values.dtype == torch.float32 and 0 < width <= values.shape[-1]):
        return None
    return (
        _MaxPool.apply(values, width) if values.is_contiguous() and values.requires_grad else None
    )


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, width: int) -> Tensor:
        largest = values.new_empty(*values.shape[:-1], values.shape[-1] // width)
        context.shape, context.places = values.shape, np.empty(_lines(largest).shape, np.int32)
        _find_largest(_lines(values), width, _lines(largest), context.places)
        return largest

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        d_values = gradient.new_zeros(context.shape)
        _put_back(_lines(gradient.contiguous()), context.places, _lines(d_values))
        return d_values, None


def _lines(tensor: Tensor) -> Floats:
    return tensor.detach().numpy().reshape(-1, tensor.shape[-1])


@kernel
def _find_largest(values: Floats, width: int, largest: Floats, places: NDArray) -> None:
    """As in torch, the first of equal values wins, and NaN beats all."""
    for line in range(len(values)):
        given, best, place = values[line], largest[line], places[line]
        for slot in range(len(best)):
            best[slot], place[slot] = given[slot * width], slot * width
        for offset in range(1, width):
            for slot in range(len(best)):
                value = given[slot * width + offset]
                wins = (value > best[slot]) | (value != value)
                best[slot] = value if wins else best[slot]
                place[slot] += wins * (slot * width + offset - place[slot])


@kernel
def _put_back(gradient: Floats, places: NDArray, d_values: Floats) -> None:
    for line in range(len(gradient)):
        for slot in range(gradient.shape[1]):
            d_values[line, places[line, slot]] = gradient[line, slot]
