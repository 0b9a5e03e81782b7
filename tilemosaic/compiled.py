"""How the hot loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and free the GIL while it runs.

    Sums are never reordered, so a pixel's value does not depend on where in a loop it falls.
    """
    jit = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
    return cast(Function, jit(function))
