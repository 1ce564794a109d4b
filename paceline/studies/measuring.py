"""Measures one live run at a series of actor counts."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from paceline_services.monitoring.stopwatch import limiting_stage
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import RunDirectory, Status


@dataclass(frozen=True)
class Sample:
    mode: str
    shards: int
    actors: int
    repeat: int
    frames_per_second: float
    updates_per_second: float
    policy_lag: float
    bottleneck: str
    cores: int
    learner_threads: int
    stage_seconds_per_second: dict[str, float]


class Measurer:
    """Watches a run. At each count it lets the run settle, measures it, and then scales it."""

    def __init__(
        self,
        counts: list[int],
        repeat: int,
        settle_seconds: float,
        seconds: float,
        on_sample: Callable[[Sample], None],
    ) -> None:
        self.counts_left = list(counts)
        self.stop = threading.Event()
        self._repeat = repeat
        self._settle_seconds, self._seconds = settle_seconds, seconds
        self._on_sample = on_sample
        self._steady_since: Status | None = None
        self._first: Status | None = None

    def on_start(self, plan: RunPlan, directory: RunDirectory) -> None:
        self._config, self._directory = plan.config, directory
        self._updates_per_step = plan.pace.updates_per_step

    def on_status(self, status: Status) -> None:
        if status["status"] != "running" or not self.counts_left:
            return
        steady = self._steady_since or status
        is_up = status["actors_running"] == self.counts_left[0] and status["updates"] > 0
        if not is_up or status["restarts"] != steady["restarts"]:
            self._steady_since = self._first = None
            return
        self._steady_since = steady
        if status["wall_seconds"] - steady["wall_seconds"] < self._settle_seconds:
            return
        first = self._first = self._first or status
        has_moved = all(status["totals"][k] > first["totals"][k] for k in ("steps", "updates"))
        if status["wall_seconds"] - first["wall_seconds"] >= self._seconds and has_moved:
            self._on_sample(self._sample(self.counts_left.pop(0), first, status))
            self._steady_since = self._first = None
            if self.counts_left:
                self._directory.request_scale(self.counts_left[0])
            else:
                self.stop.set()

    def _sample(self, actors: int, first: Status, last: Status) -> Sample:
        seconds = last["wall_seconds"] - first["wall_seconds"]
        done = {name: total - first["totals"][name] for name, total in last["totals"].items()}
        stages: Counter[str] = Counter(last["stage_seconds"]) - Counter(first["stage_seconds"])
        bottleneck = limiting_stage(stages, actors, last["pacing"] == "free-running") or ""
        steps, updates = done["steps"], done["updates"]
        # The side that waits works in bursts, of which a window may hold one more or one less.
        if self._updates_per_step and bottleneck == "learner":
            steps = updates / float(self._updates_per_step)
        elif self._updates_per_step and bottleneck == "actors":
            updates = steps * float(self._updates_per_step)
        return Sample(
            mode=last["pacing"],
            shards=self._config.replay.shards,
            actors=actors,
            repeat=self._repeat,
            frames_per_second=steps * self._config.env.action_repeat / seconds,
            updates_per_second=updates / seconds,
            policy_lag=done["lag_updates"] / done["steps"],
            bottleneck=bottleneck,
            cores=last["cores"],
            learner_threads=last["learner_threads"],
            stage_seconds_per_second={name: spent / seconds for name, spent in stages.items()},
        )
