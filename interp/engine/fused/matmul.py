"""The matrix product in which the kernels spend nearly all their time.

BLAS would repack the same weights at every time step. Here they are packed once, and each output
is one fixed chain of multiply-adds, whatever else is in the batch.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from interp.compiling import compiled
from interp.engine.fused.memory import CACHE_LINE, EMPTY, Floats, aligned
from interp.engine.fused.pairs import HAS_PAIRS, WHOLE, add_products, round_rows
from interp.engine.fused.simd import (
    LANES,
    VECTOR,
    address,
    broadcast,
    kernel,
    multiply_add,
    prefetch,
    vector_address,
)

# A tile is two vectors wide. Its sums, two weights and a factor must fit in the registers, of which
# AVX2 has 16. AVX-512 has 32, but the compiler spills some of them from 12 rows on.
TILE_ROWS = 8 if LANES == 16 else 6
BLOCK_ROWS = 4 * TILE_ROWS  # They stay in the cache while the weights pass by.
FEW_ROWS = 2  # Up to here, only a tile of four vectors has enough sums to keep the adders busy.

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


def _forbid_unrolling(module: Any, branch: Any) -> None:
    """For AMD's processors LLVM unrolls a tile's loop, and then runs out of registers."""
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    branch.set_metadata("llvm.loop", loop)


class _Tile:
    """Emits the loop for one shape of tile. `where` is (row of left, strip, row of out)."""

    def __init__(self, context: Any, builder: Any, kinds: Any, args: Any, where: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, kinds, args
        self.left_row, self.strip, self.out_row = where
        self.number = self.strip.type

    def _size(self, argument: int) -> Any:
        array = self.context.make_array(self.kinds[argument])(
            self.context, self.builder, self.args[argument]
        )
        return self.builder.extract_value(array.shape, 1)

    def _plus(self, value: Any, offset: int) -> Any:
        return self.builder.add(value, self.number(offset))

    def _factor(self, row: int, step: Any) -> Any:
        index = [self._plus(self.left_row, row), step]
        place = address(self.context, self.builder, self.kinds[0], self.args[0], index)
        return broadcast(self.builder, self.builder.load(place))

    def _weights(self, column: int, step: Any) -> Any:
        index = [self._plus(self.strip, column), step, self.number(0)]
        place = vector_address(self.context, self.builder, self.kinds[1], self.args[1], index)
        return self.builder.load(place, align=4)

    def _out(self, row: int, column: int) -> Any:
        first = self.builder.mul(self._plus(self.strip, column), self.number(LANES))
        index = [self._plus(self.out_row, row), first]
        return vector_address(self.context, self.builder, self.kinds[2], self.args[2], index)

    def emit(self, height: int, width: int, in_pairs: bool) -> None:
        builder, depth = self.builder, self._plus(self._size(1), -in_pairs)
        cells = [(row, column) for row in range(height) for column in range(width)]
        sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
        add = add_products if in_pairs else multiply_add
        wanted, pace = cgutils.unpack_tuple(builder, self.args[5])
        with cgutils.for_range(builder, depth) as loop:
            prefetch(builder, builder.add(wanted, builder.mul(pace, loop.index)))
            weights = [self._weights(column, loop.index) for column in range(width)]
            for row in range(height):
                factor = self._factor(row, loop.index)
                for column, weight in enumerate(weights):
                    slot = sums[row, column]
                    builder.store(add(builder, factor, weight, builder.load(slot)), slot)
            body = builder.block
        _forbid_unrolling(builder.module, body.terminator)
        for (row, column), slot in sums.items() if in_pairs else ():
            value = builder.sitofp(builder.bitcast(builder.load(slot), WHOLE), VECTOR)
            value = builder.fmul(value, self._weights(column, depth))
            builder.store(
                builder.fmul(value, self._factor(row, self._plus(self._size(0), -1))), slot
            )
        with builder.if_then(self.args[4]):
            for cell, slot in sums.items():
                earlier = builder.load(self._out(*cell), align=4)
                builder.store(builder.fadd(earlier, builder.load(slot)), slot)
        for cell, slot in sums.items():
            builder.store(builder.load(slot), self._out(*cell), align=4)


@intrinsic
def _tile(
    typing: Any, left: Any, strips: Any, out: Any, shape: Any, accumulate: Any, fetch: Any
) -> Any:
    """`shape` is (rows, vectors, in pairs), and then what `_Tile` calls `where`.

    `fetch` is an address to prefetch, and the bytes by which each turn of the loop moves it on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, vectors, paired, *where = cgutils.unpack_tuple(builder, args[3])
        tile, number = _Tile(context, builder, signature.args, args, where), rows.type
        key = builder.add(
            builder.mul(builder.add(builder.mul(rows, number(4)), vectors), number(2)), paired
        )
        done = builder.append_basic_block()
        cases = builder.switch(key, done)
        for height in range(1, TILE_ROWS + 1):
            for width in (1, 2, 4) if height <= FEW_ROWS else (1, 2):
                for in_pairs in {False, HAS_PAIRS}:
                    block = builder.append_basic_block()
                    cases.add_case(number(2 * (4 * height + width) + in_pairs), block)
                    builder.position_at_end(block)
                    tile.emit(height, width, in_pairs)
                    builder.branch(done)
        builder.position_at_end(done)

    kinds = types.UniTuple(types.intp, 6), types.boolean, types.UniTuple(types.intp, 2)
    return types.void(left, strips, out, *kinds), generate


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
                _tile(factors, strips, out, shape, accumulate, fetch)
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
