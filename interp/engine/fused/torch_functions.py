"""Faster forms of the torch functions that a module applies to a whole batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp.adopt.tracing.trace import Override
from interp.engine.fused import pooling, torch_packing
from interp.engine.fused.max_pool import max_pool1d
from interp.engine.fused.simd import LANES
from interp.engine.fused.torch_products import Products, is_large


def faster_functions(products: Products) -> dict[str, Override]:
    """By the name of torch's function."""
    faster: dict[str, Callable] = {
        "linear": products.linear,
        "bmm": products.with_vectors,
        "matmul": products.with_vectors,
        "tanh": _tanh,
        "_pack_padded_sequence": torch_packing.packed,
        "_pad_packed_sequence": torch_packing.unpacked,
        "index_select": torch_packing.in_order,
    }
    with_keywords: dict[str, Override] = {
        "mul": products.multiply,
        "sum": products.sum,
        "sort": torch_packing.sorted_lengths,
        "max_pool1d": lambda trace, function, *args, **kwargs: max_pool1d(*args, **kwargs),
    }
    return {name: _positional(each) for name, each in faster.items()} | with_keywords


def _positional(faster: Callable) -> Override:
    return lambda trace, function, *args, **kwargs: None if kwargs else faster(*args)


def _tanh(values: Tensor) -> Tensor | None:
    is_in_vectors = is_large(values) and values.numel() % LANES == 0
    return _Tanh.apply(values) if is_in_vectors and values.is_contiguous() else None


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        result = torch.empty_like(values)
        given, out = (each.detach().numpy().reshape(-1, LANES) for each in (values, result))
        pooling.activate(given, np.zeros((1, LANES), np.float32), pooling.TANH, out)
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)
