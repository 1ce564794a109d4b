"""95% intervals over seeds that hold their level with few seeds, and rliable's beside them.

rliable's percentile bootstrap is far too narrow there: with two seeds it covers half of the time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import special

from paceline.reports import statistics
from paceline.reports.statistics import Scores

RESAMPLES = 5000
_UPPER_QUANTILE = 0.975
_ROUNDING = 1e-12
# Trimmed runs still say which runs are kept. With one degree, an interval is three times as wide.
_LEAST_TRIMMED_FREEDOM = 2
Statistic = Callable[..., np.ndarray]
Bounds = tuple[float, float]  # The lowest and the highest score that a run can have.
UNBOUNDED = (-np.inf, np.inf)
Spread = Literal["interval", "standard-error", "standard-deviation"]


@dataclass(frozen=True)
class Estimate:
    """A statistic and its (2, ...) interval, which is None where the seeds cannot support one."""

    value: np.ndarray
    interval: np.ndarray | None
    _resample: Callable[[], np.ndarray | None] = lambda: None

    @property
    def rliable_interval(self) -> np.ndarray | None:
        """rliable's interval. It takes far longer than the other, so it is found on request."""
        return self._resample()

    @property
    def ends(self) -> np.ndarray:
        """The interval, with NaN where there is none."""
        return np.full((2, *self.value.shape), np.nan) if self.interval is None else self.interval


def estimate(statistic: Statistic, *methods: Scores, bounds: Bounds = UNBOUNDED) -> Estimate:
    """Estimates one of `statistics.AGGREGATES` for a method, or `improvement` for two. The interval
    holds no value that scores within `bounds` could not give."""
    value = statistic(*methods)
    if has_a_lone_seed(*methods):
        return Estimate(value, None)
    interval: np.ndarray | None
    if statistic is statistics.improvement:
        interval = wilson_interval(value, np.min([_seeds(scores) for scores in methods], axis=0))
    else:
        (scores,) = methods
        is_median = statistic is statistics.median
        interval = _median_interval(scores) if is_median else _student_interval(statistic, scores)
        limits = sorted(statistic([np.array([end])]) for end in bounds)
        interval = None if interval is None else interval.clip(*limits)
    return Estimate(value, interval, partial(rliable_interval, statistic, *methods))


def estimate_profile(scores: Scores, thresholds: np.ndarray) -> Estimate:
    """Estimates the share of runs above each threshold."""
    profile = partial(statistics.profile, thresholds=thresholds)
    value = profile(scores)
    if has_a_lone_seed(scores):
        return Estimate(value, None)
    return Estimate(
        value, wilson_interval(value, _seeds(scores)), partial(rliable_interval, profile, scores)
    )


def _seeds(scores: Scores) -> np.ndarray:
    return np.array([len(of_task) for of_task in scores])


def has_a_lone_seed(*methods: Scores) -> bool:
    return any(_seeds(scores).min() < 2 for scores in methods)


