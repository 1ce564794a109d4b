"""Keeps collection and learning at the ratio asked for, by cumulative step allowances.

Every message is a running total, so a late, repeated or lost one does no harm.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from paceline_base.errors import InputError
from paceline_replay.config import ReplayConfig

NO_MARK = -1
_SLACK_CHUNKS = 4
_FAST_SLACK_CHUNKS = 12  # A GPU uses up four in less time than a grant takes to come back as steps.
# A wider actor leads the learner by fewer steps of each environment, so that its data stays fresh.
_MOST_CHUNKS_IN_A_LUMP = 32
_FEWEST_BLOCKS_HELD = 16  # A shard evicts whole blocks, so it stays nearly full.
_FREE_RUNNING_CHUNKS = 4  # In one grant, so that free-running actors do not wait for the next.


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Pace:
    """The schedule of a run, in agent steps."""

    warmup_steps: int
    total_steps: int
    mark_every_steps: int
    mark_at_start: bool
    updates_per_step: Fraction | None  # None: free-running.
    slack_steps: int
    chunk_steps: int
    most_block_steps: int
    envs_per_actor: int  # An actor steps all of its environments at once. A widened one has more.

    @classmethod
    def plan(
        cls,
        config: ReplayConfig,
        *,
        batch_size: int,
        total_steps: int,
        mark_every_steps: int,
        mark_at_start: bool,
        actors: int,
        envs_per_actor: int,
        horizon_steps: int,
        held_steps: int,
        fast_learner: bool = False,
    ) -> "Pace":
        """Derives the schedule, and refuses settings under which the run could not progress.

        Replay must hold `held_steps` of an environment for one of its windows to be whole.
        """
        streams = actors * envs_per_actor
        if config.warmup_steps <= (undrawable := streams * (horizon_steps - 1)):
            raise InputError(
                f"replay.warmup_steps={config.warmup_steps} may end before any window is complete: "
                f"{streams} environments each need {horizon_steps} steps. "
                f"Set it to {undrawable + 1} or more, or use fewer actors."
            )
        per_shard = streams * held_steps + 2 * config.chunk_steps
        if config.capacity < config.shards * per_shard:
            raise InputError(
                f"replay.capacity={config.capacity} cannot hold a whole window from each of "
                f"{streams} environments on each of {config.shards} shards. "
                f"Set it to {config.shards * per_shard} or more."
            )
        ratio = config.samples_per_insert
        rate = None if ratio is None else Fraction(str(ratio)) / batch_size
        # Actors flush before they wait, so the slack need not grow with their number.
        steps_per_update = math.ceil(1 / rate) if rate else 0
        chunks = _FAST_SLACK_CHUNKS if fast_learner else _SLACK_CHUNKS
        lead_steps = min(envs_per_actor, _MOST_CHUNKS_IN_A_LUMP) * config.chunk_steps
        lump_steps = max(lead_steps, envs_per_actor, steps_per_update)
        slack = config.slack_steps or chunks * lump_steps
        if slack < envs_per_actor:
            raise InputError(
                f"replay.slack_steps={slack} is less than one step of an actor's "
                f"{envs_per_actor} environments. Set it to {envs_per_actor} or more."
            )
        return cls(
            warmup_steps=_round_up(config.warmup_steps, envs_per_actor),
            total_steps=_round_up(total_steps, envs_per_actor),
            mark_every_steps=_round_up(mark_every_steps, envs_per_actor),
            mark_at_start=mark_at_start,
            updates_per_step=rate,
            slack_steps=slack,
            chunk_steps=config.chunk_steps,
            most_block_steps=config.capacity // (config.shards * _FEWEST_BLOCKS_HELD),
            envs_per_actor=envs_per_actor,
        )

    @classmethod
    def of_updates(cls, total: int, mark_every: int, mark_at_start: bool) -> "Pace":
        """Returns the pace of learning from data, where each update counts as a step."""
        return cls(0, total, mark_every, mark_at_start, Fraction(1), 0, 0, 0, 0)

    @property
    def total_updates(self) -> int | None:
        """The updates of the whole run, or None if it is free-running."""
        if self.updates_per_step is None:
            return None
        return int(max(self.total_steps - self.warmup_steps, 0) * self.updates_per_step)

    def next_mark(self, last_mark: int) -> int:
        """The step at which weights are next evaluated. No later step is stored until the last
        batch before it is drawn, so those weights have seen exactly that many steps."""
        if last_mark == NO_MARK and self.mark_at_start:
            return 0
        return min(_round_up(max(last_mark, 0) + 1, self.mark_every_steps), self.total_steps)

    def updates_due(self, steps_stored: int, last_mark: int) -> float:
        """How many updates the learner may have made by now."""
        steps = min(steps_stored, self.next_mark(last_mark)) - self.warmup_steps
        if self.updates_per_step is None:
            unfinished = max(steps_stored, last_mark) < self.total_steps
            return math.inf if steps >= 0 and unfinished else 0
        return max(0, math.floor(steps * self.updates_per_step))

    def mark_reached(self, steps_stored: int, updates: int, last_mark: int) -> bool:
        if last_mark >= self.total_steps or steps_stored < self.next_mark(last_mark):
            return False
        return self.updates_per_step is None or updates >= self.updates_due(steps_stored, last_mark)

    def step_of_update(self, updates: int, steps_stored: int) -> int:
        """The global step that schedules follow, once `updates` have been made."""
        if self.updates_per_step is None:
            return steps_stored
        return self.warmup_steps + math.ceil(updates / self.updates_per_step)

    def block_steps(self, envs: int) -> int:
        """Returns the steps at which an actor with so many environments cuts a block."""
        return max(min(self.chunk_steps * envs, self.most_block_steps), 1)

    def grant_steps_per_env(self, envs: int) -> int:
        """Returns each environment's steps in one grant, when the actors have so many in all.

        It is chosen so that two grants for each actor fit in the slack.
        """
        if self.updates_per_step is None:
            return _FREE_RUNNING_CHUNKS * self.chunk_steps
        return max(1, min(self.chunk_steps, self.slack_steps // (2 * envs)))


@dataclass(frozen=True)
class Progress:
    """An actor's running totals, in agent steps of its incarnation."""

    incarnation: int
    delivered: int  # Acknowledged by shards.
    allowance: int  # The largest it has seen, which a restarted learner must honour.
    envs: int = 1  # Its environments, and so the steps that it takes at once.


