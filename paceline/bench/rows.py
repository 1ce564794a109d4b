"""Measures two sides in turn, so that a change in the machine's speed falls on both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

Side = Callable[[], float]  # Does one round of the work, and returns its rate.


@dataclass(frozen=True)
class Options:
    rounds: int | None = None  # None: each benchmark's own.
    threads: int | None = None
    device: str = "cpu"
    quick: bool = False  # Tiny sizes, which show that a benchmark runs and nothing more.

    def rounds_or(self, usual: int) -> int:
        return self.rounds or (1 if self.quick else usual)


@dataclass(frozen=True)
class Rates:
    ours: list[float]
    baseline: list[float]

    def row(self, unit: str, **details: Any) -> dict[str, Any]:
        ratios = [ours / baseline for ours, baseline in zip(self.ours, self.baseline, strict=True)]
        return {
            "ours": median(self.ours),
            "baseline": median(self.baseline),
            "unit": unit,
            "ratio": median(self.ours) / median(self.baseline),
            "ours_range": [min(self.ours), max(self.ours)],
            "baseline_range": [min(self.baseline), max(self.baseline)],
            "ratio_range": [min(ratios), max(ratios)],
            "rounds": len(ratios),
            "ours_by_round": self.ours,
            "baseline_by_round": self.baseline,
            **details,
        }


def timed(
    work: Callable[[], object],
    calls: int,
    units_per_call: float = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> Side:
    def side() -> float:
        start = clock()
        for _ in range(calls):
            work()
        return calls * units_per_call / (clock() - start)

    return side


def interleave(ours: Side, baseline: Side, rounds: int, warmup_rounds: int = 1) -> Rates:
    rates = Rates([], [])
    for number in range(-warmup_rounds, rounds):
        order = [(ours, rates.ours), (baseline, rates.baseline)]
        for side, kept in order[:: 1 if number % 2 else -1]:
            rate = side()
            kept += [rate] * (number >= 0)
    return rates
