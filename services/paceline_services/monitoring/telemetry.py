"""Counters for Prometheus, since the driver started. They never go back, even after a fault."""

from collections import Counter
from dataclasses import dataclass, field

import psutil


@dataclass(frozen=True)
class ProcessUsage:
    cpu_seconds: float
    memory_bytes: int
    gpu_memory_bytes: int | None = None  # Only a learner has it.


def own_usage(gpu_memory_bytes: int | None = None) -> ProcessUsage:
    process = psutil.Process()
    times = process.cpu_times()
    return ProcessUsage(times.user + times.system, process.memory_info().rss, gpu_memory_bytes)


@dataclass
class Telemetry:
    steps: int = 0  # Taken by actors, stored yet or not.
    updates: int = 0
    lag_updates: int = 0  # Summed over steps.
    stage_seconds: Counter[str] = field(default_factory=Counter)
    latest: dict[str, float] = field(default_factory=dict)  # The last value of each metric.
    processes: dict[tuple[str, int, str], ProcessUsage] = field(default_factory=dict)

    def totals(self) -> dict[str, int]:
        return {"steps": self.steps, "updates": self.updates, "lag_updates": self.lag_updates}