class Pacer:
    """Decides how many steps each actor may take. It runs in the learner."""

    def __init__(self, pace: Pace, last_grants: Mapping[int, int] | None = None) -> None:
        self._pace = pace
        self._actors: dict[int, Progress] = {}
        # Each actor's latest, by its number among all grants. It decides whose turn is next.
        self.last_grants = dict(last_grants or {})
        self._grants = max(self.last_grants.values(), default=0)

    @property
    def allowances(self) -> dict[int, tuple[int, int]]:
        """Returns for each actor the incarnation that is meant, and the steps that it may have
        taken in all."""
        return {
            index: (progress.incarnation, progress.allowance)
            for index, progress in self._actors.items()
        }

    @property
    def steps_outstanding(self) -> int:
        return sum(progress.allowance - progress.delivered for progress in self._actors.values())

    def observe(self, roster: Mapping[int, int], reports: Mapping[int, Progress]) -> None:
        """Take in reports. An incarnation that left the roster forfeits its allowance."""
        self._actors = {i: p for i, p in self._actors.items() if roster.get(i) == p.incarnation}
        for index, report in reports.items():
            if roster.get(index) == report.incarnation:
                known = self._actors.get(index, report)
                self._actors[index] = Progress(
                    report.incarnation,
                    max(known.delivered, report.delivered),
                    max(known.allowance, report.allowance),
                    report.envs,
                )

    def grant(self, steps_stored: int, drawable: int, updates: int, last_mark: int) -> None:
        """Raise allowances. Read `steps_stored` after the reports: then a chunk in flight is
        counted twice for a moment, rather than not at all."""
        if not self._actors:
            return
        pace = self._pace
        per_env, largest_grant = self._grant_sizes()
        limit = barrier = self._barrier(steps_stored, last_mark)
        if pace.updates_per_step is not None:
            limit = min(limit, pace.step_of_update(updates + 1, steps_stored) + pace.slack_steps)
        committed = steps_stored + self.steps_outstanding
        owed_updates = updates < pace.updates_due(steps_stored, last_mark)
        if owed_updates and not drawable and committed == steps_stored:
            # Losses left no whole window: only more steps can free the learner.
            barrier = limit = max(limit, committed + largest_grant)
        # Whoever has least left to do comes first, and then whoever has waited longest.
        queue = [
            ((p.allowance - p.delivered) / p.envs, self.last_grants.get(index, 0), index)
            for index, p in self._actors.items()
        ]
        heapq.heapify(queue)
        while queue and committed < limit:
            outstanding, _, index = queue[0]
            progress = self._actors[index]
            size = per_env * progress.envs
            if outstanding > per_env or (limit - committed < size and limit != barrier):
                return
            steps = _round_up(min(size, limit - committed), pace.envs_per_actor)
            self._actors[index] = replace(progress, allowance=progress.allowance + steps)
            self.last_grants[index] = self._grants = self._grants + 1
            heapq.heapreplace(queue, (outstanding + steps / progress.envs, self._grants, index))
            committed += steps

    def _grant_sizes(self) -> tuple[int, int]:
        """Returns the steps of a grant for each environment, and for the widest actor."""
        widths = [progress.envs for progress in self._actors.values()]
        per_env = self._pace.grant_steps_per_env(sum(widths))
        return per_env, per_env * max(widths)

    def updates_for_grant(self, steps_stored: int, updates: int, last_mark: int) -> float:
        """The update count at which another grant becomes possible, or infinity if more updates
        would not help. Call it after `grant`."""
        pace = self._pace
        if pace.updates_per_step is None or not self._actors:
            return math.inf
        wanted = steps_stored + self.steps_outstanding + self._grant_sizes()[1]
        step = min(wanted, self._barrier(steps_stored, last_mark)) - pace.slack_steps
        needed = math.floor((step - pace.warmup_steps - 1) * pace.updates_per_step)
        return needed if needed > updates else math.inf

    def _barrier(self, steps_stored: int, last_mark: int) -> int:
        barrier, warmup = self._pace.next_mark(last_mark), self._pace.warmup_steps
        return min(barrier, warmup) if steps_stored < warmup else barrier
