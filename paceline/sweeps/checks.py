"""Resolves every job's settings before any starts, and says how large each is."""

import inspect
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import paceline
from paceline.data.writing import env_of
from paceline.runs.launching import require_gpus
from paceline.runs.training import check_options
from paceline.settings.reading import Flat
from paceline.settings.resolve import Layer, UserSettings
from paceline.sweeps.job import DATA_FUNCTIONS, Job
from paceline_actors.tasks import parse_task
from paceline_base.arguments import as_texts
from paceline_base.errors import InputError, prefixed_errors
from paceline_base.names import fold_name
from paceline_learner.config import ProbeConfig
from paceline_replay.datasets.store import Dataset
from paceline_replay.spec import EnvSpec
from paceline_services.distributed.starting.gpu_host import GpuHost
from paceline_services.planning.config import CHECKPOINT_ROOT_VARIABLE, RunConfig
from paceline_services.planning.gpu_shares import gpus_needed
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.schedule import plan_pace
from paceline_services.planning.task_facts import TaskFacts, probe_in_child
from paceline_services.records.hub import is_hub_address
from paceline_services.system import machine

_DATASET_KEYS = {"data", "data.paths", "data.videos", "like"}
_HUB_KEYS = {"encoder", "init_from", "run", "source", "policy"}
_PATH_KEYS = _DATASET_KEYS | _HUB_KEYS


@dataclass(frozen=True)
class Size:
    frames: int = 0
    updates: int | None = 0  # None: free-running, so not known.
    cpus: int = 1
    gpus: float = 0  # Whole GPUs, or a share of one.
    # Settled here, since a job sees only its own share of the machine, or another node.
    settings: Flat = field(default_factory=dict)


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
    """Resolves a job's settings, as far as they can be known before its data and its encoder
    exist."""
    options = {k: v for k, v in job.arguments(Path()).items() if k not in ("out", "task")}
    if job.command == "train":
        return check_options(_first_task(job), options)
    if not options.pop("data", None):
        raise InputError(f"{job.command} needs data. Name a directory, or an earlier $stage.")
    request = UserSettings(Layer(None, options | {"workflow": job.command}))
    request.implied["task"] = task = _first_task(job)
    # A gym: task's actions are not known yet, and every agent from data takes continuous ones.
    return request.resolve(discrete=parse_task(task).is_atari)


def _size_of_tool(job: Job) -> Size:
    options, cpus = job.arguments(Path()), job.cpus or 1
    preset = {"preset": UserSettings(Layer(None, {"preset": options.get("preset")})).preset}
    if job.command == "probe":
        if missing := {"run", "data"} - options.keys():
            raise InputError(f"probe needs {min(missing)}. Name a directory, or an earlier $stage.")
        given = {k: v for k, v in options.items() if k not in ("run", "data", "task", "out")}
        (request := UserSettings(Layer(None, given))).require_only("probe", "preset", "probe")
        request.preset_section("probe", ProbeConfig)
        return Size(cpus=cpus, gpus=int(machine.gpu_name() is not None), settings=preset)
    try:
        bound = inspect.signature(getattr(paceline, DATA_FUNCTIONS[job.command])).bind(**options)
    except TypeError as error:
        raise InputError(f"{job.command} cannot take these settings: {error}.") from None
    if job.command != "export":
        given = bound.arguments.get("options", {})
        env_of(job.command, options.get("task", "robot:any"), preset["preset"], {}, given)
    if job.command != "collect":
        return Size(cpus=cpus)
    return Size(cpus=cpus, settings=preset | {"serial": cpus == 1, "actors": cpus})


def check_memory(config: RunConfig, memory_bytes: int | None) -> None:
    """Refuses a run that outgrows memory. Its task is loaded only if tiny frames do not fit."""
    if not memory_bytes or config.from_data:
        return
    discrete, env = "discrete" in config.agent.action_kinds, config.env
    least = EnvSpec.of_square_image(1, env.size, env.frame_stack, "repeat", discrete, 1)
    try:
        RunPlan.build(config, TaskFacts(least, 0, None, None), memory_bytes)
    except InputError:
        RunPlan.build(config, probe_in_child(config.task, config.env), memory_bytes)


