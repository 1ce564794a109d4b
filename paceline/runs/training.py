"""`train`: checks everything that can be checked, then starts a new run."""

import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from paceline.cells.naming import import_path
from paceline.runs.checkpoint_place import require_vacant
from paceline.runs.launching import (
    StartingPoint,
    Watcher,
    checkpoints_of,
    owning_directory,
    plan_run,
    run_plan,
)
from paceline.runs.notebook import with_cells_carried
from paceline.runs.resuming import resume_instead
from paceline.runs.run import Run
from paceline.settings.arguments import require_storable_arguments
from paceline.settings.inputs import open_data
from paceline.settings.reading import flatten, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import ADDRESS_KEYS, IMPORT_KEYS, require_trust
from paceline_base.arguments import as_texts
from paceline_base.cell_modules import open_cell_code
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_base.registry import refuse_run_on_import
from paceline_services.planning.config import CHECKPOINT_ROOT_VARIABLE, RunConfig
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.planning.trial_build import try_building
from paceline_services.records.callbacks import Callback
from paceline_services.records.directory import RunDirectory


def train(
    task: str | Callable[..., Any] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    trust: bool = False,
    or_resume: bool = False,
    callbacks: Sequence[Callback] = (),
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Trains an agent, as `paceline train` does, and returns the finished `Run`.

    Args:
        task: A name such as `"dmc:walker_run"`, or a function or class that makes a Gymnasium
            environment. It is at the top level of a module, or of a notebook's cell.
        config: A YAML file of settings.
        out: The run's folder. By default it is a new one under `runs/`.
        address: The address of a Ray cluster to join, or `"auto"`. By default a private Ray starts.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        or_resume: Resumes the run in `out`, if an earlier call began one there.
        callbacks: `Callback` objects, which see the run as it goes and may stop it.
        watcher: Is told the plan and each new status. The command line shows its progress by it.
        **options: The command's flags, such as `preset="cpu"` or `frames=100_000`; any section as a
            dictionary, such as `replay={"capacity": 50_000}`; and any dotted key.
    """
    refuse_run_on_import()
    given = _user_layer(task, options)
    request = UserSettings(given)
    if config is not None:
        file = Path(config).expanduser()
        require_storable_arguments(from_file := read_config(file))
        request = UserSettings(Layer(str(file), from_file), given)
        is_stored = "format" in from_file
        if (
            is_stored
            and from_file.get("preset")
            and (then := UserSettings(Layer(str(file), from_file)).preset) != request.preset
        ):
            raise InputError(
                f"{file} holds every setting of a `{then}` run, so --preset {request.preset} would "
                "change only the name. Drop --preset, or start without --config."
            )
        if not trust:  # Addresses in a file that one wrote are one's own.
            require_trust(request, file.parent, IMPORT_KEYS + ADDRESS_KEYS * is_stored)
        open_cell_code(file.parent)
    data, start = open_data(request, trust), StartingPoint.open(request, trust)
    directory = RunDirectory(out or _default_directory(request))
    if or_resume and not out:
        raise InputError("--or-resume needs --out, the directory in which to look for the run.")
    if or_resume and directory.config.exists():
        asked = plan_run(request, address, data).config
        return resume_instead(
            directory, asked, trust, address=address, callbacks=callbacks, watcher=watcher
        )
    directory.require_unused()
    if (
        root := os.environ.get(CHECKPOINT_ROOT_VARIABLE)
    ) and "checkpoint.url" not in request.settings:
        name = slug(directory.path.name)
        request.settings["checkpoint.url"] = f"{root}/{name}-{secrets.token_hex(4)}"
    plan = start.applied_to(plan_run(request, address, data))
    checkpoints = checkpoints_of(plan.config, directory)
    require_vacant(checkpoints, directory)
    with owning_directory(directory, watcher):
        directory.require_unused()
        return run_plan(plan, directory, checkpoints, address, watcher, callbacks)


def _user_layer(task: str | Callable[..., Any] | None, options: dict[str, Any]) -> Layer:
    settings = flatten(options, "the options")
    if isinstance(task, partial) and not task.args:
        settings = {f"env.kwargs.{name}": value for name, value in task.keywords.items()} | settings
        task = task.func
    require_storable_arguments(settings)
    if hasattr(task, "observation_space") and not callable(task):
        raise InputError(
            "The task is one environment, and each worker needs its own. Pass its class, or a "
            "function that makes it."
        )
    if task:
        settings["task"] = f"gym:{import_path(task)}" if callable(task) else task
    if settings.get("data"):
        settings["data.paths"] = as_texts(settings.pop("data"))
    return Layer(None, with_cells_carried(settings))


def check_options(task: str, options: dict[str, Any]) -> RunConfig:
    """Returns the settings that `train` would use, without starting anything that lasts."""
    request = UserSettings(_user_layer(task, options))
    if not request.task.is_gymnasium:
        return request.resolve(request.task.is_atari)
    return request.resolve(request.probed(probe_in_child).spec.discrete)


def check_run(options: dict[str, Any], address: str | None) -> None:
    """Makes all the checks that `train` would make of these options, which name the task too."""
    request = UserSettings(_user_layer(None, options))
    data, start = open_data(request, trust=False), StartingPoint.open(request, trust=False)
    try_building(start.applied_to(plan_run(request, address, data)), is_gpu_here=not address)


def _default_directory(request: UserSettings) -> Path:
    task = re.sub(r"cell_[0-9a-f]+:", "", str(request.task))
    name = slug(f"{request.workflow}-{task}".removeprefix("train-"))
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
