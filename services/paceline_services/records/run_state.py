"""Holds the counts and choices from which a run's runner decides what to do next."""

import time
from collections import Counter
from typing import Any

from paceline_replay.shard import ShardStats
from paceline_services.planning.plan import RunPlan
from paceline_services.records.evaluations import Evaluations


class RunState:
    """The runner reads and changes it. The `Recorder` reports it."""

    def __init__(self, plan: RunPlan, evaluations: Evaluations, saved: dict[str, Any]) -> None:
        """`saved` is the run's part of a checkpoint, and is empty for a new run."""
        config = plan.config
        self._action_repeat = config.env.action_repeat
        self._started = time.monotonic() - saved.get("wall_seconds", 0.0)
        self.evaluations = evaluations
        for mark_step, steps_stored, blob in saved.get("late_snapshots", []):
            evaluations.add(mark_step, steps_stored, blob, saved["wall_seconds"])
        self.steps_stored: int = saved.get("steps_stored", 0)
        self.steps_lost: int = saved.get("steps_lost", 0)
        self.steps_by_actor: list[int] = saved.get("steps_by_actor", [])
        self.updates: int = saved.get("updates", 0)
        self.restarts: Counter[str] = Counter(saved.get("restarts", {}))  # By role.
        self.shards: list[ShardStats] = []
        # A resumed run keeps what `auto` chose: its actors, and the device that it scores on.
        is_auto = config.actor.is_auto and config.uses_ray
        self.actor_choice: dict[str, Any] | None = saved.get("actor_choice") if is_auto else None
        self.actor_device = None if plan.data else config.actor_device
        self.eval_device: str = config.evaluation_device
        if self.eval_device == "auto":
            self.eval_device = saved.get("eval_device", "auto")
        self.actor_changes: list[list[int]] = saved.get("actor_changes", [])  # Frame and count.
        first_count = 0 if plan.data else config.actor.first_count
        self.set_actors(self.actor_choice["actors"] if self.actor_choice else first_count)

    @property
    def actors(self) -> int:
        """The number of actors that the run should have now."""
        return self.actor_changes[-1][1]

    def set_actors(self, count: int) -> None:
        self.steps_by_actor += [0] * (count - len(self.steps_by_actor))
        if not self.frames:  # No actor of the count before took a step.
            self.actor_changes.clear()
        if not self.actor_changes or self.actors != count:
            self.actor_changes.append([self.frames, count])

    @property
    def wall_seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def frames(self) -> int:
        return self.steps_stored * self._action_repeat

    def state(self) -> dict[str, Any]:
        """Returns what a checkpoint keeps. The learner and the shards add their own counts."""
        return {
            "evaluations": self.evaluations.state(),
            "wall_seconds": self.wall_seconds,
            "steps_lost": self.steps_lost,
            "steps_by_actor": list(self.steps_by_actor),
            "restarts": dict(self.restarts),
            "actor_changes": list(self.actor_changes),
            "actor_choice": self.actor_choice,
            "eval_device": self.eval_device,
        }
