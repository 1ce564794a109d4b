"""The learner's thread that grants allowances and publishes weights, so updates never wait."""

import threading
import time

import numpy as np

from replay.pacing import Pacer, Progress
from replay.shard import ShardStats
from services.distributed.calls import CurrentStore, call_each
from services.distributed.messages import Assignment, Control
from services.distributed.role import Vitals
from services.weights.blob import Version, encode_weights
from services.weights.channel import Channel, Orders
from services.weights.store import UnavailableError

_REFRESH_SECONDS = 1.0
_HURRIED_SECONDS = 0.01
_RELAXED_SECONDS = 0.1
_HURRY_FOR_SECONDS = 0.5


class Broadcaster:
    def __init__(self, assignment: Assignment, vitals: Vitals, on_steps: threading.Event) -> None:
        self._vitals = vitals
        self._pace = assignment.plan.pace
        self._on_steps = on_steps
        self._channel = Channel(CurrentStore(vitals), assignment.run_token)
        self._pacer = Pacer(self._pace)
        self.wake = threading.Event()
        self.updates = 0
        self.weights: tuple[Version, dict[str, np.ndarray]] | None = None  # Only the latest.
        self.steps_stored = 0
        self.blocked_by: str | None = "the first answer of the shards"
        self._published: Version | None = None
        self._orders: Orders | None = None
        self._seen: tuple[dict[int, Progress], Control] | None = None
        self._stats: list[ShardStats] = []
        self._refreshed_at = self._changed_at = 0.0

    def run(self) -> None:
        while True:
            try:
                self._round()
                self.blocked_by = None
            except UnavailableError as error:
                self.blocked_by, self._seen = str(error), None
            due = self._pace.updates_due(self.steps_stored, self._vitals.control.last_mark)
            is_fresh = time.monotonic() - self._changed_at < _HURRY_FOR_SECONDS
            in_demand = self._pace.updates_per_step is None or self.updates >= due
            self.wake.wait(_HURRIED_SECONDS if is_fresh and in_demand else _RELAXED_SECONDS)
            self.wake.clear()

    def _round(self) -> None:
        control, now = self._vitals.control, time.monotonic()
        if refresh := now - self._refreshed_at > _REFRESH_SECONDS:
            self._published, self._orders = self._channel.poll()[0], None
            self._refreshed_at = now
        if (weights := self.weights) is not None and weights[0] != self._published:
            with self._vitals.watch("learner_publish"):
                self._channel.publish_weights(weights[0], encode_weights(*weights))
            self._published = weights[0]

        reports = self._channel.read_progress()
        if refresh or (reports, control) != self._seen:
            shards = control.shards
            self._stats = call_each(shards, "stats", [()] * len(shards), "a shard", self._blocked)
            self._seen = (reports, control)
        stored = sum(stats.steps_stored for stats in self._stats)
        if stored != self.steps_stored:
            self.steps_stored, self._changed_at = stored, now
            self._on_steps.set()
            self._vitals.wake.set()
        updates = self.updates
        self._pacer.observe(control.roster, reports)
        if not control.paused:
            drawable = sum(stats.drawable for stats in self._stats)
            self._pacer.grant(stored, drawable, updates, control.last_mark)
        if (orders := Orders(stored, updates, self._pacer.allowances)) != self._orders:
            self._channel.publish_orders(orders)
            self._orders = orders

    def _blocked(self, whom: str) -> None:
        self.blocked_by = whom
