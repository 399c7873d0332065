"""Other routes for the gradient through torch's functions. The module's values stay its own."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.adopt.tracing.placement import FOREIGN_RNN, RNN_CALLS
from interp.adopt.tracing.trace import Override, Trace


def _with_gradient_of(stand_in: Tensor, values: Tensor) -> Tensor:
    result = stand_in.expand_as(values).clone()
    with torch.no_grad():
        return result.copy_(values)


@cache
def _mixing(inputs: int, outputs: int) -> Tensor:
    return torch.randn(inputs, outputs, generator=torch.Generator().manual_seed(0))


def _rnn(trace: Trace, function: Callable, inputs: Tensor, *args: Any) -> Any:
    with torch.no_grad():
        result = trace.run(function, inputs, *args)
    states, *finals = (result,) if isinstance(result, Tensor) else result
    mixing = _mixing(inputs.shape[-1], states.shape[-1]).to(trace.device)
    states = _with_gradient_of(inputs.to(trace.device) @ mixing, states)
    return states if isinstance(result, Tensor) else (states, *finals)


def _convolution_arguments(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> tuple:
    return input, weight, bias, stride, padding, dilation, groups


def _convolution(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Through the one tap that reads a step's own position."""
    args = _convolution_arguments(*args, **kwargs)
    if any(np.ravel(args[3]) > 1):
        trace.shortens = True
        return None
    inputs, weight, _, _, padding, dilation, _ = args
    taps = []
    for axis in range(2 - weight.dim(), 0):
        last, step = weight.shape[axis] - 1, np.resize(dilation, 2)[axis]
        # That tap is as far into the window as there is padding in front, its own or the input's.
        is_zero = ~inputs.movedim(axis, 0).flatten(1).any(1)
        before, after = (int(each.cumprod(0).sum()) // step for each in (is_zero, is_zero.flip(0)))
        own = 0 if isinstance(padding, str) else np.resize(padding, 2)[axis] // step
        tap = (
            last // 2 if padding == "same" else own or (before if before <= last else last - after)
        )
        trace.shortens |= bool(last and not (own or padding == "same" or 0 < before <= last))
        taps.append(np.clip(tap or last // 2, 0, last).item())
    one_tap = torch.zeros_like(weight)
    one_tap[:, :, *taps] = _mixing(*weight.shape[:2]).to(trace.device)
    stand_in = trace.run(function, inputs, one_tap, None, *args[3:])
    return _with_gradient_of(stand_in, trace.run(function, *args))


def _entry_by_entry(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Past a normalisation or a smoothing, which would spread one slot's gradient over all."""
    if not (args and args[0].requires_grad):
        return None
    result = trace.run(function, *args, **kwargs)
    is_alike = isinstance(result, Tensor) and result.shape == args[0].shape
    if is_alike and function.__name__ == "softmax":  # At the size of its true gradient.
        return _with_gradient_of(args[0] * result.detach().nanmean(), result)
    return _with_gradient_of(args[0], result) if is_alike else result


def _larger_operand(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """A query, a sum or a maximum is smaller than the states, and comes from other steps too."""
    linked = [each.numel() for each in args if isinstance(each, Tensor) and each.requires_grad]
    operands = [
        each.detach()
        if isinstance(each, Tensor) and each.numel() < max(linked, default=0)
        else each
        for each in args
    ]
    return trace.run(function, *operands, **kwargs)


def _is_self_attention(tensor: Tensor) -> bool:
    is_square = tensor.dim() > 1 and tensor.shape[-1] == tensor.shape[-2] > 1
    return is_square and bool(((tensor.sum(-1) - 1).abs() < 1e-3).all())


def _matrix_product(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Self-attention gives each step of its output to its query, and yields to a residual."""
    if not (_is_self_attention(args[0]) and args[0].requires_grad):
        return _larger_operand(trace, function, *args, **kwargs)
    result = trace.run(function, args[0], args[1].detach(), **kwargs)
    return _with_gradient_of(1e-3 * result, result)


def _leaky(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """A saturated or masked slot would have no gradient at all."""
    if not (args and args[0].requires_grad) or kwargs.get("inplace"):
        return None
    result = trace.run(function, *args, **kwargs)
    return _with_gradient_of(result + 1e-3 * args[0], result)


def _product(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Leaky too, since a mask may be a factor."""
    result = _larger_operand(trace, function, *args, **kwargs)
    is_mask = len(args) == 2 and isinstance(args[1], Tensor) and not args[1].requires_grad
    return (
        _with_gradient_of(result + 1e-3 * args[0], result)
        if is_mask and result.requires_grad
        else result
    )


STEP_BY_STEP: dict[str, Override] = {
    **dict.fromkeys([FOREIGN_RNN, *RNN_CALLS, *(f"{name}_cell" for name in RNN_CALLS)], _rnn),
    **dict.fromkeys(("conv1d", "conv2d"), _convolution),
    **dict.fromkeys(
        "softmax log_softmax exp normalize avg_pool1d max_pool1d group_norm instance_norm".split(),
        _entry_by_entry,
    ),
    **dict.fromkeys("add sub div einsum".split(), _larger_operand),
    **dict.fromkeys(("matmul", "bmm"), _matrix_product),
    **dict.fromkeys("tanh sigmoid relu hardtanh clamp masked_fill".split(), _leaky),
    "mul": _product,
}
"""An RNN's state depends on the whole text. Here a step's gradient goes to that step alone."""


def _keys_only(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    if args[-2].shape[-2:] != args[-1].shape[:-3:-1] or _is_self_attention(args[-2]):
        return _matrix_product(trace, function, *args, **kwargs)
    return trace.run(function, *args[:-2], args[-2].detach(), args[-1], **kwargs)


KEYS_ONLY: dict[str, Override] = dict.fromkeys(("matmul", "bmm", "baddbmm"), _keys_only)
"""In self-attention a slot is its key's, although each query reaches all slots."""


def _linked(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Weights that ignore the words have no gradient of their own."""
    result = trace.run(function, *args, **kwargs)
    return result if result.requires_grad else result + trace.lookup.added[0]


def _maximum_as_mean(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    axes, result = kwargs.get("dim", args[1:2]), trace.run(function, *args, **kwargs)
    maxima, values = result if isinstance(result, Tensor) else result[0], args[0]
    if not values.requires_grad or axes == () or maxima.numel() >= values.numel():
        return result
    if "pool" in function.__name__:
        means = torch.nn.functional.adaptive_avg_pool1d(values, maxima.shape[-1])
    else:
        means = values.mean(np.ravel(axes).tolist()).view_as(maxima)
    maxima = _with_gradient_of(means, maxima)
    return maxima if isinstance(result, Tensor) else type(result)((maxima, *result[1:]))


ALL_THAT_CAN_COUNT: dict[str, Override] = {
    **dict.fromkeys("max amax max_pool1d adaptive_max_pool1d".split(), _maximum_as_mean),
    "softmax": _linked,
}
"""A hop that wins no maximum on one text can still reach the output."""


def _every_tap(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    args = _convolution_arguments(*args, **kwargs)
    inputs, weight = args[:2]
    mixing = (
        _mixing(*weight.shape[:2]).to(weight).view(*weight.shape[:2], *[1] * (weight.dim() - 2))
    )
    stand_in = trace.run(function, inputs, mixing.expand_as(weight), None, *args[3:])
    return _with_gradient_of(stand_in, trace.run(function, *args))


def _whole_pool(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """A maximum would pass the gradient to one step of its window."""
    result = trace.run(function, *args, **kwargs)
    if not (isinstance(result, Tensor) and result.requires_grad):
        return result
    mean = getattr(torch.nn.functional, function.__name__.replace("max", "avg"))
    shared = ("output_size", "kernel_size", "stride", "padding", "ceil_mode")
    means = mean(*args[:4], **{name: kwargs[name] for name in shared if name in kwargs})
    return _with_gradient_of(means, result) if means.shape == result.shape else result


def _own_step(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """Self-attention before a convolution would widen every field to the whole input."""
    if not (_is_self_attention(args[0]) and args[1].requires_grad):
        return _larger_operand(trace, function, *args, **kwargs)
    return _with_gradient_of(args[1], trace.run(function, *args, **kwargs))


WHOLE_FIELDS: dict[str, Override] = {
    **{name: route for name, route in STEP_BY_STEP.items() if "pool" not in name},
    **dict.fromkeys(("conv1d", "conv2d"), _every_tap),
    "abs": _leaky,
    **dict.fromkeys(("matmul", "bmm"), _own_step),
    **dict.fromkeys(("max", "amax"), _maximum_as_mean),
    **dict.fromkeys("max_pool1d max_pool2d adaptive_max_pool1d".split(), _whole_pool),
}
"""As `STEP_BY_STEP`, but a step's gradient goes to all that a convolution or pooling reads."""
