"""The aggregates of Agarwal et al., 2021, against SciPy and against their definitions."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from paceline.reports import statistics
from paceline.reports.statistics import estimate

# (tasks, seeds), with many ties.
MATRICES = arrays(
    float, st.tuples(st.integers(1, 6), st.integers(1, 7)), elements=st.integers(-3, 12)
).map(lambda whole: whole / 4)


@given(MATRICES)
def test_aggregates_follow_their_definitions(scores):
    assert statistics.iqm(scores) == pytest.approx(stats.trim_mean(scores, 0.25, axis=None))
    assert statistics.mean(scores) == pytest.approx(scores.mean())
    assert statistics.median(scores) == pytest.approx(np.median(scores.mean(1)))
    assert statistics.optimality_gap(scores) == pytest.approx(np.maximum(1 - scores, 0).mean())
    levels = np.array([0, 0.5, 1])
    assert statistics.profile(scores, levels) == pytest.approx(
        [(scores > t).mean() for t in levels]
    )


@given(MATRICES, st.integers(1, 5))
def test_improvement_is_the_mean_of_mann_whitney_statistics(first, seeds):
    second = np.random.default_rng(seeds).integers(-3, 12, (len(first), seeds)) / 4
    wins = [stats.mannwhitneyu(a, b).statistic for a, b in zip(first, second, strict=True)]
    expected = np.mean(wins) / first.shape[1] / seeds
    assert statistics.improvement(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", statistics.AGGREGATES.values())
def test_a_task_with_more_seeds_weighs_no_more(statistic):
    easy, hard = np.array([0.9, 1.4, 0.7, 0.8]), np.array([0.1, 0.3, 0.0, 0.75])
    assert statistic([easy.repeat(3), hard]) == pytest.approx(statistic([easy, hard]))


@pytest.mark.parametrize("statistic", statistics.AGGREGATES.values())
def test_intervals_match_every_stratified_resample_written_out(statistic):
    scores = np.random.default_rng(1).uniform(0, 1.2, (2, 4))
    draws = [list(product(task, repeat=4)) for task in scores]
    exact = statistic(np.array(list(product(*draws))).transpose(1, 0, 2))
    low, high = estimate(statistic, scores).interval
    assert (exact < low - 1e-9).mean() < 0.032 and (exact <= low + 1e-9).mean() > 0.018
    assert (exact > high + 1e-9).mean() < 0.032 and (exact >= high - 1e-9).mean() > 0.018


def test_tasks_are_never_resampled():
    found = estimate(statistics.mean, [np.zeros(3), np.ones(3)])
    assert found.interval.tolist() == [0.5, 0.5]


def test_one_seed_gives_no_interval():
    found = estimate(statistics.mean, [np.array([1.0]), np.array([2.0, 4.0])])
    assert (found.value, found.interval) == (2, None)
