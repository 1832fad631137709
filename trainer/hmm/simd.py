"""Numba intrinsics for SIMD vectors of eight float32 values.

A genone has too few components for the loop vectorizer, which uses scalars on short loops.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

#: Kernels call an intrinsic without its first parameter, which type checkers cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

SIMD_WIDTH = 8
#: Keeps the product of exp(x) and a mixture weight out of the slow subnormal range.
MIN_EXPONENT = -40.0
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INT_VECTOR = ir.VectorType(ir.IntType(32), SIMD_WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


_vector_type = _VectorType()
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR)
)


def _emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOAT_VECTOR.as_pointer())


@intrinsic
def load_vector(_: Any, array: Any, offset: Any) -> Any:
    """Load a vector from a flat `offset` of a contiguous float32 `array`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _emit_address(context, builder, signature, args), align=4, typ=_FLOAT_VECTOR
        )

    return _vector_type(array, types.intp), emit_ir


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store a vector at a flat `offset` of a contiguous float32 `array`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _vector_type), emit_ir


@intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return a vector whose elements all equal `value`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOAT_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INT_VECTOR(None))

    return _vector_type(types.float32), emit_ir


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_multiply_add(builder, *args)

    return _vector_type(_vector_type, _vector_type, _vector_type), emit_ir


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the maximum element."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_reduction(
            builder, args[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
        )

    return types.float32(_vector_type), emit_ir


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the elements."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_reduction(builder, args[0], builder.fadd)

    return types.float32(_vector_type), emit_ir


@intrinsic
def exp_or_zero(_: Any, vector: Any) -> Any:
    """Return exp(x) for x <= 0, with relative error 3e-6, or 0 for x below `MIN_EXPONENT`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        in_range = builder.fcmp_ordered(">", args[0], _make_constant(MIN_EXPONENT))
        x = builder.select(in_range, args[0], _make_constant(0))
        # x = n ln 2 + remainder. fptosi truncates, so subtracting 0.5 rounds to nearest.
        n = builder.fptosi(
            _emit_multiply_add(builder, x, _make_constant(1 / math.log(2)), _make_constant(-0.5)),
            _INT_VECTOR,
        )
        remainder = _emit_multiply_add(
            builder, builder.sitofp(n, _FLOAT_VECTOR), _make_constant(-math.log(2)), x
        )
        series = _make_constant(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = _emit_multiply_add(
                builder, series, remainder, _make_constant(1 / math.factorial(power))
            )
        bits = builder.add(
            builder.bitcast(series, _INT_VECTOR), builder.shl(n, _INT_VECTOR([23] * SIMD_WIDTH))
        )
        return builder.select(in_range, builder.bitcast(bits, _FLOAT_VECTOR), _make_constant(0))

    return _vector_type(_vector_type), emit_ir


def _make_constant(number: float) -> Any:
    return _FLOAT_VECTOR([float(number)] * SIMD_WIDTH)


def _emit_multiply_add(builder: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR] * 3)
    name = f"llvm.fmuladd.v{SIMD_WIDTH}f32"
    function = builder.module.globals.get(name) or ir.Function(builder.module, function_type, name)
    return builder.call(function, args)


def _emit_reduction(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for gap in (4, 2, 1):
        permutation = _INT_VECTOR([index ^ gap for index in range(SIMD_WIDTH)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, permutation))
    return builder.extract_element(vector, ir.IntType(32)(0))
