"""The learner's threads that follow the actors' progress and grant their allowances."""

import math
import threading
import time
from collections.abc import Callable

from paceline_replay.pacing import NO_MARK, Pace, Pacer
from paceline_replay.shard import ShardStats
from paceline_services.distributed.roles.base import WorkerState
from paceline_services.distributed.roles.current_store import CurrentStore
from paceline_services.distributed.transport.calls import call_each
from paceline_services.distributed.transport.messages import Assignment, Control
from paceline_services.pacing.channel import Allowances, PacingChannel
from paceline_services.store.interface import UnavailableError

_REFRESH_SECONDS = 1.0  # All is read and sent again, in case the store or a shard was replaced.
_RETRY_SECONDS = 0.1
# With hundreds of actors, rounds would never pause, and would keep the interpreter from updates.
_CHEAP_ROUND_SECONDS, _MOST_BUSY_SHARE = 0.002, 0.25


class AllowanceGranter:
    """Grants steps whenever an actor has delivered, updates have made room or a mark is passed."""

    def __init__(self, assignment: Assignment, worker: WorkerState, on_steps: Callable[[], None]):
        self._worker = worker
        self._run_token = assignment.run_token
        self._on_steps = on_steps
        self._channel = PacingChannel(CurrentStore(worker), assignment.run_token)
        self._pacer = Pacer(assignment.plan.pace)
        self.wake = threading.Event()
        self.last_mark = NO_MARK  # Collection may go on to the next.
        self.steps_stored = 0
        self.blocked_by: str | None = "the first answer of the shards"
        self._updates = 0
        self._updates_for_grant = math.inf
        self._published: Allowances | None = None
        self._seen: tuple[dict[int, int], Control] | None = None
        self._stats: list[ShardStats] = []
        self._refreshed_at = 0.0

    def count_updates(self, updates: int) -> None:
        self._updates = updates
        if updates >= self._updates_for_grant:
            self._updates_for_grant = math.inf
            self.wake.set()

    def listen(self) -> None:
        channel = PacingChannel(CurrentStore(self._worker), self._run_token)
        while True:
            try:
                was_notified = channel.wait_for_progress()
            except UnavailableError:
                was_notified = False
            self.wake.set()
            if not was_notified:
                time.sleep(_RETRY_SECONDS)

    def run(self) -> None:
        while True:
            self.wake.clear()
            started = time.thread_time()
            try:
                self._round()
                self.blocked_by = None
            except UnavailableError as error:
                self.blocked_by, self._seen = str(error), None
            if (spent := time.thread_time() - started) > _CHEAP_ROUND_SECONDS:
                time.sleep(spent * (1 / _MOST_BUSY_SHARE - 1))
            self.wake.wait(_RETRY_SECONDS if self.blocked_by else _REFRESH_SECONDS)

    def _round(self) -> None:
        control, now = self._worker.control, time.monotonic()
        if refresh := now - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = now
        reports = self._channel.read_progress()
        seen = ({actor: of_actor.delivered for actor, of_actor in reports.items()}, control)
        if refresh or seen != self._seen:
            shards = control.shards
            self._stats = call_each(shards, "stats", [()] * len(shards), "a shard", self._blocked)
            self._seen = seen
        stored = sum(stats.steps_stored for stats in self._stats)
        if stored != self.steps_stored:
            self.steps_stored = stored
            self._on_steps()
        updates, before = self._updates, self._published
        self._pacer.observe(control.roster, reports)
        if not control.paused:
            drawable = sum(stats.drawable for stats in self._stats)
            self._pacer.grant(stored, drawable, updates, self.last_mark)
            self._updates_for_grant = self._pacer.updates_for_grant(stored, updates, self.last_mark)
        current = Allowances(stored, updates, self._pacer.allowances)
        known = before.by_actor if before else {}
        raised = [
            actor for actor, of_actor in current.by_actor.items() if of_actor != known.get(actor)
        ]
        if refresh or raised:
            sent = current.by_actor if refresh else {a: current.by_actor[a] for a in raised}
            self._channel.publish_allowances(Allowances(stored, updates, sent), raised)
            self._published = current

    def _blocked(self, whom: str) -> None:
        self.blocked_by = whom


class StoredData:
    """Takes the granter's place in a run on datasets, where every step is there already."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.wake = threading.Event()
        self.last_mark = NO_MARK
        self.blocked_by: str | None = None

    @property
    def steps_stored(self) -> int:
        return self._pace.next_mark(self.last_mark)

    def count_updates(self, updates: int) -> None:
        """Does nothing, since no actor waits for updates."""
