"""Products of 16-bit whole numbers, of which x86 does two in the time of one in float32.

Each row and each column of weights is scaled to a fixed Euclidean length and rounded. The product
of those lengths is under 2**31, so no sum can overflow. Two numbers share the place of one float.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from interp.engine.fused.memory import Floats, aligned
from interp.engine.fused.simd import (
    FEATURES,
    LANES,
    VECTOR,
    address,
    kernel,
    load,
    splat,
    total,
    vector,
)

_INSTRUCTIONS = {16: ("+avx512bw", "avx512.pmaddw.d.512"), 8: ("+avx2", "avx2.pmadd.wd")}
HAS_PAIRS = _INSTRUCTIONS[LANES][0] in FEATURES
ROW_LENGTH, COLUMN_LENGTH, LARGEST = 32_700, 65_000, 32_767  # With room for the rounding.
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest whole number in a float's lowest bits.

WHOLE, HALVES = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


def pack_pairs(weights: NDArray) -> Floats:
    """[inputs, outputs] to strips [outputs / LANES, pairs + 1, LANES]; last are the scales."""
    weights = np.pad(weights, ((0, len(weights) % 2), (0, 0)))
    scales = np.maximum(
        np.sqrt(np.square(weights, dtype=np.float64).sum(0)) / COLUMN_LENGTH,
        np.abs(weights).max(0) / LARGEST + 1e-30,
    ).astype(np.float32)
    whole = np.rint(weights / scales).astype(np.int16).reshape(len(weights) // 2, 2, -1, LANES)
    strips = aligned((whole.shape[2], len(whole) + 1, LANES))
    strips[:, :-1].view(np.int16)[:] = whole.transpose(2, 0, 3, 1).reshape(
        len(strips), len(whole), -1
    )
    strips[:, -1] = scales.reshape(-1, LANES)
    return strips


def add_products(builder: Any, left: Any, right: Any, sums: Any) -> Any:
    """As `multiply_add`, for vectors whose floats stand for pairs, and for whole sums."""
    kind = ir.FunctionType(WHOLE, [HALVES, HALVES])
    name = f"llvm.x86.{_INSTRUCTIONS[LANES][1]}"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    products = builder.call(function, [builder.bitcast(each, HALVES) for each in (left, right)])
    return builder.bitcast(builder.add(builder.bitcast(sums, WHOLE), products), VECTOR)


@intrinsic
def _store_lowest_bits(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        half = ir.VectorType(ir.IntType(16), LANES)
        place = builder.bitcast(
            address(context, builder, array, args[0], args[1:3]), half.as_pointer()
        )
        builder.store(builder.trunc(builder.bitcast(args[3], WHOLE), half), place, align=4)

    return types.void(array, types.intp, types.intp, vector), generate


@kernel
def round_rows(values: Floats, first: int, rows: int, depth: int, pairs: Floats) -> None:
    """So many rows from `first` on, as pairs. The last column of `pairs` gets their scales."""
    scale_at = pairs.shape[1] - 1
    # A few rows at a time: they stay in the nearest cache, and their square roots overlap.
    for start in range(0, rows, 8):
        some = range(start, min(start + 8, rows))
        for row in some:
            even = odd = splat(0.0)  # Two sums, so that one need not wait for the other.
            for j in range(0, depth, LANES):
                value = load(values, first + row, j)
                even, odd = odd, even + value * value
            # The floor stands for values whose squares are too small for a float.
            length = np.sqrt(total(even + odd) + np.float32(1e-34))
            pairs[row, scale_at] = length * np.float32(1 / ROW_LENGTH)
        for row in some:
            factor = splat(np.float32(1) / pairs[row, scale_at])
            for j in range(0, depth, LANES):
                whole = load(values, first + row, j) * factor + splat(_ROUNDER)
                _store_lowest_bits(pairs, row, j // 2, whole)
