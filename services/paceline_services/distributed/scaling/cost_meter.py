"""Measures from the workers' reports what a step costs, and how many the learner can consume."""

import math
import time
from collections import Counter
from weakref import WeakKeyDictionary

from paceline_replay.pacing import Pace
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.distributed.transport.messages import WorkerReport
from paceline_services.monitoring.usage import own_usage
from paceline_services.planning.actor_choice import Costs

# The first measurement is short, since the learner starves until it is made.
_FIRST_WINDOW_SECONDS, _WINDOW_SECONDS = 1.0, 4.0
_FEWEST_STEPS, _FEWEST_UPDATES = 32, 8
_ACTOR_STAGES = ("actor_step", "actor_send", "actor_sync")
# While the learner is in one of these, all others idle, and their polling would pass for a cost.
_HELD_STAGES = ("learner_wait_evaluator", "learner_done", "learner_first_update")
_MOST_HELD_SHARE = 0.2
_SHORTEST_SECONDS = 1e-6


class CostMeter:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._cpu_seconds: WeakKeyDictionary[Worker, float] = WeakKeyDictionary()
        self._window_seconds = _FIRST_WINDOW_SECONDS
        self._device_seconds = 0.0
        # Evaluators work in bursts, so their cost is taken over all of the run.
        self._evaluator_cpu_seconds = 0.0
        self._batches_scored = 0
        self.restart()

    def restart(self) -> None:
        """Begins a new window. Call it while workers start or stop, which is no steady state."""
        self._sums: Counter[str] = Counter()
        self._began_at, self._driver_cpu_seconds = time.monotonic(), own_usage().cpu_seconds

    def add(self, worker: Worker, report: WorkerReport) -> None:
        """Counts what a worker that is ready has done since its report before."""
        before, self._cpu_seconds[worker] = self._cpu_seconds.get(worker), report.usage.cpu_seconds
        if before is None:  # So far it has only imported its modules.
            return
        cpu_seconds = report.usage.cpu_seconds - before
        if worker.role == "evaluator":
            self._evaluator_cpu_seconds += cpu_seconds
            self._batches_scored += len(report.news["scores"])
            return
        totals = {"actor": ("steps", "core_wait_seconds"), "learner": ("updates_made",)}
        gains = {total: worker.gain(total) for total in totals.get(worker.role, ())}
        self._sums.update({**gains, **report.stage_seconds, f"cpu_{worker.role}": cpu_seconds})
        self._device_seconds = report.news.get("device_seconds", self._device_seconds)

    def take_costs(self, batches_per_mark: int) -> Costs | None:
        """Returns the window's costs and begins another, once it holds enough steps and updates."""
        sums, seconds = self._sums, time.monotonic() - self._began_at
        steps, updates = sums["steps"], sums["updates_made"]
        if sum(sums[stage] for stage in _HELD_STAGES) > _MOST_HELD_SHARE * seconds:
            self.restart()
            return None
        if seconds < self._window_seconds or steps < _FEWEST_STEPS or updates < _FEWEST_UPDATES:
            return None
        actor_cpu = max(sums["cpu_actor"] / steps, _SHORTEST_SECONDS)
        busy = sum(sums[stage] for stage in _ACTOR_STAGES) / steps
        # Waiting for a core after a sleep is part of a step. An actor that only computes waits
        # because the cores are full, which is no reason for more actors.
        core_wait = sums["core_wait_seconds"] / steps
        asleep = max(busy - core_wait - actor_cpu, 0)
        step_seconds = min(busy, actor_cpu + asleep)
        marks = max(self._batches_scored / batches_per_mark, 1)
        mark_steps = min(self._pace.mark_every_steps, self._pace.total_steps)
        other_cpu = (sums["cpu_shard"] + sums["cpu_inference"]) / steps
        other_cpu += self._evaluator_cpu_seconds / marks / mark_steps
        fixed_cores = (own_usage().cpu_seconds - self._driver_cpu_seconds) / seconds
        if (updates_per_step := self._pace.updates_per_step) is None:
            demand, fixed_cores = math.inf, fixed_cores + sums["cpu_learner"] / seconds
        else:
            # The host's thread, the thread that draws and the device all work side by side.
            on_host = max(sums["learner_update"], sums["learner_draw"]) / updates
            demand = 1 / (max(on_host, self._device_seconds) * updates_per_step)
            other_cpu += sums["cpu_learner"] / updates * updates_per_step
        self._window_seconds = _WINDOW_SECONDS
        self.restart()
        return Costs(
            step_seconds, actor_cpu, other_cpu, fixed_cores, demand, min(core_wait, asleep)
        )
