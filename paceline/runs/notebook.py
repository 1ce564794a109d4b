"""Takes the code of a notebook's cells into a run, and checks that both see the same code."""

import logging
import re
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from paceline.cells import history
from paceline.cells.naming import carry
from paceline.settings.reading import Flat
from paceline.settings.trust import IMPORT_KEYS
from paceline_actors.tasks import Task, parse_task
from paceline_base.cells.store import cell_definitions_in, is_cell_module
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_services.planning.plan import RunPlan
from paceline_services.records.user_code import checksums_for_run

log = logging.getLogger(__name__)
_first_seen: dict[int, tuple[object, str]] = {}  # Each imported module's spec and checksum.
_IN_MAIN = re.compile(r"\b__main__:(\w+)")


def _carried_registration(name: str) -> str:
    """Returns a name that any process knows, if this `gym:` id is of an environment from a cell."""
    import gymnasium

    from paceline_actors.envs.gym_registry import registered_id

    try:
        known = registered_id(Task("gym", name), name)
    except InputError:
        return name  # The run reports it, if its workers do not know the id either.
    if history.home_of_environment(known) != "__main__":
        return name
    spec = gymnasium.registry[known]
    if isinstance(spec.entry_point, str):
        spec = replace(spec, entry_point=_variable(spec.entry_point))
    make = partial(gymnasium.make, spec, disable_env_checker=True)
    name = slug(known).replace("-", "_")
    return carry(make, name if name.isidentifier() else f"_{name}")


def _variable(path: str) -> Any:
    name = path.removeprefix("__main__:")
    if not callable(found := history.notebook_variables().get(name)):
        raise InputError(f"The notebook defines no {name}. Run the cell that does.")
    return found


def with_cells_carried(settings: Flat) -> Flat:
    """Replaces the names that only this notebook knows: `__main__:Class`, and its `gym:` ids."""
    carried = dict(settings)
    for key in IMPORT_KEYS if history.notebook_variables() else ():
        if isinstance(text := settings.get(key), str):
            carried[key] = _IN_MAIN.sub(lambda found: carry(_variable(found[0]), found[1]), text)
            if key == "task" and (task := parse_task(text)).suite == "gym" and not task.module:
                carried[key] = f"gym:{_carried_registration(task.name)}"
    return carried


def warn_of_newer_cells(settings: Flat) -> None:
    """Says so if a resumed run's code is no longer what the notebook's cells define."""
    names = " ".join(str(settings.get(key)) for key in IMPORT_KEYS)
    for module, name in cell_definitions_in(names):
        if history.is_from_a_cell(live := history.notebook_variables().get(name)):
            with suppress(InputError):
                if carry(live, name) == f"{module}:{name}":
                    continue
            log.warning(
                "%s, or something that it uses, has changed in this notebook. The run goes on with "
                "the code that it began with. To use the new code, start a new run.",
                name,
            )


def refuse_outdated_imports(plan: RunPlan) -> None:
    """Refuses a module of the user's that is not in this notebook what it is on disk.

    Workers would run other code than the notebook, and the run's checksum would be of only one.
    """
    checksums = checksums_for_run(plan.config, plan.facts) if history.notebook_variables() else {}
    for name in (name for name in checksums if name in sys.modules and not is_cell_module(name)):
        for attribute in history.attributes_set_on_modules():
            if attribute.startswith(f"{name}."):
                raise InputError(
                    f"A cell sets {attribute}, which workers would not see: they import the file. "
                    "Set it in the file or pass it as an argument, and then call "
                    f"importlib.reload({name})."
                )
        spec = sys.modules[name].__spec__  # A reload gives the module a new one.
        _, checksum_then = _first_seen.setdefault(id(spec), (spec, checksums[name]))
        if checksum_then != checksums[name] and "IPython.extensions.autoreload" not in sys.modules:
            raise InputError(
                f"The module {name} has been edited since this notebook imported it. Call "
                f"importlib.reload({name}), or restart the kernel."
            )
