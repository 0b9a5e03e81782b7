"""How the hot loops are compiled: on first use, with the machine code kept on disk.

Sums are never reordered, so a pixel's value does not depend on where in a loop it falls.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable)
OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: Function) -> Function:
    """It frees the GIL while it runs."""
    return cast(Function, numba.njit(nogil=True, **OPTIONS)(function))


def compiled_brief(function: Function) -> Function:
    """For calls of a few microseconds, which would wait longer than that to get the GIL back."""
    return cast(Function, numba.njit(**OPTIONS)(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In compiled code, start to load `array.flat[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return numba.none(array, numba.intp), generate


prefetch = cast(Callable[[Any, int], None], intrinsic(_prefetch))
