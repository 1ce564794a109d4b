"""Calls a benchmark's function in a new process."""

import os
import pkgutil
from dataclasses import asdict
from typing import Any

from paceline.bench.rows import Options
from paceline_services.system.child_calls import call_in_new_process


def call_in_child(
    function: str, options: Options, cores: int | None = None, **arguments: Any
) -> Any:
    """`function` is `module:name` within this package."""
    message = (function, asdict(options), cores, arguments)
    return call_in_new_process(function, f"{__name__}:call_on_cores", *message)


def call_on_cores(
    function: str, options: dict[str, Any], cores: int | None, arguments: dict[str, Any]
) -> Any:
    if cores is not None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    return pkgutil.resolve_name(f"paceline.bench.{function}")(Options(**options), **arguments)
