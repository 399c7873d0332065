"""Faster forms of the products that a readout makes over all of a batch's states."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.engine.fused.matmul import matmul
from interp.engine.fused.memory import Floats
from interp.engine.fused.weights import Linear

LEAST_OUTPUTS, LEAST_ROWS = 16, 64  # Below either, torch's own linear layer is as fast.


def faster_products() -> dict[str, Callable[..., Tensor | None]]:
    """By the name of torch's function. Each gives None for a call that it leaves to torch."""
    packed: dict[int, Linear] = {}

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
        product = _Product.apply(inputs.contiguous(), packed[id(weight)], len(weight))
        return product if bias is None else product + bias

    return {"linear": linear, **dict.fromkeys(("bmm", "matmul", "__matmul__"), _with_vectors)}


def _with_vectors(left: Tensor, right: Tensor) -> Tensor | None:
    """BLAS takes several times as long for a vector in each row, and for its gradient."""
    if left.dim() != 3 or right.dim() != 3 or left.shape[::2] != right.shape[:2]:
        return None
    if right.shape[2] == 1:
        return (left * right.transpose(1, 2)).sum(2, keepdim=True).contiguous()
    if left.shape[1] == 1:
        return (left.transpose(1, 2) * right).sum(1, keepdim=True).contiguous()
    return None


def _times(values: Tensor, strips: Floats, width: int) -> Tensor:
    rows = values.detach().reshape(-1, values.shape[-1]).numpy()
    out = np.empty((len(rows), strips.shape[0] * strips.shape[2]), np.float32)
    matmul(len(rows), rows, strips, out, 0, False)
    return torch.from_numpy(np.ascontiguousarray(out[:, :width]).reshape(*values.shape[:-1], width))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Linear, outputs: int) -> Tensor:
        context.weights, context.width = weights, inputs.shape[-1]
        return _times(inputs, weights.forward, outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _times(gradient.contiguous(), context.weights.backward, context.width), None, None
