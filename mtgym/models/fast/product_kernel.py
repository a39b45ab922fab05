"""The compiled matrix product behind `linear`, for one x86 core.

Unlike torch's, it can keep a weight in the order in which it reads it, and it uses the widest
vectors on AMD's processors too.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from mtgym.jit import compiled
from mtgym.models.fast.simd import Array, multiply_add, operation

_FEATURES = binding.get_host_cpu_features()
IS_SUPPORTED = bool(_FEATURES.get("avx2") and _FEATURES.get("fma"))
HAS_AVX512 = bool(_FEATURES.get("avx512f"))
# Torch's product uses AVX-512 itself on Intel's processors. Only AMD's have sse4a.
PAYS_IN_TRAINING = HAS_AVX512 and bool(_FEATURES.get("sse4a"))
ROWS, COLUMNS = (8, 32) if HAS_AVX512 else (6, 16)  # a tile of the result fits in the registers
_BLOCK = 8 * ROWS


@compiled
def pack(b: Array, panels: Array) -> Array:
    """Cut (K, N) into (P, K, COLUMNS) panels. The last may overlap the one before it."""
    for p in range(len(panels)):
        start = np.uint64(min(p * COLUMNS, b.shape[1] - COLUMNS))  # unsigned vectorises
        for k in range(len(b)):
            for j in range(np.uint64(panels.shape[2])):
                panels[p, k, j] = b[k, start + j]
    return panels


@compiled
def multiply(a: Array, panels: Array, bias: Array, out: Array) -> Array:
    """out = a · b + bias, given b's panels. Only `a` may have gaps between its columns."""
    count, width = out.shape
    for block in range(0, count, _BLOCK):
        for p in range(len(panels)):
            for row in range(block, min(block + _BLOCK, count), ROWS):
                _tile(a, panels[p], bias, out, (row, min(p * COLUMNS, width - COLUMNS)))
    return out


@operation
def _tile(typing: Any, a: Any, panel: Any, bias: Any, out: Any, corner: Any) -> Any:
    """`multiply` for ROWS × COLUMNS numbers. Rows past the end repeat the last one."""
    vector = ir.VectorType(ir.FloatType(), COLUMNS)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def at(argument: int, *indices: Any, kind: Any = vector) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, given[argument])
            place = cgutils.get_item_pointer(
                context, builder, signature.args[argument], array, indices
            )
            return builder.bitcast(place, kind.as_pointer())

        shape = context.make_array(signature.args[0])(context, builder, given[0]).shape
        (count, depth), (first, column) = (
            cgutils.unpack_tuple(builder, x) for x in (shape, given[4])
        )
        index, start, sums = first.type, builder.load(at(2, column), align=4), {}
        last = builder.sub(count, index(1))
        for row in [builder.add(first, index(i)) for i in range(ROWS)]:
            inside = builder.select(builder.icmp_signed("<", row, last), row, last)
            sums[inside] = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(at(1, loop.index, index(0)), align=4)
            for row, total in sums.items():
                left = builder.load(at(0, row, loop.index, kind=vector.element))
                builder.store(multiply_add(builder, left, right, builder.load(total)), total)
        for row, total in sums.items():
            builder.store(builder.load(total), at(3, row, column), align=4)

    return types.void(a, panel, bias, out, corner), emit
