"""Takes the code of a notebook's cells into a run's settings."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from paceline.cells import history
from paceline.cells.naming import carry
from paceline.settings.reading import Flat
from paceline.settings.trust import IMPORT_KEYS
from paceline_actors.tasks import Task, parse_task
from paceline_base.errors import InputError

_IN_MAIN = re.compile(r"\b__main__:(\w+)")


def _variable(path: str) -> Any:
    if not callable(found := history.variables().get(name := path.removeprefix("__main__:"))):
        raise InputError(f"The notebook defines no {name}. Run the cell that does.")
    return found


def _carried_registration(name: str) -> str:
    """Returns a name that any process knows, if this `gym:` id is of an environment from a cell."""
    import gymnasium

    from paceline_actors.envs.gym_registry import registered_id

    try:
        spec = gymnasium.registry[registered_id(Task("gym", name), name)]
    except InputError:
        return name  # The run reports it, if its workers do not know the id either.
    if history.home_of_environment(spec.id) != "__main__":
        return name
    if isinstance(spec.entry_point, str):
        spec = replace(spec, entry_point=_variable(spec.entry_point))
    make = partial(gymnasium.make, spec, disable_env_checker=True)
    return carry(make, re.sub(r"\W+|^(?=\d)", "_", spec.id))


def with_cells_carried(settings: Flat) -> Flat:
    """Replaces the names that only this notebook knows: `__main__:Class`, and its `gym:` ids."""
    carried = dict(settings)
    for key in IMPORT_KEYS if history.variables() else ():
        if isinstance(text := settings.get(key), str):
            carried[key] = _IN_MAIN.sub(lambda found: carry(_variable(found[0]), found[1]), text)
            if key == "task" and (task := parse_task(text)).suite == "gym" and not task.module:
                carried[key] = f"gym:{_carried_registration(task.name)}"
    return carried


def warn_of_newer_cells(settings: Flat) -> None:
    """Says so if a resumed run's code is no longer what the notebook's cells define."""
    names = " ".join(str(settings.get(key)) for key in IMPORT_KEYS)
    for path, name in set(re.findall(r"(cell_\w+:(\w+))", names)):
        if history.is_from_a_cell(live := history.variables().get(name)):
            with suppress(InputError):
                if carry(live, name) == path:
                    continue
            logging.getLogger(__name__).warning(
                f"{name}, or something that it uses, has changed in this notebook. The run goes on "
                "with the code that it began with. To use the new code, start a new run."
            )
