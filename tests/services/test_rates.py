"""The rates in a run's status."""

import pytest

from paceline_services.monitoring.stopwatch import limiting_stage
from paceline_services.records.rates import RecentRates, RunCounts


def take_turns(until_seconds):
    """256 frames at once, then 64 updates in 48 s."""
    for tick in range(2 * until_seconds):
        yield RunCounts(tick / 2, 4000 + 256 * (tick // 96), 1 + tick * 64 // 96)


def test_a_slow_learners_rates_do_not_depend_on_when_they_are_read():
    rates = RecentRates(burst_frames=256)
    for measured in [rates.measure(now) for now in take_turns(1000)][-200:]:
        assert measured["frames_per_second"] == pytest.approx(256 / 48, rel=0.12)
        assert measured["updates_per_second"] == pytest.approx(64 / 48, rel=0.01)


def test_a_fast_runs_rates_follow_a_change_within_seconds():
    rates = RecentRates(burst_frames=256)
    for second in range(113):
        frames = 1000 * second + 3000 * max(second - 100, 0)
        measured = rates.measure(RunCounts(second, frames, frames // 4))
    assert measured == {"frames_per_second": 4000, "updates_per_second": 1000}


def test_warmups_frames_are_soon_forgotten():
    rates = RecentRates(burst_frames=256)
    for second in range(61):
        measured = rates.measure(RunCounts(second, 100 * min(second, 40), max(second - 40, 0)))
    assert measured == {"frames_per_second": 0, "updates_per_second": 1}


def test_work_that_is_redone_after_a_restart_counts():
    rates = RecentRates(burst_frames=256)
    for second in range(121):
        updates = 1 + second - 60 * (second > 100)
        measured = rates.measure(RunCounts(second, 4 * updates, updates))
    assert measured == {"frames_per_second": 4, "updates_per_second": 1}


def test_learners_that_work_side_by_side_do_not_add_up_to_the_bottleneck():
    seconds = {"actor_step": 2 * 9.0, "learner_update": 4 * 5.0}
    assert limiting_stage(seconds, actors=2, free_running=False, learners=4) == "actors"
