"""Finds a `gym:` task in Gymnasium's registry, or says why it is not there."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium

from paceline_actors.tasks import Task, built_in_hint
from paceline_base.cell_modules import is_cell_module
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name
from paceline_base.registry import import_user_module

_OLD_GYM = (
    "Paceline uses Gymnasium, which does not see what is registered with the old gym package. Port "
    "the environment, or wrap it with Shimmy, and register it with gymnasium.register."
)


def import_module_of(task: Task) -> ModuleType | None:
    """Imports the user's module that the task names, if it names one."""
    if (module := task.module) is None:
        return None
    try:
        return import_user_module(module)
    except InputError:
        raise
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing == "gym":
            advice = _OLD_GYM
        elif missing and f"{module}.".startswith(f"{missing}."):
            advice = "Install it, or run from the directory that holds it."
        else:
            advice = f"Install what provides {missing}." if missing else "Fix the module."
        raise InputError(
            f"Cannot import {module!r} for {task} ({type(error).__name__}: {error}). {advice}"
        ) from error


def env_maker(task: Task, vectorised: bool = False) -> Callable[..., Any]:
    """Returns what makes the task's environment: from a registered id, or else a function or class
    of the task's module."""
    module, wanted = import_module_of(task), task.id
    own: Any = getattr(module, wanted, None)
    try:
        known = registered_id(task, wanted)
    except InputError:
        if callable(own):
            return own
        raise
    package = _package_of(task.module or "")
    is_defined_there = callable(own) and (is_cell_module(package) or _package_of(own) == package)
    if is_defined_there and _package_of(gymnasium.registry[known].entry_point) != package:
        return own  # A class of one's own called Pendulum is not Gymnasium's Pendulum-v1.
    if vectorised and _package_of(gymnasium.registry[known].vector_entry_point or "") == "ale_py":
        return partial(gymnasium.make_vec, known, reward_clipping=False)  # Scores must be raw.
    if vectorised:
        return partial(gymnasium.make_vec, known)
    return partial(gymnasium.make, known, disable_env_checker=True)


def _package_of(maker: Any) -> str:
    """Returns the top package of a class, a function, or a name such as `module:Class`."""
    maker = getattr(maker, "func", maker)
    home = maker if isinstance(maker, str) else getattr(maker, "__module__", "")
    return home.replace(":", ".").partition(".")[0]


def registered_id(task: Task, wanted: str) -> str:
    if wanted in gymnasium.registry:
        return wanted
    by_version = sorted(gymnasium.registry.values(), key=lambda spec: -(spec.version or 0))
    for spec in by_version:
        if fold_name(wanted) in (fold_name(spec.id), fold_name(spec.name)):
            return spec.id
    unknown = f"Gymnasium has no environment {wanted!r}."
    if task.module and "gym" in sys.modules:
        unknown += f" {_OLD_GYM}"
    # Names are compared without versions, which would make any two look close.
    names = {spec.name: spec.id for spec in reversed(by_version)}
    name = gymnasium.envs.registration.ENV_ID_RE.fullmatch(wanted)
    close = did_you_mean(name["name"] if name else wanted, names)
    if task.module:
        raise InputError(f"{unknown}{close} Importing {task.module} must register it.")
    raise InputError(
        f"{unknown}{built_in_hint(wanted) or close} "
        "If a module of yours or a package registers it, write gym:module:Id."
    )
