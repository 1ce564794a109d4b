import cv2
import numpy as np
import pytest
from ale_py import ALEInterface, roms
from restoring import restored_from

import paceline
from paceline.settings.reading import parse_config
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_list
from paceline_actors.tasks import ATARI_ROMS, parse_task
from paceline_base.errors import InputError

STICKY = {"protocol": "sticky", "grayscale": True, "action_repeat": 4, "frame_stack": 4}


def play(env, steps=10_000, seed=0):
    rng, results = np.random.default_rng(seed), []
    env.reset()
    while len(results) < steps and not (results and any(results[-1][2:4])):
        results.append(env.step(rng.integers(env.action_space.n)))
    return results


def test_the_games_are_all_that_ale_supports():
    supported = [
        r for r in roms.get_all_rom_ids() if ALEInterface.isSupportedROM(roms.get_rom_path(r))
    ]
    assert sorted(ATARI_ROMS.values()) == sorted(supported)


@pytest.mark.parametrize("protocol", ["mrq", "btr"])
def test_two_protocols_fill_the_first_stack_with_the_first_frame(protocol):
    first, _ = paceline.make_env("atari:Pong", protocol=protocol).reset()
    assert first.any() and (first == first[-1]).all()
    stored = parse_config(f"{{format: 2, task: 'atari:Pong', env.protocol: {protocol}}}", "a run")
    request = UserSettings(Layer(None, stored))
    (envs := make_list(request.task, request.env_config(), [0])).start()
    assert not envs.observations[0, :-1].any()


def test_a_step_is_four_plain_frames_pooled_and_resized():
    env = paceline.make_env("atari:Asterix", seed=0)
    first, _ = env.reset()
    assert first.shape == (4, 84, 84)
    assert not first[:3].any()
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(roms.get_rom_path("asterix"))
    ale.restoreState(env.simulator.ale.cloneState())
    for action in np.random.default_rng(0).integers(9, size=60):
        reward, screens = 0, []
        for _ in range(4):
            reward += ale.act(ale.getMinimalActionSet()[action])
            screens.append(ale.getScreenGrayscale())
        observation, ours, *_ = env.step(action)
        assert ours == reward
        assert np.array_equal(observation[-1], cv2.resize(np.maximum(*screens[2:]), (84, 84)))


@pytest.mark.parametrize(
    ("protocol", "noops"),
    [
        ("atari100k", range(30)),
        ("simtpr", range(1, 31)),
        ("sticky", [0]),
        ("mrq", [0]),
        ("btr", range(1, 31)),
        ("r2d2", range(1, 31)),
    ],
)
def test_no_op_starts(protocol, noops):
    env, seen = paceline.make_env("atari:Pong", seed=0, protocol=protocol), set()
    for _ in range(150 if len(noops) > 1 else 3):
        env.reset()
        seen.add(env.simulator.ale.getEpisodeFrameNumber())
    assert (min(seen), max(seen)) == (noops[0], noops[-1])


@pytest.mark.parametrize("protocol", ["atari100k", "simtpr", "sticky"])
def test_a_lost_life_does_not_restart_the_game_and_scores_are_raw(protocol):
    results = play(paceline.make_env("atari:MsPacman", seed=0, protocol=protocol))
    losses = [result for result in results if result[4]["life_lost"]]
    assert len(losses) == (0 if protocol == "sticky" else 2)
    assert [result[2] for result in results] == [False] * (len(results) - 1) + [True]
    assert all(loss[0][:3].any() == (protocol == "atari100k") for loss in losses)
    assert max(result[1] for result in results) >= 10
    assert {result[4]["learning_reward"] for result in results} == {0, 1}


def test_the_frame_cap_truncates():
    results = play(paceline.make_env("atari:Pong", seed=0, max_episode_frames=40))
    assert (len(results), *results[-1][2:4]) == (10, False, True)


def ales_vector(game, **kwargs):
    kwargs |= {"stack_num": 1, "num_threads": 1, "noop_max": 0, "use_fire_reset": False}
    config = EnvConfig(action_repeat=1, frame_stack=1, vectorised=True, kwargs=kwargs)
    return make_list(parse_task(f"gym:ale_py:ALE/{game}-v5"), config, [0, 0])


@pytest.mark.parametrize("game", ["Breakout", "MsPacman"])
def test_the_sticky_protocol_gives_the_games_of_ales_own_vector_environment(game):
    plain = make_list(parse_task(f"atari:{game}"), EnvConfig(**STICKY), [3, 4])
    native, rng, scores = ales_vector(game), np.random.default_rng(0), np.zeros(2)
    native.start_evaluation([3])
    assert np.array_equal(plain.start(), native.observations)
    while True:
        actions = rng.integers(plain.env_spec.action_size, size=2)
        ours, theirs = plain.step(actions), native.step(actions)
        for name in ("frames", "rewards", "terminated", "truncated"):
            assert np.array_equal(getattr(ours, name), getattr(theirs, name))
        scores += ours.rewards
        if ours.terminated.any():
            break
    assert game == "Breakout" or scores.min() >= 100  # Her dots are worth 10, and are not clipped.


def test_ales_vector_environment_may_not_score_lives():
    with pytest.raises(InputError, match="made with episodic_life=True"):
        ales_vector("Pong", episodic_life=True)


def test_sticky_state_restores_in_a_later_episode():
    env = paceline.make_env("atari:SpaceInvaders", seed=0, protocol="sticky")
    play(env, 50)
    observation = play(env, 80, seed=1)[-1][0]
    again = paceline.make_env("atari:SpaceInvaders", protocol="sticky")
    assert np.array_equal(restored_from(env, again), observation)
    assert np.array_equal(play(again, 80)[-1][0], play(env, 80)[-1][0])


@pytest.mark.long
@pytest.mark.parametrize("game", ATARI_ROMS)
def test_every_game_runs(game):
    env = paceline.make_env(f"atari:{game}", seed=0)
    observation = play(env, 30)[-1][0]
    assert observation in env.observation_space
    assert observation.any()


@pytest.mark.parametrize(
    ("agent", "sticky", "actions", "largest_reward"),
    [("mrq", 0.25, 9, 50), ("btr", 0.25, 9, 1), ("r2d2", 0, 18, 100)],
)
def test_each_strong_agent_gets_its_own_protocol(agent, sticky, actions, largest_reward):
    request = UserSettings(Layer(None, {"task": "atari:Asterix", "agent.name": agent}))
    assert request.env_config() == request.resolve(discrete=True).env
    env = paceline.make_env("atari:Asterix", seed=0, protocol=request.env_config().protocol)
    assert env.simulator.ale.getFloat("repeat_action_probability") == sticky
    assert env.action_space.n == actions
    infos = [result[4] for result in play(env)]
    assert max(info["learning_reward"] for info in infos) == largest_reward
    assert not any(info["life_lost"] for info in infos)
