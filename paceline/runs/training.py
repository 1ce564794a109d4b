"""`train`: checks everything that can be checked, then starts a new run."""

import os
import secrets
import time
from pathlib import Path
from typing import Any

from paceline.runs.launching import Run, Watcher, checkpoints_of, owning_directory, plan_run, run_plan, start_from
from paceline.runs.checkpoint_place import require_vacant
from paceline.settings.inputs import open_data, open_encoder
from paceline.settings.reading import flatten, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import ADDRESS_KEYS, IMPORT_KEYS, require_trust
from paceline_base.names import slug
from services.planning.config import CHECKPOINT_ROOT_VARIABLE, RunConfig
from services.planning.task_facts import probe_in_child
from services.records.directory import RunDirectory


def train(
    task: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Train an agent, as `paceline train` does.

    `options` are `preset`, `agent`, `aux`, `encoder`, `actors`, `shards`, `frames`, `seed` and
    `serial`, and any section as a dictionary, such as `replay={"capacity": 50_000}`, or any
    dotted key.
    """
    own = Layer(None, flatten(options | ({"task": task} if task else {}), "the options"))
    request = UserSettings(own)
    if config is not None:
        file = Path(config).expanduser()
        from_file = read_config(file)
        request = UserSettings(Layer(str(file), from_file), own)
        if not trust:
            is_stored = "format" in from_file  # Addresses in a file that one wrote are one's own.
            require_trust(request, file.parent, IMPORT_KEYS + ADDRESS_KEYS * is_stored)
    data, encoder = open_data(request, trust), open_encoder(request)
    directory = RunDirectory(out or _default_directory(request))
    directory.require_unused()
    if (
        root := os.environ.get(CHECKPOINT_ROOT_VARIABLE)
    ) and "checkpoint.url" not in request.settings:
        name = slug(directory.path.name)
        request.settings["checkpoint.url"] = f"{root}/{name}-{secrets.token_hex(4)}"
    plan = start_from(encoder, plan_run(request, address, data))
    checkpoints = checkpoints_of(plan.config, directory)
    require_vacant(checkpoints, directory)
    with owning_directory(directory, watcher):
        directory.require_unused()
        return run_plan(plan, directory, checkpoints, address, watcher)


def check_options(task: str, options: dict[str, Any]) -> RunConfig:
    """The settings that `train` would use, without starting anything that lasts."""
    request = UserSettings(Layer(None, flatten(options | {"task": task}, "the options")))
    if request.task.suite != "gym":
        return request.resolve(request.task.is_atari)
    facts = probe_in_child(task, request.env_config())
    return request.resolve(facts.spec.discrete)


def _default_directory(request: UserSettings) -> Path:
    name = slug(f"{request.workflow}-{request.task}".removeprefix("train-"))
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
