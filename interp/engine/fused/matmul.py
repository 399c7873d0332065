"""The matrix product in which the kernels spend nearly all their time.

BLAS would repack the same weights at every time step. Here they are packed once, and each output
is one fixed chain of multiply-adds, whatever else is in the batch.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from interp.compiling import compiled
from interp.engine.fused.memory import CACHE_LINE, EMPTY, Floats, aligned
from interp.engine.fused.pairs import round_rows
from interp.engine.fused.simd import (
    LANES,
    kernel,
)
from interp.engine.fused.tiles import FEW_ROWS, TILE_ROWS, multiply_tile

BLOCK_ROWS = 4 * TILE_ROWS  # They stay in the cache while the weights pass by.

Stretch = tuple[int, int]  # An address, and a number of bytes.
NOTHING = (0, 0)


class Packed(NamedTuple):
    """Weights. If they are 16-bit pairs, `pairs` is room for a block of rows in that form."""

    strips: Floats
    pairs: Floats = EMPTY


def pack(weights: NDArray) -> Floats:
    """[inputs, outputs] to strips [outputs / LANES, inputs, LANES]."""
    inputs, outputs = weights.shape
    strips = aligned((outputs // LANES, inputs, LANES))
    _fill_strips(weights, strips)
    return strips


@kernel
def _fill_strips(weights: Floats, strips: Floats) -> None:
    """Training packs its weights at every step, and NumPy takes several times as long."""
    for strip in range(len(strips)):
        for row in range(len(weights)):
            given = weights[row][strip * LANES :]
            for lane in range(LANES):
                strips[strip, row, lane] = given[lane]


@kernel
def stretch_of(array: Floats, first: int, rows: int) -> Stretch:
    """Rows to prefetch. They may lie outside the array, since a prefetch never faults."""
    row_bytes = array.strides[0]
    return int(np.int64(array.ctypes.data)) + first * row_bytes, rows * row_bytes


@kernel
def _pace(ahead: tuple[Stretch, Stretch, Stretch], calls: int, turns: int) -> int:
    """Bytes a turn. A call keeps to one stretch, so the last call of each may be half idle."""
    size, spare = 0, -1
    for _, length in ahead:
        size, spare = size + length, spare + (length > 0)
    return min(size // (max(calls - spare, 1) * turns) + 1, CACHE_LINE)


_MATRIX = types.float32[:, ::1]
_PACKED = types.NamedTuple([types.float32[:, :, ::1], _MATRIX], Packed)
_AHEAD = types.UniTuple(types.UniTuple(types.int64, 2), 3)


@compiled(
    types.void(types.int64, _MATRIX, _PACKED, _MATRIX, types.int64, types.boolean, _AHEAD), LANES
)
def multiply(
    rows: int,
    left: Floats,
    weights: Packed,
    out: Floats,
    out_row: int,
    accumulate: bool,
    ahead: tuple[Stretch, Stretch, Stretch],
) -> None:
    """Set `rows` rows of `out`, from `out_row` on, to left @ weights, or add that to them.

    Columns of `left` and `out` beyond the weights' shape are left alone. The memory bus is idle
    meanwhile, so the tiles fetch `ahead`, which the caller needs next. They do so at an even pace,
    since a processor drops prefetches that come in a burst.
    """
    strips, pairs = weights
    in_pairs, strips_a_tile = int(len(pairs) > 0), 4 if rows <= FEW_ROWS else 2
    calls = (rows + TILE_ROWS - 1) // TILE_ROWS * (len(strips) // strips_a_tile)
    turns = strips.shape[1] - in_pairs
    pace, upcoming = _pace(ahead, calls, turns), 0
    wanted, left_to_fetch = NOTHING
    for block in range(0, rows, BLOCK_ROWS):
        height = min(rows - block, BLOCK_ROWS)
        tiles = (height + TILE_ROWS - 1) // TILE_ROWS
        if in_pairs:
            round_rows(left, block, height, 2 * (strips.shape[1] - 1), pairs)
        factors, offset = (pairs, 0) if in_pairs else (left, block)
        strip = 0
        while strip < len(strips):
            wide = height <= FEW_ROWS and strip + 4 <= len(strips)
            vectors, first = 4 if wide else min(2, len(strips) - strip), 0
            for tile in range(tiles):
                while left_to_fetch <= 0 and upcoming < len(ahead):
                    (wanted, left_to_fetch), upcoming = ahead[upcoming], upcoming + 1
                count = (height - first) // (tiles - tile)
                shape = count, vectors, in_pairs, offset + first, strip, out_row + block + first
                # Every turn fetches something. With nothing left to fetch, that is the weights.
                fetch = (wanted, pace) if left_to_fetch > 0 else (np.int64(strips.ctypes.data), 0)
                multiply_tile(factors, strips, out, shape, accumulate, fetch)
                first += count
                wanted, left_to_fetch = wanted + pace * turns, left_to_fetch - pace * turns
            strip += vectors


@kernel
def matmul(
    rows: int, left: Floats, weights: Packed, out: Floats, out_row: int, accumulate: bool
) -> None:
    """As `multiply`, for more rows than the cache holds: each block fetches the next."""
    for first in range(0, rows, BLOCK_ROWS):
        after = first + BLOCK_ROWS
        next_left = stretch_of(left, after, BLOCK_ROWS)
        ahead = next_left, stretch_of(out, out_row + after, BLOCK_ROWS), NOTHING
        height = min(BLOCK_ROWS, rows - first)
        multiply(height, left[first:], weights, out, out_row + first, accumulate, ahead)
