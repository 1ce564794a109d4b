import copy

import numpy as np
import pytest
from stamped_replay import make_sampler, make_shard

from paceline_actors.actor import Actor
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_list
from paceline_actors.tasks import parse_task
from paceline_base.packing import pack, unpack
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.block_writer import BlockWriter


class RandomPolicy:
    def __init__(self, spec):
        self.spec, self.rng, self.seen = spec, np.random.default_rng(0), []

    def explore(self, observations, global_step):
        count = len(observations)
        if self.spec.discrete:
            actions = self.rng.integers(self.spec.action_size, size=count)
        else:
            actions = self.rng.uniform(-1, 1, (count, 1)).astype(np.float32)
        self.seen.append((observations.copy(), actions))
        return actions, {}

    begin_episodes = observe = staticmethod(lambda *_: None)


def make_actor(task, state=None, **env):
    envs = make_list(parse_task(task), EnvConfig(**env), [1, 2])
    return Actor(envs, RandomPolicy(envs.env_spec), BlockWriter(envs.env_spec, 2), 14, state=state)


@pytest.mark.parametrize(
    ("task", "steps", "env"),
    [
        ("gym:toy_envs:Corridor-v0", 60, {"action_repeat": 1}),
        ("gym:toy_envs:Centre-v0", 60, {"action_repeat": 1}),
        ("atari:Breakout", 200, {"action_repeat": 4, "protocol": "atari100k", "grayscale": True}),
        ("atari:Breakout", 200, {"action_repeat": 4, "protocol": "simtpr", "grayscale": True}),
    ],
)
def test_replay_returns_exactly_what_the_policy_saw_did_and_earned(task, steps, env):
    actor = make_actor(task, size=42, **env)
    spec, real_step, results = actor.envs.env_spec, actor.envs.step, []

    def step_and_note(actions):
        taken = real_step(actions)
        results.append(copy.deepcopy((taken, actor.envs.observations)))
        return taken

    actor.envs.step = step_and_note
    for _ in range(steps):
        actor.step(0, 0)
    actor.flush()
    lived, channels = set(), spec.frame_shape[0]
    for (seen, actions), (taken, next_seen) in zip(actor._player.seen, results, strict=True):
        for slot, (before, after) in enumerate(zip(seen, next_seen, strict=True)):
            if slot in taken.begun:  # The policy never sees an episode's last observation.
                after = np.concatenate([before[channels:], taken.frames[slot]])
            reward = np.float32(taken.learning_rewards[slot])
            is_cut = taken.terminated[slot] or taken.life_lost[slot]
            lived.add((before.tobytes(), actions[slot].tobytes(), reward, after.tobytes(), is_cut))

    shard = make_shard(spec, horizon=1)
    assert all(shard.insert(chunk) and chunk.steps <= 14 for chunk in actor.outbox)
    assert shard.stats().drawable == actor.steps == 2 * steps
    (batch,) = make_sampler(spec, [shard]).sample([BatchRequest(4 * steps, Window((0, 1), 1))])
    replayed = {
        (before.tobytes(), action.tobytes(), reward, after.tobytes(), terminal)
        for before, after, action, reward, terminal in zip(
            *batch.frames[batch.stacks],
            batch.actions[:, 0],
            batch.rewards[:, 0],
            batch.terminal,
            strict=True,
        )
    }
    assert replayed == lived
    assert any(step[4] for step in lived) or not spec.discrete


def test_an_environment_that_ignores_its_seed_resumes_with_a_warning(caplog):
    actor = make_actor("gym:toy_envs:Forgetful-v0")
    actor.step(0, 0)
    actor.flush()
    actor.outbox.clear()
    resumed = make_actor("gym:toy_envs:Forgetful-v0", unpack(pack(actor.state())))
    resumed.allowance = 4
    resumed.step(0, 0)
    resumed.flush()
    assert "not bit-exact" in caplog.text
    assert [
        (c.episode, c.offset, c.steps, c.ends_episode) for c in resumed.outbox[0].chunks({})
    ] == [*((n, 1, 0, True) for n in (0, 1)), *((n, 0, 1, False) for n in (2, 3))]
