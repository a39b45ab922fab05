"""Two vector operations for compiled code. numba leaves loops as short as a head's scalar.

Each works on `size` numbers from an offset into contiguous float32 arrays, with no bounds check.
`size` must be a constant.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]

_FLOAT = ir.FloatType()
# Callers leave out `typing`, which numba's own annotations do not say.
operation: Callable[[Any], Any] = intrinsic(prefer_literal=True)


@operation
def dot(typing: Any, a: Any, a_offset: Any, b: Any, b_offset: Any, size: Any) -> Any:
    """Σᵢ aᵢ · bᵢ."""
    vector = ir.VectorType(_FLOAT, size.literal_value)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        left, right = (
            builder.load(_pointer(context, builder, signature, given, at, vector), align=4)
            for at in (0, 2)
        )
        total = get_or_insert_function(
            builder.module,
            ir.FunctionType(_FLOAT, [_FLOAT, vector]),
            f"llvm.vector.reduce.fadd.v{vector.count}f32",
        )
        return builder.call(total, [_FLOAT(0), builder.fmul(left, right)], fastmath=["reassoc"])

    return types.float32(a, types.int64, b, types.int64, size), emit


@operation
def add_scaled(
    typing: Any, a: Any, a_offset: Any, factor: Any, b: Any, b_offset: Any, size: Any
) -> Any:
    """aᵢ += factor · bᵢ."""
    vector = ir.VectorType(_FLOAT, size.literal_value)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        target, source = (_pointer(context, builder, signature, given, at, vector) for at in (0, 3))
        terms = given[2], builder.load(source, align=4), builder.load(target, align=4)
        builder.store(multiply_add(builder, *terms), target, align=4)

    return types.void(a, types.int64, types.float32, b, types.int64, size), emit


def multiply_add(builder: Any, factor: Any, vector: Any, total: Any) -> Any:
    """Emit total + factor · vector, as one instruction where the processor has it."""
    first = builder.insert_element(vector.type(None), factor, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), vector.type.count)(None)
    term = builder.fmul(builder.shuffle_vector(first, first, zeros), vector, flags=["contract"])
    return builder.fadd(total, term, flags=["contract"])


def _pointer(context: Any, builder: Any, signature: Any, given: Any, at: int, vector: Any) -> Any:
    """Into the array that is argument `at`, at the offset that is the next argument."""
    array = context.make_array(signature.args[at])(context, builder, given[at])
    return builder.bitcast(builder.gep(array.data, [given[at + 1]]), vector.as_pointer())
