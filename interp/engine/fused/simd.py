"""A SIMD vector of float32 for Numba, over LLVM's portable vector type.

Addresses are a C-contiguous array and a (row, column) pair. They are checked when
NUMBA_BOUNDSCHECK=1.
"""

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from interp.compiling import compiled

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# LLVM splits a vector that is wider than the processor's, so the tests can run either width.
LANES = int(os.environ.get("INTERP_TEST_LANES", 16 if "+avx512f" in FEATURES else 8))
VECTOR = ir.VectorType(ir.FloatType(), LANES)
INT32 = ir.IntType(32)
_LEAD_BYTES = 8192

kernel = compiled(variant=LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


vector = VectorType()


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, VECTOR)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Sequence[Any]) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(
        context, builder, kind, fields, list(index), boundscheck=context.enable_boundscheck
    )


def vector_address(context: Any, builder: Any, kind: Any, array: Any, index: Sequence[Any]) -> Any:
    if context.enable_boundscheck:
        last_lane = builder.add(index[-1], index[-1].type(LANES - 1))
        address(context, builder, kind, array, [*index[:-1], last_lane])
    return builder.bitcast(address(context, builder, kind, array, index), VECTOR.as_pointer())


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, LANES)(None))


def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """One fused instruction where the processor has it."""
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
    )
    return builder.call(function, [left, right, addend])


def _constant(value: float) -> Any:
    return VECTOR([value] * LANES)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_address(context, builder, array, args[0], args[1:]), align=4)

    return vector(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], vector_address(context, builder, array, args[0], args[1:3]), align=4)

    return types.void(array, types.intp, types.intp, vector), generate


def prefetch(builder: Any, location: Any) -> None:
    """Start fetching an address into the second-level cache."""
    pointer = builder.inttoptr(location, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, INT32(0), INT32(2), INT32(1)])


@intrinsic
def load_in_order(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """As `load`, in a pass over an array that outgrows the cache: it also fetches what follows."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = vector_address(context, builder, array, args[0], args[1:])
        here = builder.ptrtoint(place, cgutils.intp_t)
        prefetch(builder, builder.add(here, here.type(_LEAD_BYTES)))
        return builder.load(place, align=4)

    return vector(array, types.intp, types.intp), generate


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0])

    return vector(types.float32), generate


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, width = args[0], LANES
        while width := width // 2:
            swap = ir.VectorType(INT32, LANES)([lane ^ width for lane in range(LANES)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, swap))
        return builder.extract_element(lanes, INT32(0))

    return types.float32(vector), generate


@intrinsic
def where_positive(typing: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered("<=", args[0], VECTOR(None)), VECTOR(None), args[1]
        )

    return vector(vector, vector), generate


# tanh(x) = x P(x²) / Q(x²): a minimax fit on [0, 9] with a relative error of 2e-8, highest power
# first. At the clamp it rounds to exactly 1, so that a saturated gate passes no gradient.
_NUMERATOR = (1.341982831e-08, 2.066126705e-05, 0.003498996344, 0.1338398049, 1.0)
_DENOMINATOR = (7.804731953e-07, 0.0003291038814, 0.02589020739, 0.4671730198, 1.0)
_CLAMP = 9.0


def _odd_ratio(builder: Any, x: Any, scale: float) -> Any:
    """scale * tanh(scale * x). A power of two folds into the coefficients without rounding."""
    for comparison, bound in ((">", _constant(_CLAMP / scale)), ("<", _constant(-_CLAMP / scale))):
        x = builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)
    square = builder.fmul(x, x)

    def polynomial(coefficients: Sequence[float], factor: float) -> Any:
        powers = range(len(coefficients) - 1, -1, -1)
        result, *rest = (
            _constant(factor * coefficient * scale ** (2 * power))
            for coefficient, power in zip(coefficients, powers, strict=True)
        )
        for coefficient in rest:
            result = multiply_add(builder, result, square, coefficient)
        return result

    numerator = builder.fmul(x, polynomial(_NUMERATOR, scale**2))
    return builder.fdiv(numerator, polynomial(_DENOMINATOR, 1.0))


@intrinsic
def tanh(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _odd_ratio(builder, args[0], 1.0)

    return vector(vector), generate


@intrinsic
def sigmoid(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(_odd_ratio(builder, args[0], 0.5), _constant(0.5))

    return vector(vector), generate


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: vector if left == right == vector else None

    @lower_builtin(operation, vector, vector)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
