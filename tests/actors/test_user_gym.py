import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import paceline
from actors.envs.errors import EnvError
from actors.tasks import parse_task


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
        ("gym:CartPole-v1", "needs uint8 images"),
        ("gym:toy_envs:Center-v0", "Did you mean Centre-v0"),
        ("gym:no_such_module:X", "Cannot import 'no_such_module'"),
        ("dmc:walker_rnu", "Did you mean dmc:walker_run"),
        ("pong", "Did you mean atari:Pong"),
        ("gym:", "should look like"),
    ],
)
def test_unusable_tasks_are_explained(task, words):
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
