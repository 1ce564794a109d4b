"""Resolves every job's settings before any starts, and says how large each is."""

import inspect
from dataclasses import dataclass
from pathlib import Path

from actors.tasks import parse_task
from learner.config import ProbeConfig
from paceline import datasets
from paceline.settings.resolve import Layer, Request
from paceline.sweeps.grid import RUN_COMMANDS, Job
from paceline.training import check_options
from replay.datasets.store import Dataset
from replay.settings import InputError
from services.config import RunConfig
from services.plan import plan_pace

_DATA_FUNCTIONS = {
    "collect": datasets.collect_data,
    "export": datasets.export_data,
    "import": datasets.import_data,
}


@dataclass(frozen=True)
class Size:
    frames: int = 0
    updates: int | None = 0  # None: free-running, so not known.
    cpus: int = 1
    gpus: int = 0
    threads: int | None = None  # For the learner, if the file leaves that open.


def _first_task(job: Job) -> str:
    if job.task:
        return job.task
    if sources := job.inputs.get("data") or job.needs:
        return _first_task(sources[0])
    data = job.options.get("data")
    if not data:
        raise InputError("it has neither a task nor data. Add tasks, or data.")
    return next(iter(Dataset(data[0] if isinstance(data, list) else data).tasks))


def resolve_run(job: Job) -> RunConfig:
    """As far as it can be known before its data and its encoder exist."""
    options = {k: v for k, v in job.arguments(Path()).items() if k not in ("out", "task")}
    if job.command == "train":
        return check_options(_first_task(job), options)
    if not options.pop("data", None):
        raise InputError(f"{job.command} needs data. Name a directory, or an earlier $stage.")
    request = Request(Layer(None, options | {"workflow": job.command}))
    request.implied["task"] = task = _first_task(job)
    # A gym: task's actions are not known yet, and every agent from data takes continuous ones.
    return request.resolve(discrete=parse_task(task).is_atari)


def _check_tool(job: Job) -> None:
    options = job.arguments(Path())
    if job.command == "probe":
        if missing := {"run", "data"} - options.keys():
            raise InputError(f"probe needs {min(missing)}. Name a directory, or an earlier $stage.")
        own = {k: v for k, v in options.items() if k not in ("run", "data", "task", "out")}
        (request := Request(Layer(None, own))).require_only("probe", "preset", "probe")
        request.preset_section("probe", ProbeConfig)
        return
    try:
        bound = inspect.signature(_DATA_FUNCTIONS[job.command]).bind(**options)  # type: ignore[arg-type]
    except TypeError as error:
        raise InputError(f"{job.command} cannot take these settings: {error}.") from None
    if job.command != "export":
        own = bound.arguments.get("options", {})
        datasets.env_of(job.command, options["task"], options.get("preset"), {}, own)


def check(job: Job) -> Size:
    try:
        if job.command not in RUN_COMMANDS:
            _check_tool(job)
            return Size(cpus=job.cpus or 1)
        config = resolve_run(job)
    except InputError as error:
        raise InputError(f"In {job.name}: {error}") from None
    pace, actor_cores = plan_pace(config), 0
    if not (config.from_data or config.serial):  # Paced actors mostly wait.
        actor_cores = 1 if pace.updates_per_step else config.actor.count
    cpus = job.cpus or actor_cores + (config.learner.threads or 1)
    learning_steps = max(pace.total_steps - pace.warmup_steps, 0)
    return Size(
        frames=0 if config.from_data else config.frames,
        updates=pace.updates_per_step and int(learning_steps * pace.updates_per_step),  # type: ignore[arg-type]
        cpus=cpus,
        gpus=int(config.learner.device == "cuda"),
        threads=None if config.learner.threads else max(1, cpus - actor_cores),
    )
