"""The matrix product in which the kernels spend nearly all their time.

BLAS would repack the same weights at every time step. Here they are packed once, and each output
is one fixed chain of multiply-adds, whatever else is in the batch.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from interp.compiling import compiled
from interp.engine.fused.memory import CACHE_LINE, Floats, aligned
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
FEW_ROWS = 2  # Up to here, only a tile of four vectors has enough sums to keep the adders busy.

Lines = tuple[int, int]  # An address, and a number of cache lines.
_MATRIX, _STRIPS = types.float32[:, ::1], types.float32[:, :, ::1]
_AHEAD = types.UniTuple(types.UniTuple(types.int64, 2), 2)


def pack(weights: NDArray) -> Floats:
    """[inputs, outputs] to strips [outputs / LANES, inputs, LANES]."""
    inputs, outputs = weights.shape
    strips = aligned((outputs // LANES, inputs, LANES))
    np.copyto(strips, weights.reshape(inputs, -1, LANES).swapaxes(0, 1))
    return strips


@intrinsic
def _tile(typing: Any, left: Any, strips: Any, out: Any, where: Any, accumulate: Any) -> Any:
    """`where` is (rows, vectors, row of left, strip, row of out). Each shape has its own loop."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, vectors, left_row, strip, out_row = cgutils.unpack_tuple(builder, args[3])
        number = rows.type
        depth = builder.extract_value(
            context.make_array(strips)(context, builder, args[1]).shape, 1
        )

        def plus(value: Any, offset: int) -> Any:
            return builder.add(value, number(offset))

        def out_address(row: int, column: int) -> Any:
            index = [plus(out_row, row), builder.mul(plus(strip, column), number(LANES))]
            return vector_address(context, builder, out, args[2], index)

        def emit(height: int, width: int) -> None:
            cells = [(row, column) for row in range(height) for column in range(width)]
            sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
            with cgutils.for_range(builder, depth) as loop:
                indices = ([plus(strip, column), loop.index, number(0)] for column in range(width))
                weights = [
                    builder.load(vector_address(context, builder, strips, args[1], index), align=4)
                    for index in indices
                ]
                for row in range(height):
                    at = address(context, builder, left, args[0], [plus(left_row, row), loop.index])
                    factor = broadcast(builder, builder.load(at))
                    for column, weight in enumerate(weights):
                        slot = sums[row, column]
                        builder.store(
                            multiply_add(builder, factor, weight, builder.load(slot)), slot
                        )
            with builder.if_then(args[4]):
                for cell, slot in sums.items():
                    earlier = builder.load(out_address(*cell), align=4)
                    builder.store(builder.fadd(earlier, builder.load(slot)), slot)
            for cell, slot in sums.items():
                builder.store(builder.load(slot), out_address(*cell), align=4)

        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.mul(rows, number(4)), vectors), done)
        for height in range(1, TILE_ROWS + 1):
            for width in (1, 2, 4) if height <= FEW_ROWS else (1, 2):
                block = builder.append_basic_block()
                shapes.add_case(number(4 * height + width), block)
                builder.position_at_end(block)
                emit(height, width)
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(left, strips, out, types.UniTuple(types.intp, 5), types.boolean), generate


@kernel
def lines_of(array: Floats, first: int, rows: int) -> Lines:
    """Rows to prefetch. They may lie outside the array, since a prefetch never faults."""
    row_bytes = array.strides[0]
    return int(np.int64(array.ctypes.data)) + first * row_bytes, rows * row_bytes // CACHE_LINE


@compiled(
    types.void(types.int64, _MATRIX, _STRIPS, _MATRIX, types.int64, types.boolean, _AHEAD), LANES
)
def multiply(
    rows: int,
    left: Floats,
    strips: Floats,
    out: Floats,
    out_row: int,
    accumulate: bool,
    ahead: tuple[Lines, Lines],
) -> None:
    """Set `rows` rows of `out`, from `out_row` on, to left @ weights, or add that to them.

    Columns of `left` and `out` beyond the weights' shape are left alone. The memory bus is idle
    meanwhile, so each tile fetches its share of `ahead`, which the caller needs next.
    """
    strips_a_tile = 4 if rows <= FEW_ROWS else 2
    calls, call = (rows + TILE_ROWS - 1) // TILE_ROWS * (len(strips) // strips_a_tile), 0
    shares = (ahead[0][1] + calls - 1) // max(calls, 1), (ahead[1][1] + calls - 1) // max(calls, 1)
    # Blocks of rows stay in the cache while the weights pass by.
    for block in range(0, rows, 4 * TILE_ROWS):
        height = min(rows - block, 4 * TILE_ROWS)
        tiles = (height + TILE_ROWS - 1) // TILE_ROWS
        strip = 0
        while strip < len(strips):
            wide = height <= FEW_ROWS and strip + 4 <= len(strips)
            vectors, first = 4 if wide else min(2, len(strips) - strip), block
            for tile in range(tiles):
                for which in range(2):
                    for line in range(call * shares[which], (call + 1) * shares[which]):
                        prefetch(ahead[which][0] + line * CACHE_LINE)
                count = (block + height - first) // (tiles - tile)
                _tile(
                    left, strips, out, (count, vectors, first, strip, out_row + first), accumulate
                )
                first, call = first + count, call + 1
            strip += vectors


def matmul(
    rows: int, left: Floats, strips: Floats, out: Floats, out_row: int, accumulate: bool
) -> None:
    multiply(rows, left, strips, out, out_row, accumulate, ((0, 0), (0, 0)))
