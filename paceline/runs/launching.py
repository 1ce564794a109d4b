"""What new and resumed runs share: from a request to a plan, and from a plan to its end."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from paceline.cells import history
from paceline.runs.checkpoint_place import claim
from paceline.runs.initial_weights import EarlierRun, open_earlier_run
from paceline.runs.run import Run
from paceline.runs.status_card import ProgressBar, is_in_kernel
from paceline.settings.inputs import fit_to_data, open_encoder, require_like_data
from paceline.settings.reading import parse_config
from paceline.settings.resolve import UserSettings
from paceline.settings.trust import remember_trust
from paceline.settings.writing import dump_config
from paceline.trained.experience import experience_of, experience_of_run
from paceline.trained.model_card import write_model_card
from paceline_base.cell_modules import keep_cell_code
from paceline_base.errors import InputError, RunInterrupted
from paceline_base.extras import require_extra
from paceline_base.names import counted
from paceline_learner.config import LearnerConfig
from paceline_replay.datasets.mixture import Mixture
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.distributed.starting.runtime import is_ray_running, memory_for_shards
from paceline_services.distributed.supervising.store_keeper import check_store
from paceline_services.planning.config import RecoveryConfig, RunConfig
from paceline_services.planning.memory import (
    ReplayTooLargeError,
    check_capacity_fits,
    check_workers_fit,
)
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here, probe_in_child
from paceline_services.planning.trial_build import try_building
from paceline_services.records.callbacks import Callback
from paceline_services.records.directory import RunDirectory, Status
from paceline_services.records.encoder_file import SavedEncoder
from paceline_services.records.logs import driver_log, logging_to
from paceline_services.records.user_code import checksums_for_run
from paceline_services.runners.launch import launch
from paceline_services.system import machine
from paceline_services.system.files import write_atomically

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watcher:
    """How the command line, sweeps and studies follow a run. Users have `Callback`."""

    on_start: Callable[[RunPlan, RunDirectory], None] = lambda plan, directory: None
    on_status: Callable[[Status], None] = lambda status: None
    stop: threading.Event = field(default_factory=threading.Event)  # Acts like Ctrl-C.
    # It is called once the report is written, with a line for each serious finding.
    on_end: Callable[[RunDirectory, list[str]], None] = lambda directory, serious: None


@contextmanager
def owning_directory(directory: RunDirectory, watcher: Watcher | None) -> Iterator[None]:
    """Holds the directory's lock, and logs to it."""
    with directory.locked(), driver_log(directory.logs), ExitStack() as cleanup:
        if watcher is None and not logging.root.handlers and logging.lastResort:
            cleanup.enter_context(logging_to(logging.lastResort))  # Warnings still reach stderr.
        yield


@dataclass(frozen=True)
class StartingPoint:
    """The weights that a run has before its first checkpoint, if they are not random."""

    encoder: SavedEncoder | None
    run: EarlierRun | None

    @classmethod
    def open(cls, request: UserSettings, trust: bool) -> "StartingPoint":
        """Opens the encoder and the run to start from, and adds the settings that they imply to the
        request."""
        return cls(open_encoder(request, trust), open_earlier_run(request, trust))

    def applied_to(self, plan: RunPlan) -> RunPlan:
        if encoder := self.encoder:
            encoder.require_input(plan.facts.spec, plan.tasks_text, from_data=plan.data is not None)
            encoder.require_architecture(plan.config.agent)
            plan, experience = replace(plan, pretrained=encoder.weights), experience_of(encoder)
        elif run := self.run:
            plan = run.start(plan)
            experience = run.policy.experience or experience_of_run(run.directory)
        else:
            return plan
        inheriting = plan.inheriting(experience)
        usual, left = (len(p.data.held_out) if p.data else 0 for p in (plan, inheriting))
        if left < usual and plan.config.workflow != "pretrain":
            log.warning(
                "The weights that this run starts from may have learned from all but %d of its "
                "data's episodes, so %s. For %d, make those weights again with this run's "
                "data.held_out_share.",
                *(left, "only those are held out" if left else "it has no held-out loss", usual),
            )
        return inheriting


def saving_to(config: RunConfig, url: str | None) -> RunConfig:
    if url and "://" not in url:  # A resume may start elsewhere.
        url = os.path.abspath(os.path.expanduser(url))
    checkpoint = config.checkpoint.model_copy(update={"url": url})
    return config.model_copy(update={"checkpoint": checkpoint})


def require_gpus(config: LearnerConfig) -> None:
    """Raises if this machine lacks a GPU that the learners need."""
    count = len(machine.gpu_ids())
    if 0 < count < config.count:
        raise InputError(
            f"{config.count} learners need a GPU each, and torch finds {count}. Use fewer."
        )
    if (config.gpu_index or 0) >= count:
        found, fix = (counted(count, "GPU"), f"cuda:{count - 1}") if count else ("no GPU", "cpu")
        raise InputError(
            f"learner.device={config.device}, but torch finds {found}. Use learner.device={fix}."
        )


