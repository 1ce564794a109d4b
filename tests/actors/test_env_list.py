"""Single environments as one batch."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs import global_random, gym_list
from paceline_actors.envs.factory import make_list
from paceline_actors.tasks import parse_task
from paceline_base.errors import EnvError
from paceline_base.packing import pack, unpack

DRAWS = {
    "nothing": lambda env: 0.0,
    "numpy": lambda env: np.random.rand(),
    "python": lambda env: random.random(),
    "space": lambda env: float(env.observation_space.sample()[0]),
}


class Counter(gymnasium.Env):
    """Shows its seed, its frame and a draw. All instances return one array and one `info`."""

    observation_space = spaces.Box(0, 1000, (3,), np.float32)
    action_space = spaces.Discrete(2)
    buffer, info = np.zeros(3, np.float32), {}

    def __init__(self, draws="nothing", from_frame=0, wrong_seed=None):
        self.observation_space = spaces.Box(0, 1000, (3,), np.float32)
        self._draw, self._from_frame, self._wrong_seed = DRAWS[draws], from_frame, wrong_seed
        self._frames_ever = 0

    def reset(self, *, seed=None, options=None):
        self._seed, self._frame = seed % 1000, 0
        self.buffer[:] = self._seed, 0, 0
        return self.buffer, {}

    def step(self, action):
        self._frame, self._frames_ever = self._frame + 1, self._frames_ever + 1
        drawn = self._draw(self) if self._frames_ever > self._from_frame else 0
        self.buffer[:] = self._seed, self._frame, drawn
        self.info.update(seed=self._seed, is_success=self._frame % 2)
        observation = self.buffer[:2] if self._seed == self._wrong_seed else self.buffer
        return observation, 1 + action, self._frame == 3 + self._seed % 5, False, self.info


@pytest.fixture(autouse=True)
def registered():
    gymnasium.register("Counter-v0", Counter)
    yield
    del gymnasium.registry["Counter-v0"]


def counters(seeds, repeat=1, **kwargs):
    config = EnvConfig(action_repeat=repeat, frame_stack=2, kwargs=kwargs)
    (envs := make_list(parse_task("gym:Counter-v0"), config, seeds)).start()
    return envs


def play(envs, steps):
    """Returns the (steps, N, 3) numbers that the steps arrived at."""
    frames = [envs.step(np.ones(len(envs), int)).frames for _ in range(steps)]
    return np.array([envs.env_spec.fields.unpack(one) for one in frames])


def test_each_slot_has_its_own_results_though_buffers_are_shared_and_episodes_end_mid_step():
    envs = counters([0, 1, 2], repeat=2)  # Their episodes have 3, 4 and 5 frames.
    envs.step(np.array([0, 0, 0]))
    steps = envs.step(np.array([1, 0, 1]))
    assert envs.env_spec.fields.unpack(steps.frames)[:, :2].tolist() == [[0, 3], [1, 4], [2, 4]]
    assert steps.rewards.tolist() == [2, 2, 4]
    assert steps.terminated.tolist() == [True, True, False]
    assert steps.success.tolist() == [1, 0, 0]
    assert steps.numbers["seed"].tolist() == [0, 1, 2]
    assert steps.begun.tolist() == [0, 1]
    assert envs.env_spec.fields.unpack(steps.first_frames)[:, 1].tolist() == [0, 0]


def test_one_wrong_observation_in_a_batch_is_named():
    with pytest.raises(EnvError, match=r"shape \(2,\).*declares shape \(3,\)"):
        play(counters([0, 1, 2], wrong_seed=1), 1)


def test_environments_that_draw_nothing_stop_swapping_generators_one_by_one(monkeypatch):
    play(envs := counters(range(50)), gym_list._TRIAL_FRAMES // 50)
    swaps, swap = [], global_random._swap
    monkeypatch.setattr(global_random, "_swap", lambda states: swaps.append(1) or swap(states))
    play(envs, 10)
    assert len(swaps) <= 10 * 4  # In and out, for the steps and for the resets.


@pytest.mark.parametrize("draws", ["numpy", "python", "space"])
def test_draws_follow_the_episodes_seed_at_any_width_long_after_the_trial(draws, monkeypatch):
    monkeypatch.setattr(gym_list, "_TRIAL_FRAMES", 20)
    together = play(counters(range(4), draws=draws), 40)
    assert np.array_equal(together[:, 2], play(counters([2], draws=draws), 40)[:, 0])
    assert len(np.unique(together[..., 2])) > 150


@pytest.mark.parametrize("draws", ["numpy", "python", "space"])
def test_draws_that_begin_after_the_trial_repeat_and_soon_follow_the_seed(draws, monkeypatch):
    monkeypatch.setattr(gym_list, "_TRIAL_FRAMES", 20)
    random.seed(5), np.random.seed(5)
    first, second = (play(counters(range(4), draws=draws, from_frame=25), 60) for _ in range(2))
    assert np.array_equal(first, second) and first[25:, :, 2].all()
    assert np.array_equal(first[45:, 2], play(counters([2], draws=draws), 60)[45:, 0])
    assert random.random() == random.Random(5).random()
    assert np.random.rand() == np.random.RandomState(5).rand()


@pytest.mark.parametrize("draws", ["nothing", "numpy"])
def test_episodes_of_different_ages_are_restored_together(draws, monkeypatch):
    monkeypatch.setattr(gym_list, "_TRIAL_FRAMES", 20)
    play(saved := counters(range(12), draws=draws), 17)
    state = unpack(pack(saved.state()))
    assert len({len(one["actions"]) for one in state["singles"]} - {0}) > 2
    begun, _ = (restored := counters(range(20, 32), draws=draws)).restore(state)
    assert not len(begun)
    assert np.array_equal(restored.observations, saved.observations)
    assert np.array_equal(play(restored, 20), play(saved, 20))