def check_places(jobs: list[Job]) -> None:
    savers: dict[str, Job] = {}
    for job in jobs:
        if (url := job.options.get("checkpoint.url")) and savers.setdefault(url, job) is not job:
            raise InputError(
                f"{savers[url].name} and {job.name} would both save to {url}. Drop checkpoint.url, "
                f"and set {CHECKPOINT_ROOT_VARIABLE}, which gives each run a folder of its own."
            )


def check_gpus(jobs: list[Job], configs: dict[str, RunConfig]) -> None:
    """Raises if a run needs GPUs that this machine lacks. `configs` are by the name of each job."""
    for job in jobs:
        if job.name in configs and configs[job.name].learner.on_cuda:
            with naming(job):
                require_gpus(configs[job.name].learner)


def check_paths(jobs: list[Job]) -> None:
    """Raises if a job names a dataset, a run or a file that does not exist. A $stage is no path,
    and neither is an `hf://` address."""
    first_users: dict[tuple[str, str], Job] = {}
    for job in jobs:
        for key in job.options.keys() & _PATH_KEYS - job.inputs.keys():
            for path in as_texts(job.options[key]):
                if not (key in _HUB_KEYS and is_hub_address(path)):
                    first_users.setdefault((key, path), job)
    for (key, path), job in first_users.items():
        with naming(job):
            if key in _DATASET_KEYS:
                Dataset(path)
            elif not Path(path).expanduser().exists() and not _is_built_in_policy(key, path):
                raise InputError(
                    f"its {key}, {Path(path).expanduser().absolute()}, does not exist. Fix the "
                    "path, or name an earlier $stage."
                )


def _is_built_in_policy(key: str, name: str) -> bool:
    return key == "policy" and fold_name(name) in ("random", "scripted")


def check_run(job: Job, memory_bytes: int | None = None) -> RunConfig:
    """Returns the settings of a job that trains. It raises if the job cannot work.

    `memory_bytes` is that of the machine that will run it, where that is known.
    """
    with naming(job):
        config = resolve_run(job)
        if config.learner.gpu_index is not None:
            raise InputError(
                "a sweep chooses each job's GPU itself. Use learner.device=cuda, and choose "
                "among GPUs with CUDA_VISIBLE_DEVICES."
            )
        check_memory(config, memory_bytes)
        return config


def check_tool(job: Job) -> Size:
    """Returns the size of a job that probes or handles data. It raises if the job cannot work."""
    with naming(job):
        return _size_of_tool(job)


def naming(job: Job) -> AbstractContextManager[None]:
    return prefixed_errors(f"In {job.name}: ")


def size_of_run(job: Job, config: RunConfig, host: GpuHost) -> Size:
    """Returns what a run takes of its machine, with the settings that keep it within that."""
    pace, learner, actor = plan_pace(config), config.learner, config.actor
    gpus = gpus_needed(config)
    has_actors = not (config.from_data or config.serial)
    # Paced actors mostly wait.
    actor_cores = has_actors * (1 if pace.updates_per_step else actor.first_count)
    cpus = actor_cores + (learner.threads or 1) * learner.count
    if gpus:
        with_its_gpus = max(int(host.cores_per_gpu * gpus + 1e-9), 1)
        if has_actors and actor.is_auto:
            cpus = actor.core_budget or with_its_gpus
        elif gpus < 1:  # Or the cores would let fewer runs share the GPU than were asked for.
            cpus = min(cpus, with_its_gpus)
    cpus = job.cpus or cpus
    settings: Flat = {"preset": config.preset, "learner.device": learner.device}
    if has_actors and actor.is_auto:  # The run divides its cores itself.
        settings["actor.core_budget"] = actor.core_budget or cpus
    else:
        settings["learner.threads"] = max(1, (cpus - actor_cores) // learner.count)
    if learner.on_cuda:
        settings["learner.gpu_share"] = learner.gpu_share
    return Size(0 if config.from_data else config.frames, pace.total_updates, cpus, gpus, settings)
