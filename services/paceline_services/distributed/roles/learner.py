"""The learner's loop, which only updates. Other threads draw, pace and publish."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from paceline_base import traffic
from paceline_services.distributed.roles.allowance_granter import AllowanceGranter, StoredData
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.roles.prefetcher import Prefetcher, ReachedMark
from paceline_services.distributed.roles.publisher import Publisher
from paceline_services.distributed.roles.ranks import FollowerRole, RankRole
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.learning.batch_source import Drawn
from paceline_services.learning.updater import ActingWeights

_METRICS_SECONDS = 1.0
_MAX_UNSENT_METRICS = 600
_Snapshot = tuple[ReachedMark, ActingWeights]


def learner_role(assignment: Assignment, worker: WorkerState) -> Role:
    return (FollowerRole if assignment.index else LearnerRole)(assignment, worker)


class LearnerRole(RankRole):
    """The only learner, or the first. It alone paces, publishes and saves."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        plan = self.plan
        self._granter: AllowanceGranter | StoredData = (
            StoredData(plan.pace)
            if plan.data
            else AllowanceGranter(assignment, worker, lambda: self._prefetcher.wake.set())
        )
        self._prefetcher: Prefetcher = Prefetcher(plan, worker, self._source, self._granter)
        self._publisher = Publisher(assignment.run_token, worker, self._learner.frozen_names)
        self._calls_between_updates: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = (
            queue.Queue(1)
        )
        self._metrics: deque[dict[str, float]] = deque(maxlen=_MAX_UNSENT_METRICS)
        self._snapshots: list[_Snapshot] = []  # Until the supervisor has them.
        self._unsent_snapshots: deque[_Snapshot] = deque()
        self._behind_metrics: deque[_Snapshot | None] = deque()
        self._metrics_at = 0.0
        self._updates_made = 0
        self._started = False
        self._failure: BaseException | None = None

    def start(self, saved: bytes | None) -> None:
        def begin() -> None:
            if saved is not None:
                self._updater.restore(saved)
            self._share_weights()
            granter, updates = self._granter, self._learner.updates
            granter.last_mark = self.worker.control.last_mark
            granter.count_updates(updates)
            self._in_background(partial(self._prefetcher.run, updates))
            if isinstance(granter, AllowanceGranter):
                for loop in (granter.run, granter.listen, self._publisher.run):
                    self._in_background(loop)
            self._started = True

        self._between_updates(begin)

    def save(self) -> dict[str, Any]:
        """Returns the learner's part of a checkpoint, with the snapshots that the supervisor lacked
        when it began the checkpoint."""
        saved, snapshots = self._between_updates(
            lambda: (self._save(), self._unrecorded_snapshots())
        )
        return saved | {"late_snapshots": [_message(*snapshot) for snapshot in snapshots]}

    def _save(self) -> dict[str, Any]:
        self._collect_metrics(waits=True)
        saved = self._updater.save()
        if not self.plan.has_policy:
            saved["encoder"] = self._learner.encoder_weights()
        return saved

    def on_control(self) -> None:
        for thread in (self._prefetcher, self._granter, self._publisher):
            thread.wake.set()

    def _between_updates(self, call: Callable[[], Any]) -> Any:
        result: Future[Any] = Future()
        self._calls_between_updates.put((call, result))
        self.worker.wake.set()
        return result.result()

    def _in_background(self, loop: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                loop()
            except BaseException as error:
                self._failure = error

        threading.Thread(target=guarded, daemon=True).start()

    def _loop(self) -> None:
        while self._failure is None:
            self._collect_metrics()
            is_called = not self._calls_between_updates.empty()
            if self._started and not (is_called or self.worker.control.paused):
                self._turn()
            elif any(isinstance(item, ReachedMark) for item in self._prefetcher.queue.copy()):
                self._turn()  # Replay has passed that mark, so a checkpoint needs its snapshot.
            elif is_called:
                call, result = self._calls_between_updates.get()
                with self.worker.watch("learner_checkpoint"):
                    result.set_result(call())
            else:
                self.worker.sleep_briefly("the supervisor")
        raise self._failure

    def _turn(self) -> None:
        if not self._prefetcher.queue:
            stage, what = self._reason_to_wait()
            with self.worker.watch(stage):
                self.worker.sleep_briefly(what)
            return
        item = self._prefetcher.queue.popleft()
        if self._prefetcher.has_room:
            self._prefetcher.wake.set()
        if isinstance(item, ReachedMark):
            self._take_snapshot(item)
        else:
            self._update(item)

    def _reason_to_wait(self) -> tuple[str, str]:
        pace, granter = self.plan.pace, self._granter
        stored, last_mark = granter.steps_stored, granter.last_mark
        if self._prefetcher.is_held and self.worker.control.evaluator_behind:
            return "learner_wait_evaluator", "the evaluator"
        if self._prefetcher.is_held:
            return "learner_wait_mark", "the supervisor"
        if last_mark >= pace.total_steps:
            return "learner_done", "the evaluator"
        if self._learner.updates < pace.updates_due(stored, last_mark):
            return "learner_wait_batch", "a batch from the shards"
        return "learner_wait_steps", granter.blocked_by or "steps from the actors"

    def _update(self, drawn: Drawn) -> None:
        worker, prefetcher = self.worker, self._prefetcher
        if is_first := self._learner.update_path is None:  # It may have to compile.
            worker.beat()  # Its wait for a batch is over.
            worker.allow_silence(self.plan.startup_seconds)
        started = time.monotonic()
        with worker.watch("learner_first_update" if is_first else "learner_update"):
            self._source.take_write_back(self._updater.update(drawn, self._granter.steps_stored))
        worker.beat()
        if prefetcher.awaits_update:
            prefetcher.wake.set()
        if not is_first:
            prefetcher.time_update(worker.last_beat - started)
        self._updates_made += 1
        if self._learner.updates % self.plan.weights.publish_every_updates == 0:
            self._share_weights()
        self._granter.count_updates(self._learner.updates)
        if started - self._metrics_at > _METRICS_SECONDS:
            self._request_metrics()

    def _share_weights(self) -> None:
        if self.plan.data is None:
            with self.worker.watch("learner_snapshot"):
                self._publisher.offer(self._updater.acting_weights())

    def _take_snapshot(self, mark: ReachedMark) -> None:
        plan = self.plan
        if plan.data is not None and mark.step == plan.pace.total_steps:  # All draws are made.
            self._learner.measure_features(self._source.draw_states(plan.learner.rank_request))
        snapshot = None
        if plan.has_policy:
            with self.worker.watch("learner_snapshot"):
                snapshot = (mark, self._updater.acting_weights())
            self._snapshots = [*self._unrecorded_snapshots(), snapshot]
        self._request_metrics(snapshot)
        self._collect_metrics(waits=mark.step >= plan.pace.total_steps)

    def _unrecorded_snapshots(self) -> list[_Snapshot]:
        return [
            snapshot
            for snapshot in self._snapshots
            if snapshot[0].step > self.worker.control.last_mark
        ]

    def _request_metrics(self, snapshot: _Snapshot | None = None) -> None:
        """A snapshot goes out behind the metrics, which show whether training had diverged."""
        self._behind_metrics.append(snapshot)
        self._updater.request_metrics().add_done_callback(lambda _: self.worker.wake.set())
        self._metrics_at = time.monotonic()

    def _collect_metrics(self, waits: bool = False) -> None:
        for metrics in self._updater.arrived_metrics(waits):
            self._metrics.append(metrics)
            if snapshot := self._behind_metrics.popleft():
                self._unsent_snapshots.append(snapshot)

    def news(self) -> dict[str, Any]:
        unsent = self._unsent_snapshots
        return {
            "snapshots": [_message(*unsent.popleft()) for _ in range(len(unsent))],
            "updates": self._learner.updates if self._started else None,
            "first_update": self._updater.describe_first_update(),
            "updates_made": self._updates_made,
            "device_seconds": self._updater.device_seconds,
            "gpu_busy": self._updater.gpu_busy,
            "feed": self._source.feed,
            "datasets": self._source.sampler.stats if self.plan.data else None,
            "gpu_memory_bytes": self._updater.gpu_memory_bytes,
            "samples": self._learner.monitor.take_samples(),
            "metrics": [self._metrics.popleft() for _ in range(len(self._metrics))],
        }


def _message(mark: ReachedMark, weights: ActingWeights) -> tuple[int, int, bytes]:
    traffic.sent.add(len(weights.blob))
    return mark.step, mark.steps_stored, weights.blob
