"""A run's counters since its driver started. They never go back, even after a fault."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from paceline_services.monitoring.histograms import Histograms
from paceline_services.monitoring.usage import UsageTotals


@dataclass
class Telemetry:
    earlier: dict[str, Any] = field(default_factory=dict)  # The `state` in a checkpoint.
    steps: int = 0  # Taken by actors, stored yet or not.
    updates: int = 0
    lag_updates: int = 0  # Summed over steps.
    stage_seconds: Counter[str] = field(default_factory=Counter)
    latest: dict[str, float] = field(default_factory=dict)  # The last value of each metric.
    histograms: Histograms = field(default_factory=Histograms)
    usage: UsageTotals = field(default_factory=UsageTotals)

    def totals(self) -> dict[str, int]:
        return {"steps": self.steps, "updates": self.updates, "lag_updates": self.lag_updates}

    def state(self) -> dict[str, Any]:
        """Returns the measurements of the whole run, with those from before it was resumed."""
        gpu_seconds = Counter(self.earlier.get("gpu_seconds", {}))
        gpu_seconds.update(self.usage.gpu_seconds)
        return {
            "histograms": self.histograms.describe(self.earlier.get("histograms")),
            "usage": self.usage.describe(self.earlier.get("usage", {})),
            "gpu_seconds": dict(gpu_seconds),
        }

    def measurements(self, is_running: bool) -> dict[str, Any]:
        """Returns a status's measurements. `gpu_busy` is the latest, or at the end the mean."""
        state = self.state()
        gpu_seconds = state.pop("gpu_seconds")
        mean = gpu_seconds["busy"] / gpu_seconds["watched"] if gpu_seconds else None
        return state | {"gpu_busy": self.usage.gpu_busy if is_running else mean}
