"""Loops compiled by numba, which only the processes that run one need to import."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def jit(function: Callable[Arguments, Result], **options: Any) -> Callable[Arguments, Result]:
    """Compiles a function to run without the GIL, and caches it on disk if it can."""
    import numba

    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's home can be written.
        return numba.njit(nogil=True, **options)(function)


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compiles a function as `jit` does, but imports numba only at the first call."""
    native = functools.cache(functools.partial(jit, function))

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return native()(*arguments, **options)

    return call
