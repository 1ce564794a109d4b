import random
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from restoring import restored_from

import paceline
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.tasks import parse_task
from paceline_base.errors import EnvError
from paceline_services.planning.task_facts import probe_in_child

pytestmark = pytest.mark.usefixtures("no_pictures")

LARGEST_FLOAT = float(np.finfo(np.float32).max)
PENDULUM = "gym:rendered_pendulum:RenderedPendulum-v0"


def echo(**kwargs):
    env = make_env(parse_task("gym:toy_envs:Echo-v0"), EnvConfig(action_repeat=1, kwargs=kwargs))
    env.reset()
    return env


def test_it_passes_gymnasiums_own_checks():
    with paceline.make_env("gym:toy_envs:Centre-v0", size=24) as env:
        check_env(env, skip_render_check=True)
        assert env.reset(seed=0)[0].shape == (3, 24, 24)


def test_repeat_stack_resize_rescale_and_latch():
    env = paceline.make_env("gym:toy_envs:flashing_V0", size=10, action_repeat=2, frame_stack=2)
    env.reset()
    results = [env.step([1, -0.5]) for _ in range(4)]
    assert env.simulator.env.unwrapped.last_action.tolist() == [10, -2]
    assert results[1][0].shape == (6, 10, 10)
    assert results[1][0][:, 5, 5].tolist() == [2, 4, 6, 4, 8, 12]
    assert [result[1] for result in results] == [2, 2, 2, 1]
    assert [result[4]["success"] for result in results] == [False, True, True, True]
    assert results[-1][2:4] == (True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("shape", r"shape \(23, 24, 1\)"),
        ("nan", "reward nan"),
        ("raise", "ZeroDivisionError: the toy"),
    ],
)
def test_a_faulty_environment_is_named_as_the_cause(fault, words):
    env = paceline.make_env("gym:toy_envs:Faulty-v0", kwargs={"fault": fault})
    env.reset()
    with pytest.raises(EnvError, match=f"environment gym:toy_envs:Faulty-v0 .*{words}"):
        env.step([0])


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("gym:toy_envs:Center-v0", "Did you mean Centre-v0"),
        ("gym:no_such_module:X", "Cannot import 'no_such_module'"),
        ("gym:toy_envs:Zebra-v0", "'Zebra-v0'. Importing toy_envs must register it"),
        ("gym:CartPole-v7", "Did you mean CartPole-v1"),
        ("gym:reach-v2", "Did you mean metaworld:reach"),
        ("gym:CarRacing-v3", "package that is missing: Box2D"),
        ("gym:./envs/mine.py:Mine-v0", "Write gym:mine:Mine-v0, and run from envs"),
        ("gym:mine.py", "Write gym:mine:Id.$"),
        ("gym:", "should look like"),
    ],
)
def test_unusable_tasks_are_explained(task, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)  # As if it were not installed.
    with pytest.raises(paceline.InputError, match=words):
        paceline.make_env(task)


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("DMC:Walker-Run", "dmc:walker_run"),
        ("dmc:ball_in_cup_catch", "dmc:cup_catch"),
        ("atari:kung_fu-master", "atari:KungFuMaster"),
        ("Meta-World:Stick_Pull", "metaworld:stick-pull"),
    ],
)
def test_letter_case_and_separators_do_not_matter(typed, canonical):
    assert str(parse_task(typed)) == canonical


@pytest.mark.parametrize("action", [[np.nan], [0, 0]])
def test_bad_actions_are_refused(action):
    env = paceline.make_env("gym:toy_envs:Centre-v0")
    env.reset()
    with pytest.raises(ValueError, match="not in Box"):
        env.step(action)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [
        (-1, 1, np.int64, [-1, -1, 0, 0, 0, 1, 1]),
        (0, 1, np.bool_, [0, 0, 0, 1, 1, 1, 1]),
        (-128, 127, np.int8, [-128, -64, -32, 0, 32, 64, 127]),
        (-60_000, 60_000, np.float16, [-60_000, -30_000, -15_000, 0, 15_000, 30_000, 60_000]),
    ],
)
def test_actions_spread_evenly_over_a_box_of_any_type(low, high, dtype, expected):
    env, received = echo(space=(space := spaces.Box(low, high, (1,), dtype))), []
    for action in (-1, -0.5, -0.25, 0, 0.25, 0.5, 1):
        env.step([action])
        received.append(env.simulator.env.unwrapped.last_action)
    assert all(action in space for action in received)
    assert np.array_equal(np.concatenate(received), np.array(expected, dtype))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-LARGEST_FLOAT, LARGEST_FLOAT, (1,)),
        spaces.Box(0, np.inf, (1,)),
        spaces.Box(-(2**31), 0, (1,), np.int32),
        spaces.Box(-np.inf, np.inf, (1,), np.int64),
        spaces.Tuple([spaces.Discrete(2)]),
    ],
    ids=str,
)
def test_a_space_with_no_real_bounds_is_refused(space):
    with pytest.raises(paceline.InputError, match="a bounded Box"):
        echo(space=space)


