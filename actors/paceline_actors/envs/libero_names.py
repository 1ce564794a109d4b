"""LIBERO's own names for its numbered tasks."""

import importlib.util
import re
import runpy
from pathlib import Path

from paceline_base.extras import require_extra


def libero_name(task: str) -> str:
    """Returns LIBERO's own name for a task such as `libero_10/3`. LIBERO is not imported, since
    that would load torch and write to the home folder."""
    require_extra("libero", "libero", f"libero:{task}")
    package = importlib.util.find_spec("libero")
    assert package is not None and package.origin is not None
    table = Path(package.origin).parent / "libero/benchmark/libero_suite_task_map.py"
    suite, _, number = task.partition("/")
    return runpy.run_path(str(table))["libero_task_map"][suite][int(number)]


def published_instruction(name: str) -> str:
    """Returns the sentence that the benchmark makes of a task's name: its words, less the scene."""
    return re.sub(r"^[A-Z_]+SCENE\d+_", "", name).replace("_", " ")
