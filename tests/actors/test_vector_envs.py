"""Gymnasium's vector environments, from their calls to replay's windows and to scores."""

import numpy as np
import pytest
from stamped_replay import make_sampler, make_shard
from vector_envs import episode_length

from paceline_actors.actor import Actor
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env, make_list
from paceline_actors.evaluation import play_episodes
from paceline_actors.tasks import parse_task
from paceline_base.errors import EnvError, InputError
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.block_writer import BlockWriter

ENVS = 5
KINDS = [
    *(("counters", {"mode": mode}) for mode in ("NextStep", "SameStep", "Disabled")),
    *(("Altered", {"habit": habit}) for habit in ("repeats rewards", "tensors", "loses the last")),
]


def batch_of(name, kwargs=None, **env):
    config = EnvConfig(**{"action_repeat": 1, "frame_stack": 2, "kwargs": kwargs or {}} | env)
    return make_list(parse_task(f"gym:vector_envs:{name}"), config, range(ENVS))


class RandomPlayer:
    def __init__(self):
        self.rng, self.seen = np.random.default_rng(0), set()

    def explore(self, observations, global_step):
        self.seen |= {stack.tobytes() for stack in observations}
        return self.rng.integers(3, size=len(observations)), {}

    def exploit(self, observations, rngs):
        return self.explore(observations, 0)[0]

    begin_episodes = observe = staticmethod(lambda *_: None)


@pytest.mark.parametrize(("name", "kwargs"), KINDS, ids=str)
def test_replay_holds_the_true_steps_and_no_reset(name, kwargs):
    envs, player = batch_of(name, kwargs), RandomPlayer()
    actor = Actor(envs, player, BlockWriter(spec := envs.env_spec, ENVS), block_steps=16)
    actor.allowance, shard = 203, make_shard(spec, horizon=1)
    while actor.steps < actor.allowance:
        actor.step(0, 0)
    actor.flush()
    assert all(map(shard.insert, actor.outbox))
    assert shard.stats().drawable == shard.stats().steps_stored == 203
    (batch,) = make_sampler(spec, [shard]).sample([BatchRequest(1000, Window((0, 1), 1))])
    stacks = batch.frames[batch.stacks].reshape(2, 1000, *spec.observation_shape)
    assert {stack.tobytes() for stack in stacks[0]} <= player.seen
    before, after = (spec.fields.unpack(state)[:, 3:] for state in stacks)
    episodes, steps = before[:, 0].astype(int), before[:, 1] + 1
    is_last = steps == episode_length(episodes)
    assert np.array_equal(batch.rewards[:, 0], 10 * steps)
    assert np.array_equal(batch.terminal, is_last & (episodes % 2 == 1))
    arrived = np.stack([episodes, steps, batch.actions[:, 0] + 1], axis=1)
    if kwargs.get("habit") == "loses the last":
        assert np.array_equal(is_last, batch.terminal)  # No step into a time limit is stored.
        arrived[is_last] = before[is_last]
    else:
        assert (is_last & ~batch.terminal).any()
    assert np.array_equal(after, arrived)
    ended = actor.episodes.take()
    assert set(ended["train_return"]) == {5 * length * (length + 1) for length in range(2, 7)}
    assert ended["train_success"] == [float(total == 30) for total in ended["train_return"]]


@pytest.mark.parametrize("rule", [None, "any"])
@pytest.mark.parametrize(("name", "kwargs"), KINDS, ids=str)
def test_an_evaluation_scores_each_rows_first_episode(name, kwargs, rule):
    envs = batch_of(name, kwargs, success=rule)
    envs.start_evaluation([7, 8, 9, 10])
    lengths = episode_length(envs.env_spec.fields.unpack(envs.observations)[:4, 0].astype(int))
    episodes = play_episodes(envs, RandomPlayer(), [None] * 4, ENVS, lambda *_: None)
    assert len(set(lengths)) > 1
    assert [episode.episode_return for episode in episodes] == list(5 * lengths * (lengths + 1))
    assert [episode.success for episode in episodes] == list((lengths == 2) | (rule == "any"))


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("one reward", r"rewards of shape \(\) and type float64, where 5 numbers are expected"),
        ("NaN reward", "the reward nan, which is not a finite number"),
        ("one row", r"an observation of shape \(3,\).*declares shape \(5, 3\)"),
        ("old tuple", "Gymnasium's tuple of 5"),
        ("list of infos", "not a dictionary"),
    ],
)
def test_a_broken_interface_is_named(habit, words):
    (envs := batch_of("Altered", {"habit": habit})).start()
    with pytest.raises(EnvError, match=words):
        envs.step(np.zeros(ENVS, int))


@pytest.mark.parametrize(
    ("name", "kwargs", "env", "words"),
    [
        ("Altered", {"habit": "no mode"}, {}, "Declare a gymnasium.vector.AutoresetMode"),
        ("normalised", {}, {}, "wrapped in NormalizeReward"),
        ("counters", {}, {"action_repeat": 2}, "cannot take env.action_repeat=2"),
        ("counters", {}, {"max_episode_frames": 9}, "cannot take env.max_episode_frames=9"),
        ("counters", {"num_envs": 9}, {}, "Remove env.kwargs.num_envs"),
        ("counters", {}, {"pixels": True}, "cannot render the vector environment"),
        ("Counter", {}, {"vectorised": True}, "made Counter, which is no VectorEnv"),
    ],
)
def test_what_cannot_work_is_refused_by_name(name, kwargs, env, words):
    with pytest.raises(InputError, match=words):
        batch_of(name, kwargs, **env)


def test_what_needs_a_single_environment_says_so():
    with pytest.raises(InputError, match="this needs a single one"):
        make_env(parse_task("gym:vector_envs:counters"), EnvConfig())
