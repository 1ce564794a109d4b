"""Gymnasium's vector environments, from their calls to replay's windows and to scores."""

import numpy as np
import pytest
from stamped_replay import make_sampler, make_shard
from vector_envs import episode_length

from paceline_actors.actor import Actor
from paceline_actors.config import EnvConfig
from paceline_actors.envs import vector_resume
from paceline_actors.envs.factory import make_env, make_list
from paceline_actors.envs.vector_resume import ResumableVector
from paceline_actors.evaluation import play_episodes
from paceline_actors.tasks import parse_task
from paceline_base.errors import EnvError, InputError
from paceline_base.packing import pack, unpack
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


def test_what_needs_a_single_environment_refuses_a_fixed_batch():
    with pytest.raises(InputError, match="this needs a single one"):
        make_env(parse_task("gym:vector_envs:three_counters"), EnvConfig(action_repeat=1))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_one_row_is_an_environment_whose_episodes_end_at_their_last_observation(mode):
    config = EnvConfig(action_repeat=1, frame_stack=2, kwargs={"mode": mode})
    env, episodes = make_env(parse_task("gym:vector_envs:counters"), config), []
    for seed in (0, None, None, 1, 0, None):
        episode = int(env.env_spec.fields.unpack(env.reset(seed=seed)[0][None])[0, 0])
        length = episode_length(episode)
        results = [env.step(2) for _ in range(length)]
        assert [any(result[2:4]) for result in results] == [False] * (length - 1) + [True]
        last = env.env_spec.fields.unpack(results[-1][0][None])[0]
        assert list(last) == [episode, length - 1, 3, episode, length, 3]
        episodes.append(episode)
    assert len(set(episodes)) == 4 and episodes[4:] == episodes[:2]


def test_a_video_of_states_shows_what_the_environment_renders():
    config = EnvConfig(action_repeat=1, vectorised=True, kwargs={"render_mode": "rgb_array"})
    envs = make_list(parse_task("gym:vector_envs:Painted-v0"), config, range(2))
    assert np.array_equal(envs.picture(envs.start()[0]), np.full((8, 8, 3), 9))


def resumed(name, kwargs, calls):
    """Returns a batch after so many calls, its saved state, a new batch, and what that began."""
    envs, rng = ResumableVector(batch_of(name, kwargs)), np.random.default_rng(0)
    envs.start()
    for _ in range(calls):
        envs.step(rng.integers(3, size=ENVS))
    config = EnvConfig(action_repeat=1, frame_stack=2, kwargs=kwargs)
    again = ResumableVector(make_list(parse_task(f"gym:vector_envs:{name}"), config, [99] * ENVS))
    state = unpack(pack(envs.state()))
    return envs, state, again, again.restore(state)[0]


def assert_go_on_alike(envs, again):
    for actions in np.random.default_rng(1).integers(3, size=(30, ENVS)):
        steps, same = envs.step(actions), again.step(actions)
        assert np.array_equal(envs.observations, again.observations)
        for name in ("frames", "rewards", "was_taken", "success", "begun"):
            assert np.array_equal(getattr(steps, name), getattr(same, name), equal_nan=True)


@pytest.mark.parametrize(("name", "kwargs"), KINDS, ids=str)
def test_a_resume_goes_on_with_the_episodes_that_were_under_way(name, kwargs):
    envs, _, again, begun = resumed(name, kwargs, calls=23)
    assert not len(begun)
    assert_go_on_alike(envs, again)


def test_episodes_that_end_together_are_resumed_from_few_actions(monkeypatch):
    monkeypatch.setattr(vector_resume, "CALLS_BETWEEN_SEEDS", 10)
    monkeypatch.setattr(vector_resume, "MOST_ACTION_BYTES", 12 * ENVS * 8)
    envs, state, again, begun = resumed("Lamps", {}, calls=101)
    assert not len(begun) and len(state["actions"]) == 101 % 12 * ENVS
    assert_go_on_alike(envs, again)


@pytest.mark.parametrize("bound", ["MOST_ACTION_BYTES", "MOST_RESUME_SECONDS", None])
def test_a_resume_begins_new_episodes_where_it_cannot_repeat_them(bound, monkeypatch):
    if bound:
        monkeypatch.setattr(vector_resume, bound, 0)
    _, state, again, begun = resumed("counters" if bound else "unseeded", {}, calls=3)
    assert len(begun) == ENVS and ("actions" in state) == (bound is None)
    assert not again.env_spec.fields.unpack(again.observations)[:, 1].any()
