"""Measures one live run at a series of actor counts."""

import os
from collections.abc import Callable
from functools import reduce
from statistics import fmean, linear_regression
from typing import Any

import psutil

from paceline.studies.samples import Sample
from paceline.studies.setups import Setup
from paceline.studies.stopping import Stop
from paceline_base.errors import InputError
from paceline_services.monitoring.histograms import quantile
from paceline_services.monitoring.stopwatch import limiting_stage
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import RunDirectory, Status
from paceline_services.system import machine

QUANTILES = {"p50": 0.5, "p99": 0.99}
_SETTLED_DIFFERENCE = 0.1


def _busy_core_seconds() -> list[float]:
    """Returns the time for which any program has used each core that this process may run on."""
    times = psutil.cpu_times(percpu=True)
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    busy = ("user", "nice", "system", "irq", "softirq", "steal")
    return [sum(getattr(t, name, 0) for name in busy) for n, t in enumerate(times) if n in own]


def _rate(window: list[Status], *path: str) -> float:
    """Returns how much the total at this path in a status grows in a second.

    Totals grow in lumps, such as a GPU's queue of updates. A line through all of the window's
    statuses is misled by them far less than the difference of its two ends is.
    """
    totals: list[Any] = [
        reduce(lambda own, key: own.get(key, {}), path, status) or 0 for status in window
    ]
    return max(linear_regression([status["wall_seconds"] for status in window], totals).slope, 0)


def _has_settled(window: list[Status], total: str) -> bool:
    if len(window) < 3:
        return False
    middle = len(window) // 2
    early, late = (_rate(half, "totals", total) for half in (window[: middle + 1], window[middle:]))
    return abs(late - early) <= _SETTLED_DIFFERENCE * (early + late) / 2


def _usage(window: list[Status]) -> dict[str, dict[str, float]]:
    return {
        role: {
            "cpu_cores": _rate(window, "usage", role, "cpu_seconds"),
            "memory_bytes": max(s["usage"].get(role, {}).get("memory_bytes", 0) for s in window),
            "network_bytes_per_second": _rate(window, "usage", role, "network_bytes"),
        }
        for role in window[-1]["usage"]
    }


def _machine_text() -> str:
    hardware = machine.hardware()
    source = f"source {machine.versions()['paceline_source']}"
    return ", ".join(filter(None, (hardware["cpu"], hardware["gpu"], source)))


