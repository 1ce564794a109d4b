"""Finds a `gym:` task in Gymnasium's registry, or says why it is not there."""

import importlib
import sys

import gymnasium

from actors.tasks import Task, built_in_hint
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name

_OLD_GYM = (
    "Paceline uses Gymnasium, which does not see what is registered with the old gym package. Port "
    "the environment, or wrap it with Shimmy, and register it with gymnasium.register."
)


def _import(module: str, task: Task) -> None:
    try:
        importlib.import_module(module)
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


def registered_id(task: Task) -> str:
    if task.module:
        _import(task.module, task)
    wanted = task.name.rpartition(":")[2]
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