def standard_error(statistic: Statistic, scores: Scores) -> tuple[float, float]:
    """Returns a statistic's standard error, from a jackknife within each task, and Welch's degrees
    of freedom. The error is 0 if no seed moves the statistic. Every task needs two seeds."""
    variances = np.array([_jackknife_variance(statistic, scores, n) for n in range(len(scores))])
    if (variance := variances.sum()) <= _ROUNDING**2 * max(1, np.abs(np.hstack(scores)).max()) ** 2:
        return 0.0, 1.0
    seeds = _seeds(scores)
    freedom = variance**2 / (variances**2 / (seeds - 1)).sum()
    if statistic is statistics.iqm:  # As in Yuen's test, runs that are trimmed give no freedom.
        kept = seeds * (1 - 2 * (seeds.sum() // 4) / seeds.sum())
        trimmed = variance**2 / (variances**2 / np.maximum(kept - 1, 1)).sum()
        freedom = min(freedom, max(trimmed, _LEAST_TRIMMED_FREEDOM))
    return float(np.sqrt(variance)), float(freedom)


def _student_interval(statistic: Statistic, scores: Scores) -> np.ndarray | None:
    """Returns Student's interval around a statistic, from its `standard_error`.

    It is None if no seed moves the statistic, since a few equal scores do not show it to be exact.
    """
    return _around(statistic(scores), *standard_error(statistic, scores))


def _around(centre: np.ndarray, error: float, freedom: float) -> np.ndarray | None:
    half_width = special.stdtrit(freedom, _UPPER_QUANTILE) * error
    return centre + half_width * np.array([-1, 1]) if error else None


def error_of_difference(*sides: tuple[float, float]) -> tuple[float, float]:
    """Combines two independent `standard_error`s into that of a difference, as Welch does."""
    errors, freedoms = np.transpose(sides)
    if not (variance := (errors**2).sum()):
        return 0.0, 1.0
    return float(np.sqrt(variance)), float(variance**2 / (errors**4 / freedoms).sum())


def of_differences(bounds: Bounds) -> Bounds:
    """Returns the bounds of the difference between two scores that have these bounds."""
    return bounds[0] - bounds[1], bounds[1] - bounds[0]


def difference_interval(
    statistic: Statistic, ours: Scores, theirs: Scores, bounds: Bounds = UNBOUNDED
) -> np.ndarray | None:
    """Returns Welch's interval for our statistic less theirs, if the seeds support one."""
    if has_a_lone_seed(ours, theirs):
        return None
    errors = (standard_error(statistic, scores) for scores in (ours, theirs))
    interval = _around(statistic(ours) - statistic(theirs), *error_of_difference(*errors))
    return None if interval is None else interval.clip(*of_differences(bounds))


def half_width(scores: np.ndarray, spread: Spread) -> np.ndarray:
    """Returns the spread around the mean of (..., seeds) scores. It is NaN for one seed, and an
    interval's is NaN for equal scores too."""
    if (seeds := scores.shape[-1]) < 2:
        return np.full(scores.shape[:-1], np.nan)
    deviation = scores.std(-1, ddof=1)
    if spread != "interval":
        return deviation / (np.sqrt(seeds) if spread == "standard-error" else 1)
    width = special.stdtrit(seeds - 1, _UPPER_QUANTILE) * deviation / np.sqrt(seeds)
    return np.where(deviation > _ROUNDING * np.abs(scores).max(-1).clip(min=1), width, np.nan)


def band(scores: np.ndarray, spread: Spread = "interval", bounds: Bounds = UNBOUNDED) -> np.ndarray:
    """Returns the (2, ...) ends of the spread around the mean of (..., seeds) scores."""
    width = half_width(scores, spread)
    return (scores.mean(-1) + np.array([-width, width])).clip(*bounds)


def _jackknife_variance(statistic: Statistic, scores: Scores, task: int) -> float:
    """Returns the part of the statistic's variance that comes from one task's seeds."""
    seeds = len(scores[task])
    without_one = np.array([np.delete(scores[task], seed) for seed in range(seeds)])
    tiled = [of_task[None].repeat(seeds, 0) for of_task in scores]
    tiled[task] = without_one
    return float((seeds - 1) * statistic(tiled).var())


def _median_interval(scores: Scores) -> np.ndarray | None:
    """Returns the medians of the low ends and of the high ends of the tasks' own intervals."""
    own = [_student_interval(statistics.mean, [of_task]) for of_task in scores]
    ends = [scores[n][[0, 0]] if pair is None else pair for n, pair in enumerate(own)]
    low, high = interval = np.median(ends, axis=0)
    return interval if low < high else None


def wilson_interval(share: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Returns Wilson's interval for a mean of one share for each task, each from so many seeds.

    No such mean varies more than a share of that many trials does, whatever the scores' law.
    """
    spread = special.ndtri(_UPPER_QUANTILE) ** 2 * (1 / seeds).sum() / len(seeds) ** 2
    half_width = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return (share + spread / 2 + np.array([-half_width, half_width])) / (1 + spread)


def rliable_interval(statistic: Statistic, *methods: Scores) -> np.ndarray:
    """Returns the percentile interval of Agarwal et al., from resampling seeds within each task."""
    rng = np.random.default_rng(0)
    resampled = (
        [rng.choice(of_task, (RESAMPLES, len(of_task))) for of_task in scores] for scores in methods
    )
    return np.percentile(statistic(*resampled), [2.5, 97.5], axis=0)
