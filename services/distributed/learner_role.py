"""The learner's loop, with a thread that prefetches batches and one that broadcasts."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from services.distributed.broadcaster import Broadcaster
from services.distributed.calls import call_each
from services.distributed.messages import Assignment
from services.distributed.role import Role, Vitals
from services.trainer import Drawn, Trainer
from services.weights.store import UnavailableError

_METRICS_SECONDS = 1.0
_RETRY_SECONDS = 0.05
_MAX_UNSENT_METRICS = 600


class LearnerRole(Role):
    def __init__(self, assignment: Assignment, vitals: Vitals) -> None:
        super().__init__(assignment, vitals)
        self._trainer = Trainer(
            self.plan, self._exchange, assignment.incarnation, assignment.threads
        )
        self._learner = self._trainer.learner
        self._more_due = threading.Event()
        self._broadcaster = Broadcaster(assignment, vitals, self._more_due)
        self._batches: queue.Queue[Drawn] = queue.Queue(self.plan.config.learner.prefetch_batches)
        self._refill_at = self._batches.maxsize // 2  # So that a round trip brings several.
        self._errands: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue(1)
        self._metrics: deque[dict[str, float]] = deque(maxlen=_MAX_UNSENT_METRICS)
        self._snapshots: deque[tuple[int, int, bytes]] = deque()  # One for each mark released.
        self._offered_after: int | None = None
        self._metrics_at = 0.0
        self._updates_made = 0
        self._started = False
        self._failure: BaseException | None = None

    def start(self, saved: bytes | None) -> None:
        def begin() -> None:
            if saved is not None:
                self._trainer.restore(saved)
            self._share_weights()
            self._broadcaster.updates = self._learner.updates
            self._in_background(self._prefetch)
            self._in_background(self._broadcaster.run)
            self._started = True

        self._between_updates(begin)

    def save(self) -> dict[str, Any]:
        return self._between_updates(self._trainer.save)

    def _between_updates(self, errand: Callable[[], Any]) -> Any:
        result: Future[Any] = Future()
        self._errands.put((errand, result))
        self.vitals.wake.set()
        return result.result()

    def _in_background(self, loop: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                loop()
            except BaseException as error:
                self._failure = error

        threading.Thread(target=guarded, daemon=True).start()

    def run(self) -> None:
        while self._failure is None:
            if not self._errands.empty():
                errand, result = self._errands.get()
                with self.vitals.watch("learner_checkpoint"):
                    result.set_result(errand())
            elif self._started and not self.vitals.control.paused:
                self._turn()
            else:
                self.vitals.nap("the supervisor")
        raise self._failure

    def _turn(self) -> None:
        pace, vitals, control = self.plan.pace, self.vitals, self.vitals.control
        stored, updates = self._broadcaster.steps_stored, self._learner.updates
        at_mark = pace.mark_reached(stored, updates, control.last_mark)
        if at_mark and self._offered_after != control.last_mark:
            self._take_metrics()
            mark = pace.next_mark(control.last_mark)
            self._snapshots.append((mark, stored, self._trainer.weights_blob()))
            self._offered_after = control.last_mark
        elif updates < pace.updates_due(stored, control.last_mark) and not control.evaluator_behind:
            self._update(stored)
        elif control.evaluator_behind or control.last_mark >= pace.total_steps:
            with vitals.watch(
                "learner_wait_evaluator" if control.evaluator_behind else "learner_done"
            ):
                vitals.nap("the evaluator")
        elif at_mark:
            with vitals.watch("learner_wait_mark"):
                vitals.nap("the supervisor")
        else:
            with vitals.watch("learner_wait_steps"):
                vitals.nap(self._broadcaster.blocked_by or "steps from the actors")

    def _update(self, steps_stored: int) -> None:
        vitals, broadcaster = self.vitals, self._broadcaster
        try:
            with vitals.watch("learner_wait_batch"):
                drawn = self._batches.get(timeout=_RETRY_SECONDS)
        except queue.Empty:
            self._more_due.set()
            vitals.waits_for("a batch from the shards")
            return
        if self._batches.qsize() <= self._refill_at:
            self._more_due.set()
        if self._learner.update_path is None:  # It may have to compile.
            vitals.excuse(self.plan.config.recovery.startup_seconds)
        with vitals.watch("learner_update"):
            self._trainer.update(drawn, steps_stored)
        vitals.beat()
        self._updates_made += 1
        updates = self._learner.updates
        if updates % self.plan.config.weights.publish_every_updates == 0:
            self._share_weights()
        broadcaster.updates = updates
        if rate := self.plan.pace.updates_per_step:
            steps = self.plan.pace.slack_steps // 4  # Of room, made since the last wake.
            if updates % max(1, int(steps * rate)) == 0:
                broadcaster.wake.set()
        if time.monotonic() - self._metrics_at > _METRICS_SECONDS:
            self._take_metrics()

    def _share_weights(self) -> None:
        with self.vitals.watch("learner_snapshot"):
            self._broadcaster.weights = (self._trainer.version, self._learner.acting_weights())
        self._broadcaster.wake.set()

    def _take_metrics(self) -> None:
        self._metrics.append(self._learner.take_metrics())
        self._metrics_at = time.monotonic()

    def _prefetch(self) -> None:
        """Draws no batch before its update is due, so none misses steps that it should see."""
        drawn_for = self._learner.updates
        while True:
            self._more_due.clear()
            stored, last_mark = self._broadcaster.steps_stored, self.vitals.control.last_mark
            due = self.plan.pace.updates_due(stored, last_mark) - drawn_for
            queued = self._batches.qsize()
            if due <= 0 or queued > self._refill_at:
                self._more_due.wait(1.0)
                continue
            try:
                with self.vitals.watch("learner_draw"):
                    count = int(min(due, self._batches.maxsize - queued))
                    drawn = self._trainer.draw(drawn_for, count)
            except UnavailableError:
                drawn = []
            if not drawn:
                time.sleep(_RETRY_SECONDS)
            drawn_for += len(drawn)
            while drawn:
                self._batches.put(drawn.pop(0))

    def _exchange(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        return call_each(self.vitals.control.shards, "exchange", calls, "a shard")

    def news(self) -> dict[str, Any]:
        return {
            "snapshot": self._snapshots.popleft() if self._snapshots else None,
            "updates": self._learner.updates if self._started else None,
            "update_path": self._learner.update_path,
            "updates_made": self._updates_made,
            "gpu_memory_bytes": self._trainer.gpu_memory_bytes,
            "metrics": [self._metrics.popleft() for _ in range(len(self._metrics))],
        }
