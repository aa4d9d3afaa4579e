"""A 128-byte vector type for Numba, which LLVM maps onto whatever the processor has.

Numba's automatic vectoriser keeps running values in memory. With these few operations a kernel
keeps them in registers. Offsets count elements from the start of a C-contiguous array, and are
not checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from roe._checks import Array

VECTOR_BYTES = 128


def aligned(rows: int, dtype: Any) -> Array:
    """Return zeros, one vector a row, placed so that no load straddles a cache line."""
    raw = np.zeros((rows + 1) * VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    placed: Array = raw[start : start + rows * VECTOR_BYTES].view(dtype)
    return placed.reshape(rows, -1)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of 128 bytes of float32 or unsigned integers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)
_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@_operation
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return the vector that starts at an offset."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), emit


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at an offset."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@_operation
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return a vector of an array's element type, with one value in every lane."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), None)
        first = builder.insert_element(empty, args[1], ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
        return builder.shuffle_vector(first, empty, zeros)

    return vector(like, like.dtype), emit


@_operation
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return, lane by lane, `then` where a < b and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if a.is_float else builder.icmp_unsigned
        return builder.select(compare("<", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), emit


@_operation
def total(_: Any, vector: Any) -> Any:
    """Return the sum of an integer vector's lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = ir.IntType(32)
        wide = ir.VectorType(word, vector.lanes)
        name = f"llvm.vector.reduce.add.v{vector.lanes}i32"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [wide]), name)
        return builder.call(add, [builder.zext(args[0], wide)])

    return types.uint32(vector), emit


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    @_operation
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return getattr(builder, f"f{instruction}" if a.is_float else instruction)(*args)

        return a(a, b), emit

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


_define_arithmetic(operator.add, "add")
_define_arithmetic(operator.sub, "sub")
_define_arithmetic(operator.mul, "mul")
