"""A user's task is scored by its own rewards and its own rule of success."""

import ale_py
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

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


class Shaped(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 1


class ClipRewardEnv(gymnasium.RewardWrapper):
    """Has the name of Stable-Baselines3's."""

    def reward(self, reward):
        return np.sign(reward)


class EpisodicLifeEnv(gymnasium.Wrapper):
    """Has the name of Stable-Baselines3's."""


class Centred(gymnasium.ObservationWrapper):
    def __init__(self, env, rate):
        super().__init__(env)
        self.rate, self.running_mean = rate, np.ones(1, np.float32)

    def observation(self, observation):
        self.running_mean += self.rate * (observation - self.running_mean)
        return observation - self.running_mean


class Logged(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mean_reward, self.count = 0.0, 0

    def step(self, action):
        result = self.env.step(action)
        self.count += 1
        self.mean_reward += (result[1] - self.mean_reward) / self.count
        return result


def frozen(env):
    env.update_running_mean = False
    return env


WRAPPED = {
    "shaped": Shaped,
    "logged": Logged,
    "fixed-mean": lambda env: Centred(env, rate=0),
    "frozen": lambda env: frozen(wrappers.NormalizeObservation(env)),
    "clipped": lambda env: wrappers.ClipReward(env, -2, 2),
    "signs": lambda env: ClipRewardEnv(Shaped(env)),
    "shaped-after-recording": lambda env: Shaped(wrappers.RecordEpisodeStatistics(env)),
    "NormalizeReward": lambda env: wrappers.RecordEpisodeStatistics(wrappers.NormalizeReward(env)),
    "NormalizeObservation": wrappers.NormalizeObservation,
    "Centred": lambda env: Centred(env, rate=0.1),
    "EpisodicLifeEnv": lambda env: ClipRewardEnv(EpisodicLifeEnv(env)),
}


def wrapped(name):
    return WRAPPED[name](Scripted())


@pytest.mark.parametrize(
    ("name", "score", "learned"),
    [
        ("shaped", 6, 6),
        *((name, 5, 5) for name in ("logged", "fixed-mean", "frozen")),
        ("clipped", 5, 2),
        ("signs", 6, 1),
        ("shaped-after-recording", 5, 6),
    ],
)
def test_the_score_is_the_tasks_own_and_the_agent_learns_from_the_wrapped_reward(
    name, score, learned
):
    env = paceline.make_env(wrapped, action_repeat=2, kwargs={"name": name})
    for _ in range(2):
        rewards = [(reward, info["learning_reward"]) for reward, info in play(env)]
        assert rewards == [(2 * score, 2 * learned), (score, learned)]


@pytest.mark.parametrize("name", [name for name in WRAPPED if name[0].isupper()])
def test_a_wrapper_that_would_falsify_the_score_is_refused_by_name(name):
    with pytest.raises(paceline.InputError, match=f"is wrapped in {name}. .* Remove it"):
        play(paceline.make_env(wrapped, kwargs={"name": name}))


def lives_as_episodes():
    gymnasium.register_envs(ale_py)
    game = gymnasium.make("ALE/Breakout-v5", frameskip=1)
    return wrappers.AtariPreprocessing(game, terminal_on_life_loss=True)


def test_gymnasiums_atari_wrapper_may_not_score_lives_as_games():
    with pytest.raises(paceline.InputError, match=r"AtariPreprocessing\. .*loss=False"):
        paceline.make_env(lives_as_episodes)


class OfTensors(Scripted):
    def step(self, action):
        weight = torch.ones(1, requires_grad=True)
        info = {"is_success": torch.tensor(True), "distance": 3 * weight}
        return weight / 2, (2.5 * weight).bfloat16(), torch.tensor([True]), False, info


def test_tensors_count_as_the_numbers_that_they_hold():
    (env := paceline.make_env(OfTensors, frame_stack=1)).reset()
    observation, reward, terminated, _, info = env.step(0)
    assert (observation.tolist(), reward, terminated, info["success"]) == ([0.5], 2.5, True, True)
    assert info["numbers"]["distance"] == 3


class Board(Scripted):
    observation_space = spaces.Box(0, 1, (64, 64), np.uint8)

    def reset(self, *, seed=None, options=None):
        board = np.zeros((64, 64), np.uint8)
        board[9, 9] = 1
        return board, {}


def test_shrinking_a_board_of_zeros_and_ones_erases_no_cell():
    assert paceline.make_env(Board, size=16, frame_stack=1).reset()[0].sum() == 1 / 16
    assert paceline.make_env(Board, size=64).reset()[0].dtype == np.uint8
    assert parse_config("{format: 2, task: 'gym:A'}", "a run")["env.round_small_images"]
    assert paceline.make_env(Board, size=16, round_small_images=True).reset()[0].dtype == np.uint8


class Acted(Scripted):
    def __init__(self, space):
        super().__init__()
        self.action_space = space

    def step(self, action):
        self.last_action = action
        return super().step(action)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.float32([[0, -40]]), np.float32([[10, 2]])),
        spaces.Box(1, 9, (2,), np.int32),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(10),
    ],
    ids=str,
)
def test_own_actions_reach_the_task_as_they_are(space):
    env = paceline.make_env(Acted, own_actions=True, kwargs={"space": space})
    env.action_space.seed(0)
    for _ in range(10):
        env.reset()
        env.step(action := env.action_space.sample())
        assert action in space
        assert env.unwrapped.simulator.env.last_action == pytest.approx(action, abs=1e-5)
