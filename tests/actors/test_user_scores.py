"""A user's task is scored by its own rewards and its own rule of success."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import paceline
from paceline.settings.reading import parse_config


class Scripted(gymnasium.Env):
    """Gives one of its `infos` at each step, with a reward of 5, and ends after the last."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, infos=({}, {}, {})):
        self.infos = infos

    def reset(self, *, seed=None, options=None):
        self.left = list(self.infos)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        info = dict(self.left.pop(0))
        return np.zeros(1, np.float32), 5.0, not self.left, False, info


def play(env):
    """Returns each step's reward and `info`, for one episode."""
    env.reset()
    steps, is_over = [], False
    while not is_over:
        _, reward, terminated, truncated, info = env.step(0)
        steps.append((reward, info))
        is_over = terminated or truncated
    return steps


@pytest.mark.parametrize("action_repeat", [1, 3])
@pytest.mark.parametrize(
    ("key", "rule", "flags", "success"),
    [
        ("is_success", None, [True, True, False], False),
        ("is_success", None, [True, None, None], False),
        ("is_success", None, [None, None, True], True),
        ("is_success", "any", [False, True, False], True),
        ("success", None, [False, True, False], True),
        ("success", None, [True, None, None], True),
        ("success", "last", [False, True, False], False),
        ("success", "last", [None, None, None], None),
    ],
)
def test_success_counts_by_its_convention_or_by_the_setting(
    key, rule, flags, success, action_repeat
):
    kwargs = {"infos": [{key: flag} for flag in flags]}
    env = paceline.make_env(Scripted, success=rule, action_repeat=action_repeat, kwargs=kwargs)
    assert play(env)[-1][1].get("success") is success
    env.unwrapped.simulator.env.infos = [{key: False}]
    assert play(env)[-1][1]["success"] is False


def test_a_stored_run_keeps_counting_success_at_any_step():
    assert parse_config("{format: 2, task: 'gym:A'}", "a run")["env.success"] == "any"
    assert "env.success" not in parse_config("{format: 3, task: 'gym:A'}", "a run")
