"""From a batch of environments to windows, on stamped frames and against a plain-list oracle."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from stamped_replay import Episode, check_batch, make_sampler, make_shard, make_spec, stamped_frame

from paceline_actors.actor import Actor
from paceline_actors.envs.batch import Steps
from paceline_base.packing import pack, unpack
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.block import Block
from paceline_replay.block_writer import BlockWriter

SPEC, HORIZON = make_spec(), 3


class StampedBatch:
    """Episodes of random lengths. Some ends spend a call on a reset, and some lose a frame."""

    env_spec, observations = SPEC, None

    def __init__(self, envs, seed):
        self.rng, self.record, self.has_ended = np.random.default_rng(seed), {}, set()
        self.episodes, self.is_resetting = [None] * envs, np.zeros(envs, bool)

    def __len__(self):
        return len(self.episodes)

    def _begin(self, slots):
        for slot in slots:
            self.episodes[slot] = len(self.record)
            self.record[0, len(self.record)] = Episode()
        frames = [stamped_frame(0, self.episodes[slot], 0) for slot in slots]
        return np.array(frames, np.uint8).reshape(-1, *SPEC.frame_shape)

    def start(self):
        return self._begin(range(len(self)))

    def step(self, actions):
        count, was_taken = len(self), ~self.is_resetting
        end = self.rng.choice(["no", "terminal", "time", "lost"], count, p=[0.7, 0.1, 0.1, 0.1])
        end[self.is_resetting] = "no"
        has_frame, rewards = (
            was_taken & (end != "lost"),
            was_taken * self.rng.integers(9, size=count),
        )
        frames = np.full((count, *SPEC.frame_shape), 255, np.uint8)  # No stamp, if it is stored.
        for slot in np.flatnonzero(has_frame):
            episode = self.record[0, self.episodes[slot]]
            episode.terminal_steps |= {len(episode.actions)} if end[slot] == "terminal" else set()
            episode.actions.append(int(actions[slot]))
            episode.rewards.append(float(rewards[slot]))
            frames[slot] = stamped_frame(0, self.episodes[slot], len(episode.actions))
        self.has_ended |= {self.episodes[slot] for slot in np.flatnonzero(end != "no")}
        resets_later = np.isin(end, ["terminal", "time"]) & (self.rng.random(count) < 0.5)
        begun = np.flatnonzero(self.is_resetting | ((end != "no") & ~resets_later))
        self.is_resetting, none = resets_later, np.zeros(count, bool)
        ends = (end == "terminal", np.isin(end, ["time", "lost"]))
        return Steps(
            *(frames, rewards * 1.0, rewards * 1.0, *ends, none, none, was_taken, has_frame),
            *(np.full(count, np.nan), begun, self._begin(begun)),
        )

    def state(self):
        return {}

    def restore(self, state):
        return np.empty(0, int), self._begin([])


class Counting:
    calls = 0

    def __init__(self, envs):
        self.slots = np.arange(envs)

    def explore(self, observations, global_step):
        self.calls += 1
        return 1000 * self.calls + self.slots, {}

    begin_episodes = observe = staticmethod(lambda *_: None)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    envs=st.sampled_from([1, 3, 40]),
    shard_count=st.integers(1, 3),
    block_steps=st.sampled_from([1, 7, 60]),
    capacity=st.sampled_from([150, 10**4]),
    compress=st.booleans(),
)
def test_replay_gets_exactly_the_allowed_steps_in_whole_windows(
    seed, envs, shard_count, block_steps, capacity, compress
):
    batch, player, rng = StampedBatch(envs, seed), Counting(envs), np.random.default_rng(seed)
    shards = [make_shard(SPEC, capacity, HORIZON) for _ in range(shard_count)]
    state, allowance = None, 0
    for _ in range(12):  # Each turn is a new actor, resumed with any surplus of the one before.
        writer = BlockWriter(SPEC, envs, shards=shard_count, compress=compress)
        actor = Actor(batch, player, writer, block_steps, state=state)
        actor.allowance = allowance = allowance + int(rng.integers(1, 3 * envs + 9))
        while actor.steps < allowance:
            actor.step(0, 0)
        actor.flush()
        while actor.outbox:
            block = actor.outbox.popleft()
            assert (
                Block.of_chunks([*block.chunks({})]).frames.data.tobytes()
                == block.frames.data.tobytes()
            )
            assert shards[block.shard(shard_count)].insert(block)
        assert sum(shard.stats().steps_stored for shard in shards) == allowance
        state = unpack(pack(actor.state()))
    actor.allowance = float("inf")
    actor.flush()
    assert all(shards[block.shard(shard_count)].insert(block) for block in actor.outbox)
    drawable = {
        (0, number, step)
        for (_, number), episode in batch.record.items()
        for step in range(len(episode.actions) - (HORIZON - 1) * (number not in batch.has_ended))
    }
    request = BatchRequest(4 * len(drawable) + 9, Window((0, 1, HORIZON), HORIZON))
    (windows,) = make_sampler(SPEC, shards).sample([request])
    drawn = set(check_batch(windows, batch.record, SPEC))
    has_evicted = any(shard.snapshot().blocks_evicted for shard in shards)
    assert drawn <= drawable if has_evicted else drawn == drawable
    assert len(drawn) == sum(shard.stats().drawable for shard in shards)
