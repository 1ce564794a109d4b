"""The learner's thread that draws batches ahead of their updates, and passes the marks."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from paceline_services.distributed.roles.allowance_granter import AllowanceGranter, StoredData
from paceline_services.distributed.roles.base import WorkerState
from paceline_services.distributed.transport.calls import call_each
from paceline_services.learning.batch_source import BatchSource, Drawn
from paceline_services.planning.gpu_budget import MOST_BATCHES
from paceline_services.planning.role_plans import LearningPlan
from paceline_services.store.interface import UnavailableError

_RETRY_SECONDS = 0.05
_IDLE_SECONDS = 1.0
_AHEAD_SECONDS = 0.25
_FEWEST_AHEAD = 4
_MAX_UNRECORDED_MARKS = 3
_UPDATE_TIME_SMOOTHING = 0.05


@dataclass(frozen=True)
class ReachedMark:
    step: int
    steps_stored: int


class Prefetcher:
    """A mark joins the queue behind its last batch, and collection goes on at once: the batches
    that are drawn already cannot see the new steps."""

    def __init__(
        self,
        plan: LearningPlan,
        worker: WorkerState,
        source: BatchSource,
        granter: AllowanceGranter | StoredData,
    ) -> None:
        self._plan = plan
        self._worker = worker
        self._source = source
        self._granter = granter
        self.queue: deque[Drawn | ReachedMark] = deque()
        self.wake = threading.Event()
        self._most_within_lag = MOST_BATCHES.ahead
        if plan.writes_back and not plan.learner_config.prefetch_batches:
            # Updates in flight count against the priority lag, so they shorten the next draw.
            beside_those = plan.replay.max_priority_lag_updates - MOST_BATCHES.in_flight
            self._most_within_lag = max(beside_those, _FEWEST_AHEAD)
        self._update_seconds = 1.0  # Of late.
        self.awaits_update = False  # Another draw now would exceed the priority lag.
        self.is_held = False  # At a mark, until the evaluators have caught up.
        self._unrecorded: deque[int] = deque()  # The marks passed that the supervisor lacks.

    def time_update(self, seconds: float) -> None:
        """Notes how long an update took. The updater's thread calls it."""
        self._update_seconds += _UPDATE_TIME_SMOOTHING * (seconds - self._update_seconds)

    @property
    def depth(self) -> int:
        """Batches kept ahead. A round trip to the shards is worth sharing among fast updates."""
        if fixed := self._plan.learner_config.prefetch_batches:
            return fixed
        # While frames are streamed, each batch is large.
        wanted = 0 if self._source.is_streaming else int(_AHEAD_SECONDS / self._update_seconds)
        return min(max(wanted, _FEWEST_AHEAD), self._source.limits.ahead)

    @property
    def has_room(self) -> bool:
        """Whether the queue is short enough for the next draw to be a large one."""
        return len(self.queue) <= min(self.depth, self._most_within_lag) // 2

    def run(self, updates: int) -> None:
        """Draws no batch before its update is due, so none misses steps that it should see."""
        pace, granter = self._plan.pace, self._granter
        while True:
            self.wake.clear()
            stored, last_mark = granter.steps_stored, granter.last_mark
            due = pace.updates_due(stored, last_mark) - updates
            at_mark = pace.mark_reached(stored, updates, last_mark)
            self.is_held = at_mark and self._must_hold()
            if self._worker.control.paused or self.is_held:
                self.wake.wait(_IDLE_SECONDS)
            elif at_mark:
                self._pass(ReachedMark(pace.next_mark(last_mark), stored))
            elif due > 0 and self.has_room and (room := self._room_within_lag()) > 0:
                updates += self._draw(updates, int(min(due, room, self.depth - len(self.queue))))
            else:
                self.wake.wait(_IDLE_SECONDS)

    def _room_within_lag(self) -> float:
        self.awaits_update = True  # First, so that an update that ends just now still wakes it.
        room = self._source.room_for_batches
        self.awaits_update = room < 1
        return room

    def _must_hold(self) -> bool:
        control = self._worker.control
        while self._unrecorded and self._unrecorded[0] <= control.last_mark:
            self._unrecorded.popleft()
        return control.evaluator_behind or len(self._unrecorded) >= _MAX_UNRECORDED_MARKS

    def _pass(self, mark: ReachedMark) -> None:
        self._unrecorded.append(mark.step)
        self.queue.append(mark)  # First, so that no save finds replay past a mark that it lacks.
        self._granter.last_mark = mark.step
        self._granter.wake.set()
        self._worker.wake.set()

    def _peers_have(self, updates: int) -> bool:
        """The other learners draw first, so a mark is passed only when all have drawn up to it."""
        if self._plan.learner_config.count == 1:
            return True
        peers = self._worker.control.followers
        return all(call_each(peers, "draw_until", [(updates,)] * len(peers), "another learner"))

    def _draw(self, updates: int, count: int) -> int:
        started = time.perf_counter()
        try:
            with self._worker.watch("learner_draw"):
                drawn = (
                    self._source.draw(updates, count) if self._peers_have(updates + count) else []
                )
        except UnavailableError:
            drawn = []
        if drawn:
            self._worker.histograms.observe("draw_seconds", time.perf_counter() - started)
            self.queue.extend(drawn)
            self._worker.wake.set()
        else:
            time.sleep(_RETRY_SECONDS)
        return len(drawn)
