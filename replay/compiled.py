"""Loops compiled by numba, which only the processes that run one need to import."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Cached on disk, and run without the GIL."""

    @functools.cache
    def native() -> Callable[Arguments, Result]:
        import numba

        return numba.njit(cache=True, nogil=True)(function)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return native()(*arguments, **options)

    return call
