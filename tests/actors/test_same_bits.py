"""Paceline's quicker stepping of dm_control and Meta-World, against their own."""

import numpy as np
import pytest

from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.tasks import DMC_TASKS, SUITES, parse_task

STATES = EnvConfig(pixels=False, action_repeat=1, frame_stack=1)


def cases(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.long) for name in names]


@pytest.mark.parametrize("name", cases(DMC_TASKS, {"cheetah_run", "cartpole_swingup"}))
def test_a_whole_dmc_episode_has_dm_controls_own_bits(name):
    with make_env(parse_task(f"dmc:{name}"), STATES, seed=3) as env:
        from dm_control import suite

        stock = suite.load(*DMC_TASKS[name], task_kwargs={"random": 0})
        stock.task.random.seed(3)
        stock.physics._make_rendering_contexts = lambda: None
        env.reset(), stock.reset()
        low, high, is_over = env.simulator.actions.low, env.simulator.actions.high, False
        while not is_over:
            _, reward, terminated, truncated, _ = env.step(action := env.action_space.sample())
            step = stock.step((high + low) / 2 + (high - low) / 2 * action)
            state = np.concatenate([np.ravel(part) for part in step.observation.values()])
            assert env.simulator._state().tobytes() == state.tobytes()
            assert (reward, terminated) == (step.reward, step.discount == 0)
            is_over = terminated or truncated
        assert step.last() or name.startswith("lqr")  # The time limit of LQR is ours.


def test_unstable_physics_is_an_error():
    with make_env(parse_task("dmc:cheetah_run"), STATES, seed=0) as env:
        env.reset()
        env.simulator.physics.data.qfrc_applied[:] = 1e30
        with pytest.raises(RuntimeError, match="mjWARN_BADQACC"):
            env.step(np.zeros(6))


@pytest.mark.parametrize("name", cases(SUITES["metaworld"].tasks, {"hammer", "reach"}))
def test_meta_worlds_state_has_its_own_bits(name):
    with make_env(parse_task(f"metaworld:{name}"), STATES, seed=3) as env:
        env.reset()
        inner = env.simulator.env
        stock = type(inner).__bases__[-1]._get_curr_obs_combined_no_goal
        for _ in range(100):
            env.step(env.simulator.expert_action())
            assert inner._get_curr_obs_combined_no_goal().tobytes() == stock(inner).tobytes()
