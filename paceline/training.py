"""`train` and `resume`: check everything that can be checked, then launch."""

import logging
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paceline.settings.inputs import fit_to_data, open_data, open_encoder
from paceline.settings.reading import flatten, parse_config, read_config
from paceline.settings.resolve import Layer, Request, dump_config
from paceline.settings.trust import ADDRESS_KEYS, IMPORT_KEYS, remember_trust, require_trust
from replay.datasets.mixture import Mixture
from replay.settings import InputError
from services import machine
from services.checkpoints.store import Checkpoint, Checkpoints
from services.config import CHECKPOINT_ROOT_VARIABLE, RunConfig
from services.distributed.store_keeper import check_store
from services.errors import RunFailedError
from services.files import write_atomically
from services.launch import explain, launch
from services.plan import RunPlan
from services.probe import probe_here, probe_in_child
from services.records.directory import RunDirectory
from services.records.encoder_file import SavedEncoder
from services.records.logs import driver_log, logging_to
from services.records.recorder import Status

log = logging.getLogger(__name__)
# Changing any other setting in mid-run would change the experiment.
_CHANGEABLE_ON_RESUME = (
    "frames",
    "updates",
    "data.paths",
    "actors",
    "shards",
    "actor.count",
    "replay.shards",
    "replay.max_bytes",
    "learner.device",
    "learner.threads",
    "learner.prefetch_batches",
    "learner.compile",
    "learner.cuda_graph",
    "weights.store",
    "weights.redis_url",
    "checkpoint.every_seconds",
    "recovery.",
    "metrics.",
)
_PROBE_SECONDS = 600.0


@dataclass(frozen=True)
class Run:
    """A finished run. It can stand wherever a run's path can."""

    path: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Watcher:
    on_start: Callable[[RunPlan, RunDirectory], None] = lambda plan, directory: None
    on_status: Callable[[Status], None] = lambda status: None
    stop: threading.Event = field(default_factory=threading.Event)  # Acts like Ctrl-C.
    on_end: Callable[[RunDirectory], None] = lambda directory: None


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
    request = Request(own)
    if config is not None:
        file = Path(config).expanduser()
        from_file = read_config(file)
        request = Request(Layer(str(file), from_file), own)
        if not trust:
            is_stored = "format" in from_file  # Addresses in a file that one wrote are one's own.
            require_trust(request, file.parent, IMPORT_KEYS + ADDRESS_KEYS * is_stored)
    data, encoder = open_data(request, trust), open_encoder(request)
    directory = RunDirectory(out or _default_directory(request))
    directory.require_unused()
    if (
        root := os.environ.get(CHECKPOINT_ROOT_VARIABLE)
    ) and "checkpoint.url" not in request.settings:
        name = re.sub(r"\W+", "-", directory.path.name)
        request.settings["checkpoint.url"] = f"{root}/{name}-{secrets.token_hex(4)}"
    plan = _start_from(encoder, _plan(request, address, data))
    checkpoints = _checkpoints(plan.config, directory)
    if checkpoints.folders():
        raise InputError(
            f"{checkpoints.storage.location} already holds a run's checkpoints. "
            "Give each run a checkpoint.url of its own."
        )
    with _driving(directory, watcher):
        directory.require_unused()
        return _launch(plan, directory, checkpoints, address, watcher)