def plan_run(
    request: UserSettings, address: str | None, data: Mixture | None, is_resumed: bool = False
) -> RunPlan:
    task = request.task
    request.env_config()  # A mistake in the environment's settings is reported first.
    # A built-in task's settings can all be checked before its simulator is loaded.
    config = None if task.is_gymnasium else request.resolve(discrete=task.is_atari)
    if data is not None and request.workflow != "train":
        config, facts = fit_to_data(request.resolve(data.spec.discrete), data)
        if address and not config.uses_ray:
            raise InputError("One learner on data uses no Ray, so it takes no --address. Drop it.")
    elif request.settings.get("serial") is True:
        if address:
            raise InputError("--serial runs without Ray, so it cannot take --address. Drop one.")
        facts = request.probed(probe_here)
    else:
        recovery = config.recovery if config else request.section("recovery", RecoveryConfig)
        facts = request.probed(partial(probe_in_child, timeout_seconds=recovery.startup_seconds))
    config = config or request.resolve(facts.spec.discrete)
    if data is not None and not config.from_data:
        require_like_data(config, facts.spec, data)
    for tracker in config.log.trackers:
        require_extra(tracker, tracker, f"log.trackers=[{tracker}]")
    if config.learner.on_cuda and not address:
        require_gpus(config.learner)
    config = saving_to(config, config.checkpoint.url)
    if not (config.serial or config.from_data or address or is_ray_running()):
        check_workers_fit(config, machine.memory_bytes())
    if not is_resumed:  # A resumed run cannot change its capacity, and must be able to finish.
        check_capacity_fits(config, facts)
    check_store(config.weights)
    try:
        return RunPlan.build(config, facts, machine.memory_bytes(), data)
    except ReplayTooLargeError:
        if not (config.uses_ray and (address or is_ray_running())):
            raise
    plan = RunPlan.build(config, facts, memory_for_shards(address, config.replay.shards), data)
    return replace(plan, spreads_shards=True)


def checkpoints_of(config: RunConfig, directory: RunDirectory) -> Checkpoints:
    return Checkpoints(config.checkpoint.url or directory.checkpoints)


def draw_curve(config: RunConfig, directory: RunDirectory, summary: Status) -> bytes:
    from paceline.runs.run_plot import plot_run  # matplotlib is slow to import.

    title = f"{config.task}: {config.agent.name}, aux {config.aux.name}, seed {config.seed}"
    return plot_run(summary | {"task": title}, Run(directory.path).evaluations(), {}).png()


def run_plan(
    plan: RunPlan,
    directory: RunDirectory,
    checkpoints: Checkpoints,
    address: str | None,
    watcher: Watcher | None,
    callbacks: Sequence[Callback],
    prepare: Callable[[], None] = lambda: None,
) -> Run:
    """Runs a plan and writes its report. `prepare` makes changes that a refused run must not."""
    is_from_python = watcher is None  # A command says how to continue in its own terms.
    if watcher is None:
        is_shown = is_in_kernel()
        watcher = Watcher(on_status=ProgressBar(directory.path).show) if is_shown else Watcher()
    if history.variables():
        history.refuse_outdated_imports(checksums_for_run(plan.config, plan.facts))
    plan = try_building(plan, is_gpu_here=not address)
    text = dump_config(plan.config)

    def begin() -> None:
        if plan.config.checkpoint.url:
            claim(checkpoints, directory)
        prepare()
        remember_trust(parse_config(text, "the settings"), directory.path)
        keep_cell_code(text, directory.path)
        directory.reopen()  # First, so that no summary stands beside another budget.
        write_atomically(directory.config, text.encode(), durable=True)
        watcher.on_start(plan, directory)

    def on_status(status: Status) -> None:
        if status["status"] != "running" and directory.has_scores():  # However the run has ended.
            write_atomically(directory.curve, draw_curve(plan.config, directory, status))
        watcher.on_status(status)

    try:
        summary = launch(
            plan, directory, checkpoints, begin, on_status, watcher.stop, address, callbacks
        )
    except RunInterrupted as stop:
        if is_from_python and directory.config.exists():
            stop.args = (f"{stop} Continue with: paceline.resume({str(directory.path)!r})",)
        raise
    write_model_card(directory.path, summary)
    from paceline.diagnosis.page import write_diagnosed_page  # matplotlib is slow to import.

    try:
        serious = write_diagnosed_page(directory, summary)
    except (OSError, InputError) as error:
        log.warning("The run finished, but its report could not be written: %s", error)
        serious = []
    for finding in serious if is_from_python else ():
        log.warning("Serious: %s For what to try, call paceline.diagnose on the run.", finding)
    watcher.on_end(directory, serious)
    return Run(directory.path, summary)
