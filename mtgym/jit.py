"""Compiling inner loops. numba is slow to import, so import a module that uses this late."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function, **options: Any) -> _Function:
    """numba keeps the machine code beside the source, or else in the user's cache folder."""
    try:
        return cast(_Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # neither can be written, so each process compiles for itself
        return cast(_Function, numba.njit(function, **options))