def resume(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Carry on from the last checkpoint, as `paceline resume` does.

    `options` are `frames` or `updates`, and the settings that do not change the experiment.
    With `out`, `run` is a `checkpoint.url` whose run directory is lost.
    """
    changes = flatten(options, "the options")
    for key in changes:
        if not key.startswith(_CHANGEABLE_ON_RESUME):
            raise InputError(
                f"{key} cannot change on resume. These can: {', '.join(_CHANGEABLE_ON_RESUME)}*"
            )
    if out is None:
        directory = RunDirectory(Path(run))
        directory.require_run()
        stored = Layer(str(directory.config), read_config(directory.config))
    else:
        directory = RunDirectory(Path(out))
        directory.require_unused()
        changes["checkpoint.url"] = location = os.fspath(run)
        if (found := Checkpoints(location).load()) is None:
            raise InputError(f"{location} holds no checkpoint. With --out, give a checkpoint.url.")
        stored = Layer(location, parse_config(found.run["config"], location))
    if "frames" in changes and stored.settings.get("replay.importance_end_step") is None:
        # β has been annealing toward the old end, and must not jump back.
        frames, repeat = stored.settings.get("frames"), stored.settings.get("env.action_repeat")
        if isinstance(frames, int) and isinstance(repeat, int) and repeat > 0:
            changes["replay.importance_end_step"] = -(-frames // repeat)
    request = Request(stored, Layer(None, changes))
    if not trust:
        require_trust(request, directory.path, IMPORT_KEYS + ADDRESS_KEYS)
    with _driving(directory, watcher):
        plan = _plan(request, address, open_data(request, trust))
        checkpoints = _checkpoints(plan.config, directory)
        if checkpoint := checkpoints.load():
            _check_continues(plan, checkpoint, directory)
        elif directory.last_record().get("weights_sha256"):
            raise InputError(
                f"This run had checkpoints, and {checkpoints.storage.location} has none now. "
                "Put them back, or start a new run with --config."
            )
        else:
            plan = _start_from(open_encoder(request), plan)
        return _launch(plan, directory, checkpoints, address, watcher)


@contextmanager
def _driving(directory: RunDirectory, watcher: Watcher | None) -> Iterator[None]:
    with directory.locked(), driver_log(directory.logs), ExitStack() as cleanup:
        if watcher is None and not logging.root.handlers and logging.lastResort:
            cleanup.enter_context(logging_to(logging.lastResort))  # Warnings still reach stderr.
        yield


def _check_continues(plan: RunPlan, checkpoint: Checkpoint, directory: RunDirectory) -> None:
    then = parse_config(checkpoint.run["config"], checkpoint.folder)
    now = parse_config(dump_config(plan.config), "the settings")
    free = (*_CHANGEABLE_ON_RESUME, "checkpoint.url", "replay.importance_end_step", "aux.name")
    for key, value in then.items():
        if now.get(key) != value and not key.startswith(free):
            raise InputError(
                f"{directory.config} has {key}={now.get(key)}, but the run was trained with "
                f"{value}. Change it back."
            )
    if plan.data is not None:
        if plan.config.updates < (done := checkpoint.run["updates"]):
            raise InputError(
                f"The run already has {done} updates. --updates is the new total, so it must be "
                "more than that."
            )
        return
    done_steps = max(checkpoint.run["steps_stored"], checkpoint.run["evaluations"]["last_mark"])
    if now["frames"] != then["frames"] and plan.pace.total_steps <= done_steps:
        raise InputError(
            f"The run already has {done_steps * plan.config.env.action_repeat} frames. "
            "--frames is the new total, so it must be more than that."
        )


def check_options(task: str, options: dict[str, Any]) -> RunConfig:
    """The settings that `train` would use, without starting anything that lasts."""
    request = Request(Layer(None, flatten(options | {"task": task}, "the options")))
    if request.task.suite != "gym":
        return request.resolve(request.task.is_atari)
    facts = probe_in_child(task, request.env_config(), _PROBE_SECONDS)
    return request.resolve(facts.spec.discrete)


def _default_directory(request: Request) -> Path:
    name = re.sub(r"\W+", "-", f"{request.workflow}-{request.task}".removeprefix("train-"))
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def _start_from(encoder: SavedEncoder | None, plan: RunPlan) -> RunPlan:
    if encoder is None:
        return plan
    encoder.require_input(plan.facts.spec, plan.tasks_text, from_data=plan.data is not None)
    encoder.require_architecture(plan.config.agent)
    return replace(plan, pretrained=encoder.weights)


def _plan(request: Request, address: str | None, data: Mixture | None) -> RunPlan:
    task, env = request.task, request.env_config()
    # A built-in task's settings can all be checked before its simulator is loaded.
    config = None if task.suite == "gym" else request.resolve(discrete=task.is_atari)
    if data is not None:
        if address:
            raise InputError("A run on data uses no Ray, so it cannot take --address. Drop it.")
        config, facts = fit_to_data(request.resolve(data.spec.discrete), data)
    elif request.settings.get("serial") is True:
        if address:
            raise InputError("--serial runs without Ray, so it cannot take --address. Drop one.")
        facts = probe_here(str(task), env)
    else:
        facts = probe_in_child(
            str(task), env, config.recovery.startup_seconds if config else _PROBE_SECONDS
        )
    config = config or request.resolve(facts.spec.discrete)
    if config.learner.device == "cuda" and not address and not machine.gpu_name():
        raise InputError("learner.device=cuda, but torch finds no GPU. Use learner.device=cpu.")
    if (url := config.checkpoint.url) and "://" not in url:  # A resume may start elsewhere.
        checkpoint = config.checkpoint.model_copy(
            update={"url": os.path.abspath(os.path.expanduser(url))}
        )
        config = config.model_copy(update={"checkpoint": checkpoint})
    check_store(config.weights)
    return RunPlan.build(config, facts, machine.memory_bytes(), data)


def _checkpoints(config: RunConfig, directory: RunDirectory) -> Checkpoints:
    return Checkpoints(config.checkpoint.url or directory.checkpoints)


def _launch(
    plan: RunPlan,
    directory: RunDirectory,
    checkpoints: Checkpoints,
    address: str | None,
    watcher: Watcher | None,
) -> Run:
    watcher = watcher or Watcher()
    text = dump_config(plan.config)
    remember_trust(parse_config(text, "the settings"), directory.path)
    try:
        write_atomically(directory.config, text.encode(), durable=True)
    except OSError as error:
        raise RunFailedError(explain(error)) from error
    watcher.on_start(plan, directory)
    directory.report.unlink(missing_ok=True)  # Of a run that is being extended.
    summary = launch(plan, directory, checkpoints, watcher.on_status, watcher.stop, address)
    from paceline.reports.report import write_run_page  # matplotlib is slow to import.

    try:
        write_run_page(directory, summary)
    except (OSError, InputError) as error:
        log.warning("The run finished, but its report could not be written: %s", error)
    watcher.on_end(directory)
    return Run(directory.path, summary)
