"""Vectors of float32 for the kernels. LLVM maps them onto whatever the CPU has.

A vector's length is part of its type. `narrow()`, `wide()` and the like give zero vectors, and
the other functions take their length from an argument, so one loop serves all. Arrays must be
contiguous, and are indexed as if flat. `+`, `-`, `*` and `/` work between vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

NARROW = 16
WIDE = 32  # Four AVX registers, for independent sums that hide the latency of one.
WIDEST = 64  # For the loops that need few registers besides.
# Two of this CPU's registers. It may only split work whose lanes do not meet, or bits would differ.
PAIRED = WIDE if binding.get_host_cpu_features().get("avx512f") else NARROW

Vector = Any
_Typed = tuple[Any, Callable[..., Any]]
_I32 = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(name=f"Vector{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _operation(define: Callable[..., _Typed]) -> Callable[..., Any]:
    return intrinsic(define)  # type: ignore[no-any-return]


def _zero(lanes: int) -> _Typed:
    vector = _VectorType(lanes)
    return vector(), lambda *_: ir.Constant(vector.llvm, None)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, lanes: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), lanes).as_pointer()
    )


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, lanes), None))


def _halves(builder: Any, vector: Any) -> list[Any]:
    lanes = vector.type.count // 2
    kind = ir.VectorType(_I32, lanes)
    picks = [ir.Constant(kind, list(range(start, start + lanes))) for start in (0, lanes)]
    return [builder.shuffle_vector(vector, vector, pick) for pick in picks]


def _calling(name: str, vector: _VectorType, count: int) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(vector.llvm, [vector.llvm] * count)
        full_name = f"llvm.{name}.v{vector.lanes}f32"
        return builder.call(builder.module.declare_intrinsic(full_name, fnty=kind), values)

    return vector(*[vector] * count), emit


def _choosing(comparison: str, vector: _VectorType) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *values), *values)

    return vector(vector, vector), emit


@_operation
def narrow(typing: Any) -> _Typed:
    return _zero(NARROW)


@_operation
def wide(typing: Any) -> _Typed:
    return _zero(WIDE)


@_operation
def widest(typing: Any) -> _Typed:
    return _zero(WIDEST)


@_operation
def paired(typing: Any) -> _Typed:
    return _zero(PAIRED)


@_operation
def splat(typing: Any, like: Any, number: Any) -> _Typed:
    """Put `number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, values[1], like.lanes)

    return like(like, types.float32), emit


@_operation
def load(typing: Any, like: Any, array: Any, at: Any) -> _Typed:
    """Load from an array of float32, or round from one of float64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[1], values[2], like.lanes)
        return builder.fptrunc(builder.load(address, align=4), like.llvm)

    return like(like, array, types.intp), emit


@_operation
def store(typing: Any, vector: Any, array: Any, at: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[0], _address(context, builder, array, values[1], values[2], vector.lanes), 4
        )

    return types.void(vector, array, types.intp), emit


@_operation
def masked(typing: Any, vector: Any, owners: Any, at: Any, last: Any) -> _Typed:
    """Zero the lanes of `vector` whose byte in `owners` is above `last`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = builder.load(
            _address(context, builder, owners, values[1], values[2], vector.lanes), align=1
        )
        keep = builder.icmp_unsigned("<=", found, _repeated(builder, values[3], vector.lanes))
        return builder.select(keep, values[0], ir.Constant(vector.llvm, None))

    return vector(vector, owners, types.intp, types.uint8), emit


@_operation
def fma(typing: Any, a: Any, b: Any, c: Any) -> _Typed:
    """Compute a * b + c."""
    return _calling("fmuladd", a, 3)


@_operation
def sqrt(typing: Any, a: Any) -> _Typed:
    return _calling("sqrt", a, 1)


@_operation
def larger(typing: Any, a: Any, b: Any) -> _Typed:
    return _choosing(">", a)


@_operation
def smaller(typing: Any, a: Any, b: Any) -> _Typed:
    return _choosing("<", a)


@_operation
def total(typing: Any, vector: Any) -> _Typed:
    """Sum the lanes, by halves."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while sums.type.count > 1:
            sums = builder.fadd(*_halves(builder, sums))
        return builder.extract_element(sums, _I32(0))

    return types.float32(vector), emit


@_operation
def all_below(typing: Any, vector: Any, limit: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        largest, lanes = values[0], vector.lanes
        while lanes > 8:
            one, other = _halves(builder, largest)
            largest, lanes = (
                builder.select(builder.fcmp_ordered(">", one, other), one, other),
                lanes // 2,
            )
        above = builder.fcmp_unordered(">=", largest, _repeated(builder, values[1], lanes))
        return builder.icmp_unsigned(
            "==", builder.bitcast(above, ir.IntType(lanes)), ir.IntType(lanes)(0)
        )

    return types.boolean(vector, types.float32), emit


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @_operation
    def apply(typing: Any, a: Any, b: Any) -> _Typed:
        return a(a, a), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares this with the lambda.
        return (lambda a, b: apply(a, b)) if isinstance(a, _VectorType) and a == b else None

    overload(symbol, jit_options={"forceinline": True})(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
