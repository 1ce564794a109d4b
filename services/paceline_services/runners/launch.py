"""Drives a planned run to its end, and records how it ended."""

import errno
import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType

from paceline_actors.render_watch import before_a_stall_ends_the_process
from paceline_base.errors import InputError, RunFailedError, RunInterrupted
from paceline_services.checkpoints.replay_archive import stored_columns
from paceline_services.checkpoints.storage import OutageError
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.distributed.starting.runtime import is_ray_running, ray_for_run
from paceline_services.monitoring.exporter import Exporter
from paceline_services.monitoring.run_links import link_run
from paceline_services.planning.config import RunConfig
from paceline_services.planning.plan import RunPlan
from paceline_services.records.callbacks import Callback, Callbacks
from paceline_services.records.directory import RunDirectory, Status
from paceline_services.records.evaluations import Evaluations
from paceline_services.records.logs import append_log
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState
from paceline_services.records.trackers import Tracker
from paceline_services.system import machine

log = logging.getLogger(__name__)
_STORAGE_PATIENCE_SECONDS = 600.0


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts = 0

    def handle(number: int, _frame: FrameType | None) -> None:
        nonlocal interrupts
        # One key press can arrive twice, through the terminal and through a wrapper.
        interrupts += number == signal.SIGINT
        if interrupts > 2:
            raise KeyboardInterrupt
        stop.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Under nohup, the run goes on.
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full: cannot write {error.filename or 'to the run directory'} "
            f"({error.strerror}). The last good checkpoint is kept. Free some space, then use "
            "`paceline resume`."
        )
    if isinstance(error, OutageError):
        return f"{error}. The last good checkpoint is kept. Once it is back, use `paceline resume`."
    if isinstance(error, RunFailedError | InputError):
        return str(error)
    return f"{error}\n\n{''.join(traceback.format_exception(error))}"


def _warn_of_surprises(plan: RunPlan) -> None:
    for warning in plan.facts.warnings:
        log.warning("%s", warning)
    if plan.pace.total_steps <= plan.pace.warmup_steps:
        log.warning("This run ends within replay.warmup_steps, so it will make no update.")
    if plan.config.learner.simulated_update_seconds:
        log.warning("learner.simulated_update_seconds is set, so this run learns nothing.")
    if plan.config.actor.simulated_forward_seconds:
        log.warning("actor.simulated_forward_seconds is set, so every score is of random play.")


def _warn_of_missing_cores(config: RunConfig) -> None:
    """A run shares the cores that there are, so it goes on. It may have been resumed here."""
    cores, learner = machine.core_count(), config.learner
    asked = {
        "learner.threads": (learner.threads or 0) * learner.count,
        "actor.core_budget": config.actor.core_budget or 0,
    }
    for key, count in asked.items():
        if count > cores:
            log.warning(
                "%s asks for %d cores in all, and this machine has %d. Lower it for a faster run.",
                *(key, count, cores),
            )


def _record_failure(recorder: Recorder, message: str) -> None:
    append_log(recorder.directory.logs, "driver", f"ERROR {message}")
    with suppress(OSError):
        recorder.finish("failed", message)


def launch(
    plan: RunPlan,
    directory: RunDirectory,
    checkpoints: Checkpoints,
    begin: Callable[[], None],
    on_status: Callable[[Status], None],
    stop: threading.Event,
    ray_address: str | None,
    user_callbacks: Sequence[Callback] = (),
) -> Status:
    """Carry on from `checkpoints.current`, if any. The caller holds the lock and keeps the log.

    `begin` makes the first change to any file, and is called once nothing can refuse the run.
    """
    for shard in checkpoints.current.shards if checkpoints.current else ():
        plan.schema.require_served_by(stored_columns(shard), "the run's replay")
    with stop_on_signals(stop), ExitStack() as cleanup:
        exporter = Exporter(plan.config.metrics)
        cleanup.callback(exporter.close)
        if ray_address:  # Joined now, since the address may be wrong.
            cleanup.enter_context(ray_for_run(ray_address))
        recorder, logging_config = None, plan.config.log
        trackers = [Tracker(name, logging_config) for name in set(logging_config.trackers)]
        callbacks = Callbacks([*user_callbacks, *trackers], stop)
        try:
            begin()
            link_run(directory.path)
            _warn_of_surprises(plan)
            if not is_ray_running():
                _warn_of_missing_cores(plan.config)
            checkpoints.storage.patience_seconds = _STORAGE_PATIENCE_SECONDS
            saved = checkpoints.current.run if checkpoints.current else {}
            on_scores = partial(callbacks.call, "on_evaluation")
            evaluations = Evaluations(plan, directory, saved.get("evaluations"), on_scores)
            run = RunState(plan, evaluations, saved)
            recorder = Recorder(plan, run, directory, saved, on_status, exporter, callbacks)
            callbacks.call("on_start", directory.path, plan.config.used_settings())
            recorder.tick()
            cleanup.enter_context(
                before_a_stall_ends_the_process(partial(_record_failure, recorder))
            )
            if plan.data is not None and not plan.config.uses_ray:
                from paceline_services.runners.from_data import DataRunner

                finished = DataRunner(plan, run, recorder, checkpoints, stop).run()
            elif plan.config.serial:
                from paceline_services.runners.serial import SerialRunner

                finished = SerialRunner(plan, run, recorder, checkpoints, stop).run()
            else:
                # It must be the first to import Ray.
                with ray_for_run(ray_address, directory.logs) as cluster:
                    from paceline_services.distributed.supervisor import Supervisor

                    finished = Supervisor(plan, run, recorder, checkpoints, stop, cluster).run()
            summary = recorder.finish(
                "finished" if finished else "stopped" if callbacks.have_stopped else "interrupted"
            )
        except KeyboardInterrupt:
            if recorder is not None:
                recorder.finish("interrupted")
            raise RunInterrupted("Stopped without saving; the last checkpoint stands.") from None
        except (Exception, SystemExit) as error:  # A user's code may call `sys.exit`.
            message = explain(error)
            if recorder is not None:
                _record_failure(recorder, message)
            if isinstance(error, InputError):
                raise
            raise RunFailedError(message) from error
    if callbacks.error is not None:
        raise callbacks.error
    if not (finished or callbacks.have_stopped):
        raise RunInterrupted("Stopped.")
    return summary