@pytest.mark.parametrize(
    ("info", "success"),
    [
        (None, None),
        ({"success": float("nan")}, None),
        ({"success": np.float32([np.nan])}, None),
        ({"success": None, "is_success": np.float32(1)}, True),
        ({"success": np.array([0])}, False),
    ],
)
def test_success_is_true_false_or_unknown(info, success):
    assert echo(info=info).step([0])[4].get("success") is success


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"info": {"success": "False"}}, "info.'success'.='False', which is neither"),
        ({"info": {"is_success": 0.1}}, "=0.1, which is neither"),
        ({"info": {"success": [True, False]}}, "neither true nor false"),
        ({"info": [{}]}, "not a dictionary"),
        ({"terminated": float("nan")}, "terminated=nan"),
    ],
)
def test_an_unclear_answer_is_refused(answer, words):
    with pytest.raises(EnvError, match=words):
        echo(**answer).step([0])


def test_global_draws_follow_the_seed_alone_and_leave_the_callers_alone():
    def play(env):
        observation, reward, *_ = env.step([0])
        return observation.tobytes(), reward

    def started(seed):
        (env := paceline.make_env("gym:toy_envs:Careless-v0", seed, size=24)).reset()
        return env

    alone = started(1)
    expected = [play(alone) for _ in range(3)]
    assert len(set(expected)) == 3
    random.seed(5), np.random.seed(5)
    same, other = started(1), started(2)
    assert play(same) == expected[0] != play(other)
    restored_from(same, restored := started(1))
    assert [play(same), play(same)] == [play(restored), play(restored)] == expected[1:]
    assert random.random() == random.Random(5).random()
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_a_serial_run_on_global_draws_repeats_and_resumes_exactly(tmp_path):
    options = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
    options |= {"eval.every_frames": 100, "replay.warmup_steps": 64, "actor.envs": 2}
    task = "gym:toy_envs:Careless-v0"
    whole = paceline.train(task, out=tmp_path / "whole", frames=200, **options).summary
    paceline.train(task, out=tmp_path / "halves", frames=100, **options)
    halves = paceline.resume(tmp_path / "halves", frames=200).summary
    assert whole["updates"] > 0
    for name in ("weights_sha256", "eval_curve", "train_return"):
        assert halves[name] == whole[name]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import sys; sys.modules['gym'] = None; import gym", "the old gym package"),
        ("import sys; sys.modules['gym'] = sys", "no environment 'Mine-v0'.*the old gym package"),
        ("import no_such_helper", "Install what provides no_such_helper"),
        ("1 / 0", "ZeroDivisionError.*Fix the module"),
    ],
)
def test_a_module_that_registers_nothing_is_explained(source, words, tmp_path, monkeypatch):
    (tmp_path / "my_envs.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        with pytest.raises(paceline.InputError, match=words):
            paceline.make_env("gym:my_envs:Mine-v0")
    finally:
        for name in ("gym", "my_envs"):
            sys.modules.pop(name, None)


def test_a_gymnasium_mujoco_task_renders_headless(monkeypatch):
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    facts = probe_in_child(PENDULUM, EnvConfig(size=32))
    assert facts.spec.frame_shape == (3, 32, 32)
    assert facts.renderer.startswith(facts.gl_backend)


class Board(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space, observation_space = spaces.Discrete(3), spaces.Box(0, 1, (4,))

    def __init__(self, brightness, render_mode=None):
        self.brightness, self.render_mode = brightness, render_mode

    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def render(self):
        return np.full((10, 10, 3), self.brightness)


def test_frames_that_are_drawn_as_floats_become_bytes():
    options = {"pixels": True, "size": 10}
    env = paceline.make_env(f"gym:{__name__}:Board", kwargs={"brightness": 0.2}, **options)
    assert (env.reset()[0] == 51).all()
    with pytest.raises(EnvError, match="floats from 200 to 200"):
        paceline.make_env(f"gym:{__name__}:Board", kwargs={"brightness": 200.0}, **options)
