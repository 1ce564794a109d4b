"""Two operations on rows of 32 floats, written as LLVM vectors, for use in numba functions.

Left to itself the compiler keeps neither in registers. In every argument but `multiply`'s `left`,
the last axis is 32 contiguous float32. Nothing is checked. numba's cache watches only the calling
file: after a change here, touch `loops.py`.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CHANNELS = 32
_HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
_REGISTER_FLOATS = 16 if _HAS_AVX512 else 8
# A row of sums takes two registers. AVX2 has 16, of which the factors need three.
BLOCK_ROWS = 8 if _HAS_AVX512 else 6
_FUSED = ("contract",)


class _Array:
    """Emits the loads and stores of one array argument."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, lanes: int) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder = builder
        self._bytes = builder.bitcast(array.data, cgutils.voidptr_t)
        self._strides = cgutils.unpack_tuple(builder, array.strides)
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.vector = ir.VectorType(ir.FloatType(), lanes)

    def _pointer(self, indices: tuple[Any, ...], kind: Any) -> Any:
        builder, pointer = self._builder, self._bytes
        for index, stride in zip(indices, self._strides, strict=True):
            steps = stride.type(index) if isinstance(index, int) else index
            pointer = builder.gep(pointer, [builder.mul(steps, stride)])
        return builder.bitcast(pointer, kind.as_pointer())

    def load(self, *indices: Any) -> Any:
        return self._builder.load(self._pointer(indices, self.vector), align=4)

    def store(self, value: Any, *indices: Any) -> None:
        self._builder.store(value, self._pointer(indices, self.vector), align=4)

    def broadcast(self, *indices: Any) -> Any:
        value = self._builder.load(self._pointer(indices, ir.FloatType()))
        first = self._builder.insert_element(self.vector(None), value, cgutils.int32_t(0))
        zeros = ir.VectorType(cgutils.int32_t, self.vector.count)(None)
        return self._builder.shuffle_vector(first, first, zeros)


def _operation(emit: Callable[..., None], lanes: int) -> Any:
    """`emit` takes the IR builder and an `_Array` for each argument."""

    def typed(_typing: Any, *kinds: Any) -> Any:
        packed = types.StarArgTuple.from_types(kinds)

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            values = zip(kinds, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            emit(builder, *(_Array(context, builder, *pair, lanes) for pair in values))
            return context.get_dummy_value()

        return types.void(packed), generate

    return intrinsic(typed)


def _product(adds: bool) -> Any:
    def block(builder: Any, out: _Array, left: _Array, right: _Array, rows: Any, lane: int) -> None:
        starts = [out.load(row, lane) if adds else out.vector(None) for row in rows]
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.loop_nest(builder, left.shape[1:], left.shape[0].type) as depth:
            factor = right.load(*depth, lane)
            for row, total in zip(rows, sums, strict=True):
                term = builder.fmul(left.broadcast(row, *depth), factor, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSED), total)
        for row, total in zip(rows, sums, strict=True):
            out.store(builder.load(total), row, lane)

    def emit(builder: Any, out: _Array, left: _Array, right: _Array) -> None:
        count, number = out.shape[0], out.shape[0].type

        def rows_from(first: Any, size: int) -> None:
            rows = [builder.add(first, number(row)) for row in range(size)]
            for lane in range(0, CHANNELS, out.vector.count):
                block(builder, out, left, right, rows, lane)

        end = builder.sub(count, builder.urem(count, number(BLOCK_ROWS)))
        with cgutils.for_range_slice(builder, number(0), end, number(BLOCK_ROWS)) as (first, _):
            rows_from(first, BLOCK_ROWS)
        for size in range(1, BLOCK_ROWS):
            with builder.if_then(builder.icmp_signed("==", builder.sub(count, end), number(size))):
                rows_from(end, size)

    return _operation(emit, 2 * _REGISTER_FLOATS)


# (out, left, right): out = left @ right. The sum runs over every axis of `left` but the first.
multiply = _product(adds=False)
multiply_add = _product(adds=True)  # out += left @ right.


def tile_transform(matrix: np.ndarray, adds: bool = False, relu: bool = False) -> Any:
    """An operation (out, tile) that gives each channel matrix @ tile @ matrix.T, skipping zeros."""

    def emit(builder: Any, out: _Array, tile: _Array) -> None:
        def apply(values: list[Any]) -> list[Any]:
            terms = [
                [
                    value if weight == 1 else builder.fmul(value, out.vector(weight), flags=_FUSED)
                    for weight, value in zip(row, values, strict=True)
                    if weight
                ]
                for row in matrix.tolist()
            ]
            return [
                reduce(lambda a, b: builder.fadd(a, b, flags=_FUSED), addends) for addends in terms
            ]

        side, zero = range(matrix.shape[1]), out.vector(None)
        for lane in range(0, CHANNELS, out.vector.count):
            rows = [apply([tile.load(row, column, lane) for column in side]) for row in side]
            for column, values in enumerate(zip(*rows, strict=True)):
                for row, value in enumerate(apply(list(values))):
                    if adds:
                        value = builder.fadd(value, out.load(row, column, lane))
                    if relu:  # A NaN stays one.
                        value = builder.select(builder.fcmp_ordered("<", value, zero), zero, value)
                    out.store(value, row, column, lane)

    return _operation(emit, _REGISTER_FLOATS)
