"""Aggregates over tasks and seeds, after Agarwal et al., 2021.

Scores are a list with each task's (..., seeds) array. Every task weighs the same, however many
seeds it has; with equal numbers these are rliable's definitions.
"""

import math
from collections.abc import Sequence

import numpy as np

Scores = Sequence[np.ndarray]
SHUFFLES = 20_000
_ROUNDING = 1e-9


def _task_means(scores: Scores) -> np.ndarray:
    return np.stack([of_task.mean(-1) for of_task in scores])


def mean(scores: Scores) -> np.ndarray:
    return _task_means(scores).mean(0)


def median(scores: Scores) -> np.ndarray:
    return np.median(_task_means(scores), axis=0)


def optimality_gap(scores: Scores) -> np.ndarray:
    return 1 - mean([of_task.clip(max=1) for of_task in scores])


def iqm(scores: Scores) -> np.ndarray:
    """Returns the mean of all runs but the lowest and the highest quarter, rounded down."""
    values = np.concatenate(scores, axis=-1)
    seeds = np.array([of_task.shape[-1] for of_task in scores])
    order, cut = values.argsort(-1), seeds.sum() // 4 / seeds.sum()
    reached = np.repeat(1 / seeds / len(seeds), seeds)[order].cumsum(-1).clip(cut, 1 - cut)
    weights = np.diff(reached, prepend=cut)
    return (weights * np.take_along_axis(values, order, -1)).sum(-1) / (1 - 2 * cut)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """Returns the share of runs above each threshold, as (..., thresholds)."""
    return mean([of_task[..., None, :] > thresholds[:, None] for of_task in scores])


def improvement(first: Scores, second: Scores) -> np.ndarray:
    """Returns the chance that a run of `first` beats one of `second` on a task. Ties count half."""
    margins = []
    for ours, theirs in zip(first, second, strict=True):
        a, b = ours[..., None], theirs[..., None, :]
        signs = (a > b).view(np.int8) - (a < b)  # In bytes, since a bootstrap has many pairs.
        margins.append(signs.sum((-2, -1), np.int32) / (ours.shape[-1] * theirs.shape[-1]))
    return np.mean(margins, axis=0) / 2 + 0.5


def least_p_value(first: Scores, second: Scores) -> float:
    """Returns the smallest p-value that `rank_test` can give with so many runs."""
    pairs = zip(first, second, strict=True)
    return min(2 / math.prod(math.comb(len(a) + len(b), len(a)) for a, b in pairs), 1.0)


def rank_test(first: Scores, second: Scores, shuffles: int = SHUFFLES) -> tuple[float, float]:
    """Returns the two-sided p-value of `improvement`, and the least that so many runs could give.

    It shuffles each task's runs between the sides. With one task it is Mann and Whitney's test.
    """
    rng, shuffled = np.random.default_rng(0), []
    for ours, theirs in zip(first, second, strict=True):
        pooled = np.concatenate([ours, theirs])
        # Over one side's runs, these add up to its wins less its losses.
        margins = np.sign(pooled[:, None] - pooled).sum(1)
        drawn = rng.permuted(np.tile(margins, (shuffles, 1)), axis=1)[:, : len(ours)]
        shuffled.append(drawn.mean(1) / len(theirs) / 2 + 0.5)
    excess = np.mean(shuffled, axis=0) - improvement(first, second)
    rarer_side = min((excess <= _ROUNDING).sum(), (excess >= -_ROUNDING).sum())
    least = least_p_value(first, second)
    return float(np.clip(2 * (rarer_side + 1) / (shuffles + 1), least, 1)), least


AGGREGATES = {"IQM": iqm, "median": median, "mean": mean, "optimality gap": optimality_gap}
