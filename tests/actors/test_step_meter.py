import numpy as np
import pytest

from paceline_actors.envs.batch import Steps
from paceline_actors.step_meter import StepMeter

DISCOUNT = 0.9
REWARDS = [0.0, 2.0, -3.0, 0.0, 1.0]


def play(meter, rewards, end, slot=0, frames=None, envs=1):
    """Steps one environment of the meter's batch, while the others take no step."""
    own, none = np.arange(envs) == slot, np.zeros(envs, bool)
    for step, reward in enumerate(rewards):
        ends = {
            kind: own & (step == len(rewards) - 1 and end == kind)
            for kind in ("terminal", "time", "life")
        }
        pixels = np.full((envs, 1), frames[step] if frames else step, np.uint8)
        rest = (none, own, own, np.zeros(envs), np.empty(0, int), pixels[:0])
        meter.add(Steps(pixels, own * 0.0, own * reward, *ends.values(), *rest))


def returns_of(rewards):
    return [sum(r * DISCOUNT**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]


def test_the_discounted_return_is_the_mean_over_steps_of_what_followed_each():
    meter = StepMeter(2, DISCOUNT)
    play(meter, REWARDS, "life", envs=2)
    play(meter, [7.0], None, slot=1, envs=2)  # Its episode goes on, so it has no return yet.
    play(meter, [1.0, 1.0], "terminal", envs=2)
    totals = meter.take()
    expected = np.mean(returns_of(REWARDS) + returns_of([1, 1]))
    assert totals.means()["discounted_return"] == pytest.approx(expected)
    assert totals.means()["episode_steps"] == 7
    assert (totals.largest_reward, totals.means()["rewarded_step_share"]) == (7, 6 / 8)
    assert meter.take().means() == {}


def test_a_steady_reward_has_its_endless_value_despite_a_time_limit():
    play(meter := StepMeter(1, DISCOUNT), [2.0] * 5, "time")
    assert meter.take().means()["discounted_return"] == pytest.approx(2 / (1 - DISCOUNT))


def test_frames_are_compared_only_within_an_episode():
    meter = StepMeter(1, DISCOUNT)
    play(meter, [0.0] * 3, "time", frames=[1, 1, 2])
    play(meter, [0.0] * 3, "terminal", frames=[3, 3, 3])
    assert meter.take().means()["changed_frame_share"] == 1 / 4
