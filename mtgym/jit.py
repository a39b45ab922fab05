"""Compiling inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function, **options: Any) -> _Function:
    """Compile a function with numba, which caches the code beside its source or for the user."""
    import numba  # slow, so import a module that compiles functions late

    try:
        return cast(_Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # neither can be written, so each process compiles for itself
        return cast(_Function, numba.njit(function, **options))
