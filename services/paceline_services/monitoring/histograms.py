"""Histograms of a run's latencies and policy lag, and their quantiles."""

import math
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

_TEN_TO_A_DECADE = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
_SECONDS = [float(f"{step}e{power}") for power in range(-5, 3) for step in _TEN_TO_A_DECADE]
_UPDATES = sorted({0, *(int(step * 10**power) for power in range(5) for step in _TEN_TO_A_DECADE)})
# Each bucket's largest value. Checkpoints hold counts by bucket, so a change needs a migration.
BOUNDS: dict[str, Sequence[float]] = {
    "insert_seconds": _SECONDS,
    "draw_seconds": _SECONDS,
    "weight_delivery_seconds": _SECONDS,
    "policy_lag_updates": _UPDATES,
}


@dataclass
class Histogram:
    counts: Counter[int] = field(default_factory=Counter)  # By the bucket's place in `BOUNDS`.
    sum: float = 0.0


class Histograms:
    """Keeps a histogram for each name in `BOUNDS`. Any thread may add a value."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_name: dict[str, Histogram] = defaultdict(Histogram)

    def observe(self, name: str, value: float, count: int = 1) -> None:
        with self._lock:
            histogram = self._by_name[name]
            histogram.counts[bisect_left(BOUNDS[name], value)] += count
            histogram.sum += value * count

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Observes the seconds that a block takes, unless it raises."""
        started = time.perf_counter()
        yield
        self.observe(name, time.perf_counter() - started)

    def take(self) -> dict[str, Histogram]:
        """Returns what was observed since the last call."""
        with self._lock:
            taken, self._by_name = self._by_name, defaultdict(Histogram)
        return dict(taken)

    def merge(self, taken: Mapping[str, Histogram]) -> None:
        with self._lock:
            for name, histogram in taken.items():
                self._by_name[name].counts.update(histogram.counts)
                self._by_name[name].sum += histogram.sum

    def describe(self, earlier: Mapping[str, Any] | None = None) -> dict[str, dict[str, Any]]:
        """Returns the histograms as a status holds them, added to an `earlier` status's.

        A bucket counts the values above the bound before it, up to and including its own bound. The
        last bucket counts those above every bound.
        """
        described = {}
        for name, bounds in BOUNDS.items():
            own = self._by_name[name]
            empty: dict[str, Any] = {"counts": [0] * (len(bounds) + 1), "sum": 0.0}
            before = earlier[name] if earlier else empty
            counts = [count + own.counts[place] for place, count in enumerate(before["counts"])]
            described[name] = {"bounds": bounds, "counts": counts, "sum": before["sum"] + own.sum}
        return described


def quantile(
    histogram: Mapping[str, Any], share: float, since: Mapping[str, Any] | None = None
) -> float | None:
    """Estimates the value that `share` of a histogram's values do not exceed.

    The estimate lies in the same bucket as the true value, and so within 28% of a latency. For a
    value above every bound, it is the last bound.

    Args:
        histogram: An entry of a status's `histograms`.
        share: 0.5 for the median, or 0.99 for the 99th percentile.
        since: The same entry of an earlier status, whose values are then left out.

    Returns:
        The estimate, or None if there are no values. It is whole if the bounds are.
    """
    if not 0 < share <= 1:
        raise ValueError(f"A quantile's share must be above 0 and at most 1, not {share}.")
    bounds, counts = histogram["bounds"], histogram["counts"]
    if since is not None:
        counts = [now - before for now, before in zip(counts, since["counts"], strict=True)]
    running = list(accumulate(counts))
    if not running[-1]:
        return None
    place = bisect_left(running, rank := share * running[-1])
    if place == len(bounds):
        return bounds[-1]
    low, high = bounds[place - 1] if place else 0, bounds[place]
    estimate = high - (high - low) * (running[place] - rank) / counts[place]
    return math.ceil(estimate) if isinstance(high, int) else estimate
