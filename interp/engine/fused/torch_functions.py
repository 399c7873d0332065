"""Faster forms of the torch functions that a module applies to all of a batch's states."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import Override, Trace
from interp.engine.fused.matmul import Packed, matmul
from interp.engine.fused.memory import Workspace
from interp.engine.fused.weights import Linear

LEAST_OUTPUTS, LEAST_ROWS = 16, 64  # Below either, torch's own linear layer is as fast.


def faster_functions(packed: dict[int, Linear], rounded: Workspace | None) -> dict[str, Override]:
    """By the name of torch's function. None leaves a call to torch.

    `packed` keeps the linear layers' weights from one call to the next.
    """

    def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        is_fixed = (
            isinstance(weight, nn.Parameter) and not weight.requires_grad and weight.dim() == 2
        )
        if not (is_fixed and inputs.dtype == torch.float32 and inputs.shape[-1] == weight.shape[1]):
            return None
        if len(weight) < LEAST_OUTPUTS or inputs.numel() < LEAST_ROWS * weight.shape[1]:
            return None
        if id(weight) not in packed:
            packed[id(weight)] = Linear(weight.detach().numpy(), *weight.shape)
        is_time_major = inputs.dim() == 3 and inputs.transpose(0, 1).is_contiguous()
        rows = inputs.transpose(0, 1) if is_time_major else inputs
        product = _Product.apply(rows, packed[id(weight)], len(weight), rounded)
        product = product.transpose(0, 1).contiguous() if is_time_major else product
        return product if bias is None else product.add_(bias)

    faster: dict[str, Callable] = {
        "linear": linear,
        "bmm": _with_vectors,
        "matmul": _with_vectors,
        "_pack_padded_sequence": _packed,
        "_pad_packed_sequence": _unpacked,
        "index_select": _in_order,
    }
    return {name: _positional(each) for name, each in faster.items()} | {"sort": _sorted_lengths}


def _positional(faster: Callable) -> Override:
    return lambda trace, function, *args, **kwargs: None if kwargs else faster(*args)


def _with_vectors(left: Tensor, right: Tensor) -> Tensor | None:
    """BLAS takes several times as long for a vector in each row, and for its gradient."""
    if left.dim() != 3 or right.dim() != 3 or left.shape[::2] != right.shape[:2]:
        return None
    if right.shape[2] == 1:
        return _VectorTimesMatrix.apply(right[..., 0], left.transpose(1, 2))[..., None]
    if left.shape[1] == 1:
        return _VectorTimesMatrix.apply(left[:, 0], right)[:, None]
    return None


class _VectorTimesMatrix(torch.autograd.Function):
    """[rows, n] and [rows, n, m] to [rows, m], with the vector always on the fast side."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, matrices: Tensor) -> Tensor:
        context.save_for_backward(vectors, matrices)
        return torch.bmm(vectors.contiguous()[:, None], matrices)[:, 0].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (vectors, matrices), gradient = context.saved_tensors, gradient.contiguous()[:, None]
        d_matrices = torch.mul(vectors[..., None], gradient, out=torch.empty_like(matrices))
        return torch.bmm(gradient, matrices.transpose(1, 2))[:, 0], d_matrices


def _packed(values: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor] | None:
    """torch packs and unpacks step by step. Rows of one length need only another shape."""
    values = values.transpose(0, 1) if batch_first else values
    if not (len(lengths) == values.shape[1] and (lengths == len(values)).all()):
        return None
    sizes = torch.full((len(values),), len(lengths))
    return values.flatten(0, 1), sizes


def _unpacked(
    values: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, time: int
) -> tuple[Tensor, Tensor] | None:
    if batch_sizes[0] != batch_sizes[-1] or time != len(batch_sizes):
        return None
    values = values.unflatten(0, (time, -1))
    return values.transpose(0, 1) if batch_first else values, torch.full((values.shape[1],), time)


def _sorted_lengths(trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
    """torch would shuffle more than 16 equal lengths, and the states would be copied to match."""
    if kwargs != {"descending": True} or args[0].dim() != 1 or args[0].is_floating_point():
        return None
    return args[0].sort(descending=True, stable=True)


def _in_order(values: Tensor, axis: int, index: Tensor) -> Tensor | None:
    """Sorting rows of one length leaves them as they are."""
    is_unchanged = values.dim() == 3 and torch.equal(index, torch.arange(values.shape[axis]))
    return values if is_unchanged and values.is_floating_point() else None


def _times(values: Tensor, weights: Packed, width: int) -> Tensor:
    rows = values.detach().contiguous().view(-1, values.shape[-1]).numpy()
    out = np.empty((len(rows), len(weights.strips) * weights.strips.shape[2]), np.float32)
    matmul(len(rows), rows, weights, out, 0, False)
    return torch.from_numpy(np.ascontiguousarray(out[:, :width]).reshape(*values.shape[:-1], width))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weights: Linear, outputs: int, rounded: Workspace | None
    ) -> Tensor:
        context.weights, context.width, context.rounded = weights, inputs.shape[-1], rounded
        return _times(inputs, weights.forward(rounded), outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return (
            _times(gradient, context.weights.backward(context.rounded), context.width),
            None,
            None,
            None,
        )
