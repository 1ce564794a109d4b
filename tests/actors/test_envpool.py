"""`envpool:` tasks, against the real EnvPool."""

import numpy as np
import pytest

from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_list
from paceline_actors.gl import prepare_gl
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError
from paceline_services.planning.task_facts import probe_in_child

pytestmark = pytest.mark.long


def pool(name, envs=3, seed=0, **env):
    config = EnvConfig(**{"action_repeat": 1, "frame_stack": 1} | env)
    return make_list(parse_task(f"envpool:{name}"), config, [seed] * envs)


def test_the_cheetah_moves_and_scores_as_dm_controls_does():
    prepare_gl()
    import envpool
    from dm_control import suite

    envs, rng, returns = pool("CheetahRun-v1", envs=1), np.random.default_rng(0), np.zeros(2)
    reference = suite.load("cheetah", "run")
    envs.start_evaluation([7])
    # Paceline's frames are float32, so a twin of the pool gives the first state at full precision.
    first = envpool.make_gymnasium("CheetahRun-v1", seed=7).reset()[0]
    reference.reset()
    with reference.physics.reset_context():
        reference.physics.data.qpos[1:] = first["position"][0]
        reference.physics.data.qvel[:] = first["velocity"][0]
    for action in rng.uniform(-1, 1, (125, 1, 6)).astype(np.float32).repeat(8, axis=0):
        steps, expected = envs.step(action), reference.step(envs.actions.env_actions(action)[0])
        for name, values in envs.env_spec.fields.unpack(steps.frames).items():
            assert np.allclose(values[0], expected.observation[name], atol=1e-3)
        assert (steps.truncated[0], steps.terminated[0]) == (expected.last(), False)
        returns += steps.rewards[0], expected.reward
    assert expected.last() and returns[0] == pytest.approx(returns[1], rel=1e-5) and returns[0] > 1


def test_a_reset_call_is_no_step_and_brings_no_reward():
    envs = pool("Pendulum-v1", max_episode_frames=4)
    envs.start()
    calls = [envs.step(np.zeros((3, 1), np.float32)) for _ in range(10)]
    assert [steps.was_taken[0] for steps in calls] == [*[True] * 4, False] * 2
    assert [steps.rewards[0] < 0 for steps in calls] == [*[True] * 4, False] * 2
    assert [number for number, steps in enumerate(calls) if steps.truncated[0]] == [3, 8]
    assert not any(steps.terminated.any() or steps.numbers for steps in calls)


@pytest.mark.parametrize("repeat", [1, 2])
def test_a_time_limit_holds_where_envpool_ignores_it(repeat):
    envs = pool("CliffWalking-v0", max_episode_frames=3, action_repeat=repeat)
    first, length = envs.start().copy(), -(-3 // repeat)
    for _ in range(2):
        *episode, reset = (envs.step(np.zeros(3, int)) for _ in range(length + 1))  # It walks up.
        assert [steps.truncated.all() for steps in episode] == [False] * (length - 1) + [True]
        assert sum(steps.rewards[0] for steps in episode) == -3 and not reset.was_taken.any()
        assert np.array_equal(reset.first_frames, first) and (episode[-1].frames != first).any()


def test_a_policy_does_not_see_what_playground_keeps_for_a_critic():
    envs = pool("Go1JoystickFlatTerrain-v1", envs=1)
    assert envs.env_spec.fields.unpack(envs.start()).shape == (1, 48)


def test_a_repeated_action_sums_its_rewards_and_stays_in_its_episode():
    repeated, plain = (pool("CartPole-v1", envs=32, action_repeat=count) for count in (4, 1))
    actions, returns, ends = np.arange(32) % 2, [], []
    for envs in (repeated, plain):
        envs.start()
        calls = [envs.step(actions) for _ in range(12)]
        last = np.argmax([steps.terminated for steps in calls], axis=0)
        returns.append([sum(s.rewards[row] for s in calls[: last[row] + 1]) for row in range(32)])
        ends.append([calls[last[row]].frames[row] for row in range(32)])
        for steps in calls:  # Each number of a first state lies within 0.05 of zero.
            assert (np.abs(envs.env_spec.fields.unpack(steps.frames)[steps.begun]) <= 0.05).all()
    assert returns[0] == returns[1] and min(returns[0]) == 8 < max(returns[0])
    assert np.array_equal(*ends)


def test_episodes_follow_from_their_seeds_alone():
    def first_states(envs, seed):
        envs.start_evaluation([seed])
        return envs.observations.copy()

    used, fresh = pool("CartPole-v1"), pool("CartPole-v1", seed=1)
    assert not np.array_equal(used.start(), fresh.start())
    used.step(np.zeros(3, int))
    states = first_states(used, 100)
    assert np.array_equal(states, first_states(fresh, 100)) and len(np.unique(states, axis=0)) == 3
    assert not np.array_equal(states, first_states(fresh, 200))


def test_a_mujoco_task_gives_images_in_a_process_that_loads_egl_first():
    facts = probe_in_child("envpool:CartpoleBalance-v1", EnvConfig(pixels=True, size=32))
    assert facts.spec.frame_shape == (3, 32, 32) and facts.frame_bytes > 100  # Its images change.
    pool("CartpoleBalance-v1")
    with pytest.raises(InputError, match="already imported envpool"):
        pool("CartpoleBalance-v1", pixels=True)


def test_a_game_is_scored_whole_and_raw_and_its_frames_are_counted():
    envs = pool("MsPacman-v5", envs=1, action_repeat=4, frame_stack=4, grayscale=True, size=48)
    assert envs.env_spec.observation_shape == (4, 48, 48)
    envs.start()
    game = [envs.step(np.array([3]))]
    while not game[-1].terminated[0]:
        game.append(envs.step(np.array([3])))
    assert {steps.numbers["lives"][0] for steps in game} == {3, 2, 1, 0}
    assert max(steps.rewards[0] for steps in game) >= 10
    slower = pool("MsPacman-v5", envs=1, action_repeat=2, max_episode_frames=6)
    slower.start()
    assert [slower.step(np.array([3])).truncated[0] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("cheetah_run", {}, "Did you mean envpool:CheetahRun-v1"),
        ("Pong-v5", {"kwargs": {"reward_clip": True}}, "whole games with raw rewards"),
        ("Pong-v5", {"kwargs": {"episodic_life": True}}, "whole games with raw rewards"),
        ("Pong-v5", {"kwargs": {"frame_skip": 2}}, "Give env.action_repeat"),
        ("CartPole-v1", {"kwargs": {"seed": 2}}, "Remove env.kwargs.seed"),
        ("CartPole-v1", {"kwargs": {"gravity": 2}}, "EnvPool has no argument gravity"),
        ("Go9x9-v1", {}, "has several players"),
    ],
)
def test_what_would_make_a_number_wrong_is_refused(name, env, message):
    with pytest.raises(InputError, match=message):
        pool(name, **env)


def test_a_pool_that_a_user_makes_is_checked_too():
    def made(**kwargs):
        config = EnvConfig(action_repeat=1, kwargs=kwargs)
        return make_list(parse_task("gym:vector_envs:bare_pool"), config, [0])

    assert "ignores the seeds" in made().warnings[0]
    with pytest.raises(InputError, match="made with episodic_life=True"):
        made(episodic_life=True)
