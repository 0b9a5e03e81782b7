"""How the hot loops are compiled: on first use, with the machine code kept on disk.

Sums are never reordered, so a pixel's value does not depend on where in a loop it falls.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)
OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: Function) -> Function:
    """It frees the GIL while it runs."""
    return cast(Function, numba.njit(nogil=True, **OPTIONS)(function))


def compiled_brief(function: Function) -> Function:
    """For calls of a few microseconds, which would wait longer than that to get the GIL back."""
    return cast(Function, numba.njit(**OPTIONS)(function))
