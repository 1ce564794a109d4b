"""The aggregates of Agarwal et al., 2021, against SciPy and against their definitions."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from paceline.reports import intervals, statistics
from paceline.reports.intervals import estimate, estimate_profile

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
def test_rliables_intervals_match_every_stratified_resample_written_out(statistic):
    scores = np.random.default_rng(1).uniform(0, 1.2, (2, 4))
    draws = [list(product(task, repeat=4)) for task in scores]
    exact = statistic(np.array(list(product(*draws))).transpose(1, 0, 2))
    low, high = estimate(statistic, scores).rliable_interval
    assert (exact < low - 1e-9).mean() < 0.032 and (exact <= low + 1e-9).mean() > 0.018
    assert (exact > high + 1e-9).mean() < 0.032 and (exact >= high - 1e-9).mean() > 0.018


def test_tasks_are_never_resampled_and_equal_seeds_give_no_interval():
    found = estimate(statistics.mean, [np.zeros(3), np.ones(3)])
    assert (found.rliable_interval.tolist(), found.interval) == ([0.5, 0.5], None)


def test_one_seed_gives_no_interval():
    found = estimate(statistics.mean, [np.array([1.0]), np.array([2.0, 4.0])])
    assert (found.value, found.interval) == (2, None)


def test_a_means_interval_is_students_and_over_two_tasks_welchs():
    first, second = np.array([3.0, 5.5, 4.0]), np.array([10.0, 30.0, 12.0, 25.0])
    expected = stats.ttest_1samp(first, 0).confidence_interval()
    assert estimate(statistics.mean, [first]).interval == pytest.approx(expected)
    expected = stats.ttest_ind(first, -second, equal_var=False).confidence_interval()
    assert 2 * estimate(statistics.mean, [first, second]).interval == pytest.approx(expected)


def test_trimming_does_not_leave_six_close_scores_an_interval_wider_than_their_range():
    rng = np.random.default_rng(0)
    widths = [
        np.ptp(estimate(statistics.iqm, [*rng.uniform(0.65, 0.9, (2, 3))]).interval) / 2
        for _ in range(200)
    ]
    assert np.percentile(widths, 90) < 0.25 and max(widths) < 0.35


@pytest.mark.parametrize("statistic", statistics.AGGREGATES.values())
def test_an_interval_ends_at_what_the_scores_can_give(statistic):
    scores = [np.array([0.1, 0.99]), np.array([0.2, 1.0])]
    assert estimate(statistic, scores, bounds=(0, 1)).interval.tolist() == [0, 1]
    low, high = estimate(statistic, scores).interval
    assert high > 1 and (low == 0 if statistic is statistics.optimality_gap else low < 0)


def test_a_share_of_one_tasks_runs_has_wilsons_interval():
    found = estimate_profile([np.arange(7.0)], np.array([1.5])).interval[:, 0]
    assert found == pytest.approx(stats.binomtest(5, 7).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("tasks", "seeds"), [(1, 2), (1, 3), (1, 5), (2, 3), (5, 3)])
@pytest.mark.parametrize("statistic", [*statistics.AGGREGATES.values(), statistics.improvement])
def test_intervals_cover_the_truth_as_often_as_they_say(statistic, tasks, seeds, monkeypatch):
    monkeypatch.setattr(intervals, "rliable_interval", lambda *_: None)  # It is slow.
    rng, trials = np.random.default_rng(0), 400
    sides = 2 if statistic is statistics.improvement else 1
    means, spreads = rng.uniform(0.2, 0.7, (sides, tasks, 1)), rng.uniform(0.03, 0.25, (tasks, 1))
    population = means + spreads * stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    truth, covered = statistic(*map(list, population)), 0
    for _ in range(trials):
        drawn = rng.normal(means, spreads, (sides, tasks, seeds))
        low, high = estimate(statistic, *map(list, drawn)).interval
        covered += low <= truth <= high
    # Chance alone moves a level of 95% by one point, over so many trials.
    assert covered / trials > 0.92
    assert covered / trials < 0.99 or statistic is not statistics.mean
