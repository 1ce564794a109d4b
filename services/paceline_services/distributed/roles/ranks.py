"""What every data-parallel learner does, and the loop of all but the first."""

import queue
import sys
from functools import partial
from typing import Any

from paceline_learner import ranks
from paceline_replay.sampler import Exchange
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.transport.calls import call_each
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.distributed.transport.rendezvous import (
    PeerLostError,
    open_store,
    own_interface,
)
from paceline_services.learning.batch_source import Drawn
from paceline_services.planning.role_plans import LearningPlan
from paceline_services.rehearsal.choice import make_learner_parts
from paceline_services.store.interface import UnavailableError

# Python's 5 ms would let another thread keep the interpreter for several of a GPU's updates.
_SWITCH_SECONDS = 0.001
_IDLE_SECONDS = 0.25


class RankRole(Role[LearningPlan]):
    """A batch source and an updater. A subclass has the `_loop`."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        sys.setswitchinterval(_SWITCH_SECONDS)
        plan, incarnation, rank = self.plan, assignment.incarnation, assignment.index
        if assignment.rendezvous is not None:
            config, store = plan.learner_config, open_store(assignment.rendezvous, incarnation)
            self._among_peers(
                partial(ranks.join, store, rank, config.count, config.on_cuda, own_interface())
            )
        self._updater, self._source = make_learner_parts(
            plan, self._exchange(), incarnation, assignment.threads, self._allow_slow_update
        )
        self._learner = self._updater.learner

    def _allow_slow_update(self) -> None:
        """An agent that goes through its data is at work, and the update after that may compile."""
        self.worker.allow_silence(self.plan.startup_seconds)

    def _exchange(self) -> Exchange:
        plan, stream = self.plan, (self.assignment.incarnation, self.assignment.index)
        if plan.data is None:
            return lambda calls: call_each(self.worker.control.shards, "exchange", calls, "a shard")
        shards = plan.data_shards(*stream)
        return lambda calls: [s.exchange(*call) for s, call in zip(shards, calls, strict=True)]

    def _among_peers(self, work: Any) -> None:
        try:
            work()
        except RuntimeError as error:
            if ranks.is_lost_peer(error):
                raise PeerLostError("it lost touch with another learner") from error
            raise

    def run(self) -> None:
        self._among_peers(self._loop)

    def _loop(self) -> None:
        raise NotImplementedError


class FollowerRole(RankRole):
    """A learner other than the first. It draws when the first one says so, and makes an update for
    each batch."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        self._queue: queue.SimpleQueue[Drawn | Exception] = queue.SimpleQueue()
        self._updates_drawn = 0

    def start(self, saved: bytes | None) -> None:
        if saved is not None:
            self._updater.restore(saved)
        self._updates_drawn = self._learner.updates

    def draw_until(self, updates: int) -> bool:
        """Whether it has the batches of so many updates in all. It is safe to repeat."""
        try:
            if (missing := updates - self._updates_drawn) > 0:
                for drawn in self._source.draw(self._updates_drawn, missing):
                    self._queue.put(drawn)
                    self._updates_drawn += 1
        except UnavailableError:
            pass
        except Exception as error:
            self._queue.put(error)
        return self._updates_drawn >= updates

    def _loop(self) -> None:
        while True:
            self.worker.beat()
            try:
                drawn = self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                continue
            if isinstance(drawn, Exception):
                raise drawn
            # It may wait here for the first learner, which hangs in turn if this one does.
            self.worker.allow_silence(float("inf"))
            self._source.take_write_back(self._updater.update(drawn, steps_stored=0))

    def news(self) -> dict[str, Any]:
        return {
            "gpu_memory_bytes": self._updater.gpu_memory_bytes,
            "gpu_busy": self._updater.gpu_busy,
        }
