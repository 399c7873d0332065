"""The innermost loop of the matrix product, for a tile of the result that fits the registers."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from interp.engine.fused.pairs import HAS_PAIRS, WHOLE, add_products
from interp.engine.fused.simd import (
    LANES,
    VECTOR,
    address,
    broadcast,
    multiply_add,
    prefetch,
    vector_address,
)

# A tile is two vectors wide. Its sums, two weights and a factor must fit in the registers, of which
# AVX2 has 16. AVX-512 has 32, but the compiler spills some of them from 12 rows on.
TILE_ROWS = 8 if LANES == 16 else 6
FEW_ROWS = 2  # Up to here, only a tile of four vectors has enough sums to keep the adders busy.


def _forbid_unrolling(module: Any, branch: Any) -> None:
    """For AMD's processors LLVM unrolls a tile's loop, and then runs out of registers."""
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    branch.set_metadata("llvm.loop", loop)


class _Operands(NamedTuple):
    """LLVM's values for one tile. Each pointer is to its first entry, and has a stride after it."""

    left: Any
    left_stride: Any
    weights: Any
    weights_stride: Any  # From strip to strip, which is also the number of entries in one.
    out: Any
    out_stride: Any
    accumulate: Any
    wanted: Any
    pace: Any


def _emit_tile(builder: Any, given: _Operands, height: int, width: int, in_pairs: bool) -> None:
    number = given.pace.type

    def entry(first: Any, stride: Any, row: int, column: Any) -> Any:
        return builder.gep(first, [builder.add(builder.mul(stride, number(row)), column)])

    def factor(row: int, step: Any) -> Any:
        return broadcast(builder, builder.load(entry(given.left, given.left_stride, row, step)))

    def weights(column: int, step: Any) -> Any:
        return builder.load(entry(given.weights, given.weights_stride, column, step), align=4)

    def out(row: int, column: int) -> Any:
        place = entry(given.out, given.out_stride, row, number(column * LANES))
        return builder.bitcast(place, VECTOR.as_pointer())

    depth = builder.sub(given.weights_stride, number(int(in_pairs)))
    cells = [(row, column) for row in range(height) for column in range(width)]
    sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
    add = add_products if in_pairs else multiply_add
    with cgutils.for_range(builder, depth) as loop:
        prefetch(builder, builder.add(given.wanted, builder.mul(given.pace, loop.index)))
        loaded = [weights(column, loop.index) for column in range(width)]
        for row in range(height):
            left = factor(row, loop.index)
            for column, weight in enumerate(loaded):
                slot = sums[row, column]
                builder.store(add(builder, left, weight, builder.load(slot)), slot)
        body = builder.block
    _forbid_unrolling(builder.module, body.terminator)
    for (row, column), slot in sums.items() if in_pairs else ():
        value = builder.sitofp(builder.bitcast(builder.load(slot), WHOLE), VECTOR)
        value = builder.fmul(value, weights(column, depth))
        scale = factor(row, builder.sub(given.left_stride, number(1)))
        builder.store(builder.fmul(value, scale), slot)
    with builder.if_then(given.accumulate):
        for cell, slot in sums.items():
            earlier = builder.load(out(*cell), align=4)
            builder.store(builder.fadd(earlier, builder.load(slot)), slot)
    for cell, slot in sums.items():
        builder.store(builder.load(slot), out(*cell), align=4)


def _call_tile(caller: Any, operands: _Operands, height: int, width: int, in_pairs: bool) -> None:
    """Each shape is a function of its own. Among other loops, LLVM may keep its sums in memory."""
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in operands])
    function = ir.Function(caller.module, kind, caller.module.get_unique_name("tile"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    _emit_tile(builder, _Operands(*function.args), height, width, in_pairs)
    builder.ret_void()
    caller.call(function, operands)


def _operands(context: Any, builder: Any, kinds: Any, args: Any) -> _Operands:
    """From the arguments of `multiply_tile`."""
    rows, vectors, paired, left_row, strip, out_row = cgutils.unpack_tuple(builder, args[3])
    number = rows.type
    left, strips, out = ((context, builder, kinds[at], args[at]) for at in range(3))
    left_stride, weights_stride, out_stride = (
        builder.extract_value(context.make_array(kinds[at])(context, builder, args[at]).shape, 1)
        for at in range(3)
    )
    if context.enable_boundscheck:  # Of the tile's far corners.

        def last(first: Any, count: Any) -> Any:
            return builder.sub(builder.add(first, count), number(1))

        last_strip, depth = last(strip, vectors), builder.sub(weights_stride, paired)
        address(*left, [last(left_row, rows), last(number(0), depth)])
        address(*strips, [last_strip, number(0), number(0)])
        vector_address(*out, [last(out_row, rows), builder.mul(last_strip, number(LANES))])
    return _Operands(
        address(*left, [left_row, number(0)]),
        left_stride,
        vector_address(*strips, [strip, number(0), number(0)]),
        weights_stride,
        address(*out, [out_row, builder.mul(strip, number(LANES))]),
        out_stride,
        args[4],
        *cgutils.unpack_tuple(builder, args[5]),
    )


@intrinsic
def multiply_tile(
    typing: Any, left: Any, strips: Any, out: Any, shape: Any, accumulate: Any, fetch: Any
) -> Any:
    """`shape` is (rows, vectors, in pairs), and then (row of left, strip, row of out).

    `fetch` is an address to prefetch, and the bytes by which each turn of the loop moves it on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, vectors, paired, *_ = cgutils.unpack_tuple(builder, args[3])
        operands, number = _operands(context, builder, signature.args, args), rows.type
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
                    _call_tile(builder, operands, height, width, in_pairs)
                    builder.branch(done)
        builder.position_at_end(done)

    kinds = types.UniTuple(types.intp, 6), types.boolean, types.UniTuple(types.intp, 2)
    return types.void(left, strips, out, *kinds), generate
