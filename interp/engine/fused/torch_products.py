"""The products that a module's attention takes of all of a batch's states."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.tracing.trace import Trace
from interp.engine.fused.matmul import Packed, matmul
from interp.engine.fused.memory import Floats
from interp.engine.fused.simd import LANES
from interp.engine.fused.weights import Linear
from interp.engine.fused.workers import WORKSPACE

LEAST_OUTPUTS, LEAST_ROWS = 16, 64  # Below either, torch's own linear layer is as fast.
LEAST_VALUES = 2**14  # The same for a function of each value.
KEPT_GRADIENTS = 4  # A module with a product for every step would keep too many.


def is_large(values: Tensor) -> bool:
    return values.dtype == torch.float32 and values.numel() >= LEAST_VALUES


def _gradient_buffer(numbers: Iterator[int], rows: int, columns: int) -> Floats:
    """Fresh pages would take longer than the product that fills them."""
    if (number := next(numbers)) < KEPT_GRADIENTS:
        return WORKSPACE.take(f"gradient {number}", rows, columns)
    return np.empty((rows, columns), np.float32)


class Products:
    """For one batch. A method that gives None leaves the call to torch.

    `packed` keeps the linear layers' weights from one batch to the next.
    """

    def __init__(self, packed: dict[int, Linear], rounded: bool) -> None:
        self._packed, self.rounded = packed, WORKSPACE if rounded else None
        self.gradient_buffer = partial(_gradient_buffer, count())
        self._weighted: tuple[Tensor, ...] = ()  # The last `weights * states`, and those two.
        self._versions: list[int] = []

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
        is_fixed = isinstance(weight, nn.Parameter) and not weight.requires_grad
        if not (
            is_fixed and inputs.dtype == torch.float32 and inputs.shape[-1:] == weight.shape[1:]
        ):
            return None
        if len(weight) < LEAST_OUTPUTS or inputs.numel() < LEAST_ROWS * weight.shape[1]:
            return None
        if id(weight) not in self._packed:
            self._packed[id(weight)] = Linear(weight.detach().numpy(), *weight.shape)
        is_time_major = inputs.dim() == 3 and inputs.transpose(0, 1).is_contiguous()
        rows = inputs.transpose(0, 1) if is_time_major else inputs
        product = _Linear.apply(rows, self._packed[id(weight)], len(weight), self)
        product = product.transpose(0, 1).contiguous() if is_time_major else product
        return product if bias is None else product.add_(bias)

    def with_vectors(self, left: Tensor, right: Tensor) -> Tensor | None:
        """BLAS takes several times as long for a vector in each row, and for its gradient."""
        if left.dim() != 3 or right.dim() != 3 or left.shape[::2] != right.shape[:2]:
            return None
        if left.dtype != torch.float32:
            return None
        if right.shape[2] == 1:
            return _VectorTimesMatrix.apply(right[..., 0], left.mT, self)[..., None]
        if left.shape[1] == 1:
            return _VectorTimesMatrix.apply(left[:, 0], right, self)[:, None]
        return None

    def multiply(self, trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Any:
        """Notes `weights * states` for `sum`."""
        if kwargs or not all(isinstance(each, Tensor) and each.dim() == 3 for each in args):
            return None
        weights, states = sorted(args, key=torch.numel)
        is_weighting = weights.shape == (*states.shape[:2], 1) and weights.dtype == states.dtype
        if not (is_weighting and is_large(states)):
            return None
        self._weighted = trace.run(function, *args), weights, states
        self._versions = [each._version for each in self._weighted]
        return self._weighted[0]

    def sum(self, trace: Trace, function: Callable, *args: Any, **kwargs: Any) -> Tensor | None:
        """`(weights * states).sum(1)` as one product, whose gradients take a third of the time."""
        if not (self._weighted and args and args[0] is self._weighted[0]):
            return None
        is_unchanged = self._versions == [each._version for each in self._weighted]
        (_, weights, states), self._weighted = self._weighted, ()
        axes = [*args[1:], *(kwargs.pop(name) for name in ("dim", "axis") if name in kwargs)]
        if kwargs or not is_unchanged or axes not in ([0], [1]):
            return None
        if axes == [0]:
            weights, states = weights.transpose(0, 1), states.transpose(0, 1)
        return _VectorTimesMatrix.apply(weights[..., 0], states, self)


class _VectorTimesMatrix(torch.autograd.Function):
    """[rows, n] and [rows, n, m] to [rows, m], with the vector always on the fast side."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, matrices: Tensor, products: Products) -> Tensor:
        context.save_for_backward(vectors, matrices)
        context.buffer = products.gradient_buffer
        return torch.bmm(vectors.contiguous()[:, None], matrices)[:, 0].clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (vectors, matrices), gradient = context.saved_tensors, gradient.contiguous()[:, None]
        layout = torch.empty_like(matrices, device="meta").stride()
        room = torch.from_numpy(context.buffer(1, matrices.numel()))
        d_matrices = room.set_(room.untyped_storage(), 0, matrices.shape, layout)
        torch.mul(vectors.contiguous()[..., None], gradient, out=d_matrices)
        return torch.bmm(gradient, matrices.mT)[:, 0], d_matrices, None


def _times(
    values: Tensor, weights: Packed, width: int, buffer: Callable[[int, int], Floats]
) -> Tensor:
    rows = values.detach().contiguous().view(-1, values.shape[-1]).numpy()
    out = buffer(len(rows), len(weights.strips) * LANES)
    matmul(len(rows), rows, weights, out, 0, False)
    return torch.from_numpy(np.ascontiguousarray(out[:, :width]).reshape(*values.shape[:-1], width))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weights: Linear, outputs: int, products: Products
    ) -> Tensor:
        context.weights, context.width = weights, inputs.shape[-1]
        context.rounded, context.buffer = products.rounded, products.gradient_buffer
        packed = weights.forward(products.rounded)
        return _times(inputs, packed, outputs, lambda *shape: np.empty(shape, np.float32))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        packed = context.weights.backward(context.rounded)
        return _times(gradient, packed, context.width, context.buffer), None, None, None
