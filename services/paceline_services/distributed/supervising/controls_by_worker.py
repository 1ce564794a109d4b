"""Cuts the supervisor's `Control` down to the part that each worker needs.

A worker is sent its part again whenever that changes. If every actor heard of every relay, shard
and leaving actor, starting or stopping a fleet would take messages by the square of its size.
"""

from dataclasses import replace

from paceline_replay.pacing import NO_MARK
from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.distributed.transport.messages import Control


class ControlsByWorker:
    """A worker's `Control` stays the same object for as long as its content is the same."""

    def __init__(self) -> None:
        self._whole = self._common = self._with_roster = Control()
        self._personal: dict[tuple[frozenset[str], frozenset[int]], Control] = {}
        self._shards_have_started = False

    def update(self, control: Control) -> None:
        self._whole = control
        # No step is granted before the last shard is ready, so actors hear of them all at once.
        self._shards_have_started |= all(shard is not None for shard in control.shards)
        common = replace(
            control,
            shards=control.shards if self._shards_have_started else (None,) * len(control.shards),
            followers=(),
            relays=frozenset(),
            roster={},
            leaving=frozenset(),
            last_mark=NO_MARK,
            evaluator_behind=False,
        )
        if common != self._common:
            self._common, self._personal = common, {}
        if (with_roster := replace(common, roster=control.roster)) != self._with_roster:
            self._with_roster = with_roster

    def of(self, worker: Worker) -> Control:
        if worker.role == "learner":
            return self._whole
        if worker.role != "actor":
            return self._with_roster if ROLES[worker.role].sees_roster else self._common
        own = relays, leaving = (
            self._whole.relays & {worker.node},
            self._whole.leaving & {worker.index},
        )
        if own not in self._personal:
            self._personal[own] = replace(self._common, relays=relays, leaving=leaving)
        return self._personal[own]
