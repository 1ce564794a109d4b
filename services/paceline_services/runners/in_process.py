"""The loop of a run in one process, whether its batches come from actors or from datasets.

Each turn does one thing, chosen from the state alone. A checkpoint between any two turns therefore
resumes into the very same sequence.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch

from paceline_learner.hardware.tuning import tuning_undone
from paceline_services.acting.evaluator import Evaluator
from paceline_services.acting.held_out import HeldOutEvaluator, make_evaluator
from paceline_services.checkpoints.replay_archive import ShardLike
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.learning.batch_source import BatchSource
from paceline_services.learning.updater import Updater
from paceline_services.monitoring.stopwatch import Stopwatch
from paceline_services.monitoring.usage import ProcessKey, own_usage
from paceline_services.planning.plan import RunPlan
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState
from paceline_services.rehearsal.choice import make_learner_parts
from paceline_services.runners.hang_watch import HangWatch
from paceline_services.system import machine
from paceline_services.weights.blob import decode_weights


class _StopRequested(Exception):  # noqa: N818 - not an error
    pass


class InProcessRunner(ABC):
    _shards: Sequence[ShardLike]  # `_build` makes these four.
    _updater: Updater
    _source: BatchSource
    _evaluator: Evaluator | HeldOutEvaluator

    def __init__(
        self,
        plan: RunPlan,
        run: RunState,
        recorder: Recorder,
        checkpoints: Checkpoints,
        stop: threading.Event,
    ) -> None:
        self._plan = plan
        self._run = run
        self._recorder = recorder
        self._checkpoints = checkpoints
        self._stop = stop
        self._watch = Stopwatch()
        self._histograms = recorder.telemetry.histograms
        self._hangs = HangWatch(stop, plan.config.recovery.report_wait_seconds)

    def run(self) -> bool:
        """Whether the run finished, rather than being stopped."""
        with ExitStack() as cleanup:
            cleanup.enter_context(tuning_undone())
            cleanup.enter_context(torch.random.fork_rng(devices=[]))
            cleanup.enter_context(self._hangs.running())
            self._build(cleanup)
            saved_at = time.monotonic()
            while not self._is_finished() and not self._stop.is_set():
                self._turn()
                if self._recorder.report_due:
                    self._report()
                if time.monotonic() - saved_at >= self._plan.config.checkpoint.every_seconds:
                    self._save()
                    saved_at = time.monotonic()
            self._save()
            return self._is_finished()

    @abstractmethod
    def _build(self, cleanup: ExitStack) -> None: ...

    @abstractmethod
    def _is_finished(self) -> bool: ...

    @abstractmethod
    def _turn(self) -> None: ...

    @abstractmethod
    def _count(self) -> None:
        """Brings the counts of the run's state up to date."""

    @abstractmethod
    def _save(self) -> None: ...

    def _build_learner(self, incarnation: int) -> None:
        threads = self._plan.config.learner.threads or machine.core_count()
        self._recorder.setup["learner_threads"] = threads
        self._updater, self._source = make_learner_parts(
            self._plan.for_learning, self._exchange, incarnation, threads
        )

    def _build_evaluator(self, cleanup: ExitStack) -> None:
        self._evaluator = make_evaluator(self._plan.for_evaluation, self._run.eval_device)
        cleanup.callback(self._evaluator.close)
        self._run.eval_device = self._evaluator.player.device.type

    def _exchange(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        return [shard.exchange(*call) for shard, call in zip(self._shards, calls, strict=True)]

    def _update(self) -> int:
        """Returns how many it made: none, if nothing could be drawn."""
        with self._watch("learner_draw"), self._histograms.timing("draw_seconds"):
            due = self._source.draw(self._run.updates)
        for drawn in due:
            with self._watch("learner_update"):
                self._source.take_write_back(self._updater.update(drawn, self._run.steps_stored))
            self._source.hand_over_write_backs()  # At once, so that a save changes nothing.
            self._run.updates += 1
            self._recorder.telemetry.updates += 1
        return len(due)

    def _evaluate(self) -> None:
        evaluations = self._run.evaluations
        snapshot = evaluations.pending[0]

        def keep_in_touch() -> None:
            self._hangs.stepped()
            self._recorder.tick()
            if self._stop.is_set():
                raise _StopRequested

        episodes, video = (
            range(self._plan.config.episodes_per_mark),
            evaluations.wants_video(snapshot),
        )
        weights = decode_weights(snapshot.blob)[1]
        gpus = [self._updater.device] * self._plan.config.learner.on_cuda
        try:
            with (
                self._watch("learner_wait_evaluator"),
                self._hangs.stepping(),
                torch.random.fork_rng(devices=gpus),  # A simulator may seed or draw from them.
            ):
                scores = self._evaluator.score(
                    weights, snapshot.frame, episodes, video, keep_in_touch
                )
        except _StopRequested:
            return  # The snapshot goes into the checkpoint.
        self._recorder.add_scores(scores)

    def _report(self, waits_for_device: bool = False) -> None:
        self._count()
        self._updater.request_metrics()
        for metrics in self._updater.arrived_metrics(waits_for_device):
            self._recorder.add_metrics(metrics)
        self._recorder.add_samples(self._updater.learner.monitor.take_samples())
        self._recorder.setup |= self._updater.describe_first_update()
        self._recorder.set_feed(self._source.feed)
        self._recorder.add_seconds(self._watch.take())
        usage = own_usage(self._updater.gpu_memory_bytes, self._updater.gpu_busy)
        self._recorder.telemetry.usage.update({ProcessKey("driver", 0, "127.0.0.1"): usage})
        self._recorder.tick()

    def _checkpoint(self, shards: Sequence[ShardLike], state: dict[str, Any]) -> None:
        self._report(waits_for_device=True)
        state = self._run.state() | self._recorder.state() | state
        saved = self._checkpoints.save(shards, self._updater.save, state)
        self._recorder.weights_sha256 = saved.run["weights_sha256"]