class Measurer:
    """Watches a run. At each count it lets the run settle, measures it, and then scales it."""

    def __init__(
        self,
        setup: Setup,
        counts: list[int],
        repeat: int,
        settle_seconds: float,
        seconds: float,
        on_sample: Callable[[Sample], None],
    ) -> None:
        self.counts_left = list(counts)
        self.stop = Stop()
        self._setup, self._repeat = setup, repeat
        self._settle_seconds, self._seconds = settle_seconds, seconds
        self._on_sample = on_sample
        self._machine = _machine_text()
        self._request: str | None = None  # The id of the request for the next count, once made.
        self._steady_since: Status | None = None
        self._window: list[Status] = []
        self._busy_before: list[float] = []

    def on_start(self, plan: RunPlan, directory: RunDirectory) -> None:
        self._config, self._directory = plan.config, directory
        ratio = plan.pace.updates_per_step
        self._updates_per_step = None if ratio is None else float(ratio)

    def on_status(self, status: Status) -> None:
        if status["status"] != "running" or not self.counts_left:
            return
        steady = self._steady_since or status
        if not self._is_at_count(status) or status["restarts"] != steady["restarts"]:
            self._steady_since, self._window = None, []
            return
        self._steady_since = steady
        if status["wall_seconds"] - steady["wall_seconds"] < self._settle_seconds:
            return
        if not self._window:
            self._busy_before = _busy_core_seconds()
        self._window.append(status)
        first = self._window[0]
        has_moved = all(status["totals"][k] > first["totals"][k] for k in ("steps", "updates"))
        if status["wall_seconds"] - first["wall_seconds"] >= self._seconds and has_moved:
            self._on_sample(self._sample(self.counts_left[0]))
            del self.counts_left[0]
            self._steady_since, self._window, self._request = None, [], None
            if not self.counts_left:
                self.stop.finish()

    def _is_at_count(self, status: Status) -> bool:
        """Asks the run for the next count, and returns whether that many actors are at work."""
        count, reply = self.counts_left[0], status.get("scale_reply", {})
        if status["actors"] != count and self._request is None:
            self._request = self._directory.request_scale(count)
        if reply.get("error") and reply["id"] == self._request:
            raise InputError(f"The run cannot take {count} actors: {reply['error']}")
        listed = sum(worker["role"] == "actor" for worker in status["workers"])
        is_up = status["actors"] == status["actors_running"] == listed == count
        return is_up and status["updates"] > 0

    def _bottleneck(
        self, stages: dict[str, float], actors: int, steps: float, updates: float
    ) -> str:
        # While one side works off the other's lead, both are busy all the time. So the learner's
        # time is taken as that which it would need to keep up with these steps.
        due_share = steps * self._updates_per_step / updates if self._updates_per_step else 1
        busy = {n: s * (due_share if n.startswith("learner") else 1) for n, s in stages.items()}
        is_free, learners = self._updates_per_step is None, self._config.learner.count
        return limiting_stage(busy, actors, is_free, learners) or "actors"

    def _sample(self, actors: int) -> Sample:
        window, config, ratio = self._window, self._config, self._updates_per_step
        first, last = window[0], window[-1]
        seconds = last["wall_seconds"] - first["wall_seconds"]
        stages = {name: _rate(window, "stage_seconds", name) for name in last["stage_seconds"]}
        steps, updates = steps_taken, updates_made = [
            _rate(window, "totals", total) for total in ("steps", "updates")
        ]
        bottleneck = self._bottleneck(stages, actors, steps, updates)
        # The side that waits works in bursts, of which a window may hold one more or one less.
        if ratio and bottleneck == "learner":
            steps = updates / ratio
        elif ratio and bottleneck == "actors":
            updates = steps * ratio
        usage, learner = _usage(window), config.learner
        busy_cores = (sum(_busy_core_seconds()) - sum(self._busy_before)) / seconds
        loads = [status["gpu_busy"] for status in window if status["gpu_busy"] is not None]
        gpu_busy = fmean(loads) if loads else None
        slept = (learner.simulated_update_seconds or 0) / learner.count
        return Sample(
            mode=self._setup.mode,
            shards=self._setup.shards,
            actors=actors,
            repeat=self._repeat,
            frames_per_second=steps * config.env.action_repeat,
            updates_per_second=updates,
            policy_lag=_rate(window, "totals", "lag_updates") / steps_taken,
            bottleneck=bottleneck,
            cores=last["cores"],
            learner_threads=last["learner_threads"],
            stage_seconds_per_second=stages,
            varied=self._setup.varied,
            learners=learner.count,
            settled=_has_settled(window, "updates" if bottleneck == "learner" else "steps"),
            steps_taken_per_second=steps_taken,
            updates_made_per_second=updates_made,
            usage=usage,
            gpu_busy=gpu_busy,
            quantiles={
                f"{name}_{suffix}": quantile(histogram, share, since=first["histograms"][name])
                for name, histogram in last["histograms"].items()
                for suffix, share in QUANTILES.items()
            },
            machine_busy=min(busy_cores / len(self._busy_before), 1.0),
            other_cores=max(busy_cores - sum(own["cpu_cores"] for own in usage.values()), 0.0),
            device="simulated" if slept else "cuda" if learner.on_cuda else "cpu",
            device_update_seconds=slept or (gpu_busy or 0) / updates_made,
            frames_per_step=config.env.action_repeat,
            updates_per_step=ratio,
            batch_size=learner.batch_size,
            machine=self._machine,
        )
