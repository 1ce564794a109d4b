"""Replay against the plain-list oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stamped_replay import (
    StampedActor,
    check_batch,
    make_sampler,
    make_shard,
    make_spec,
    read_stamp,
)

from paceline_replay.batch import BatchRequest, Window

WINDOW = Window((0, 1, 3), 3)


def drawable_steps(shards, episodes, spec, window=WINDOW):
    """With equal-mass segments, a batch of twice the drawable steps holds every one."""
    count = sum(shard.stats().drawable for shard in shards)
    if not count:
        return set()
    (batch,) = make_sampler(spec, shards).sample([BatchRequest(3 * count, window)])
    drawn = set(check_batch(batch, episodes, spec))
    assert len(drawn) == count
    return drawn


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10**6),
    stack=st.integers(1, 4),
    padding=st.sampled_from(["repeat", "zero"]),
    horizon=st.integers(1, 7),
    shard_count=st.integers(1, 3),
    longest_chunk=st.sampled_from([1, 3, 20]),
    compress=st.booleans(),
)
def test_interleaved_actors_over_many_wraps(
    seed, stack, padding, horizon, shard_count, longest_chunk, compress
):
    rng, spec, episodes, capacity = np.random.default_rng(seed), make_spec(stack, padding), {}, 60
    shards = [make_shard(spec, capacity, horizon) for _ in range(shard_count)]
    actors = [StampedActor(spec, index, episodes, compress=compress) for index in range(3)]
    window = Window(tuple(sorted({0, horizon // 2, horizon})), horizon)
    held, ended = [[] for _ in shards], set()
    while sum(shard.stats().steps_stored for shard in shards) < 6 * capacity * shard_count:
        block = actors[rng.integers(3)].block(
            int(rng.integers(1, longest_chunk + 1)),
            end=rng.choice([None, None, None, None, "terminal", "time limit"]),
            lose_life_at=rng.integers(30),
            restart_stack=rng.random() < 0.5,
        )
        assert shards[block.shard(shard_count)].insert(block)
        own, (chunk,) = held[block.shard(shard_count)], block.chunks({})
        own.append(chunk)
        while sum(c.steps for c in own) > capacity:
            own.pop(0)
        ended |= {(chunk.actor, chunk.episode)} if chunk.ends_episode else set()
        if rng.random() > longest_chunk / 60:
            continue
        frames = {
            (c.actor, c.episode, c.offset + c.steps - back)
            for chunks in held
            for c in chunks
            for back in range(len(c.frames))
        }
        expected = set()
        for actor, episode, step in frames:
            record = episodes[actor, episode]
            start = max(step - stack + 1, *(s for s in record.stack_starts if s <= step))
            steps_needed = 1 if (actor, episode) in ended else horizon
            if (actor, episode, start) in frames and step + steps_needed <= len(record.actions):
                expected.add((actor, episode, step))
        assert drawable_steps(shards, episodes, spec, window) == expected


@pytest.fixture
def scene():
    spec, episodes = make_spec(), {}
    return spec, episodes, make_shard(spec), StampedActor(spec, 0, episodes)


def test_data_flows_before_an_episode_ends_and_its_last_steps_after(scene):
    spec, episodes, shard, actor = scene
    shard.insert(actor.block(5))
    assert drawable_steps([shard], episodes, spec) == {(0, 0, t) for t in range(3)}
    shard.insert(actor.block(1, end="time limit"))
    assert drawable_steps([shard], episodes, spec) == {(0, 0, t) for t in range(6)}


def test_a_crashed_actor_ends_its_episode_like_a_time_limit(scene):
    spec, episodes, shard, actor = scene
    shard.insert(actor.block(5))
    shard.retire(0, below_incarnation=1)
    assert drawable_steps([shard], episodes, spec) == {(0, 0, t) for t in range(5)}
    assert not shard.insert(actor.block(2))
    assert shard.insert(StampedActor(spec, 0, episodes, 1, first_episode=9).block(2))


def test_a_retried_chunk_is_stored_once(scene):
    _, _, shard, actor = scene
    first, second = actor.block(4), actor.block(4)
    assert [shard.insert(c) for c in (first, first, second, first, second)] == [1, 0, 1, 0, 0]
    assert shard.stats().steps_stored == 8


def test_no_window_bridges_a_lost_chunk(scene):
    spec, episodes, shard, actor = scene
    before, _lost, after = actor.block(4), actor.block(4), actor.block(6, end="terminal")
    shard.insert(before)
    shard.insert(after)
    drawn = drawable_steps([shard], episodes, spec, Window((0, 1), 1))
    assert {step for _, _, step in drawn} == {0, 1, 2, 3, 11, 12, 13}


def test_each_frame_is_sent_once_however_many_windows_share_it(scene):
    spec, _, shard, actor = scene
    shard.insert(actor.block(10, end="terminal"))
    (batch,) = make_sampler(spec, [shard]).sample([BatchRequest(500, WINDOW)])
    assert len(batch.frames) == 11 + 1  # And the blank.


def test_the_byte_budget_holds_and_is_reported():
    spec = make_spec()
    shard, actor = make_shard(spec, max_bytes=20_000), StampedActor(spec, 0, {})
    for _ in range(100):
        shard.insert(actor.block(8))
        assert shard.stats().bytes_held <= 20_000
    stats = shard.stats()
    assert stats.bytes_held > 17_000
    assert stats.steps_held + stats.steps_evicted_for_bytes == 800


def test_a_window_longer_than_the_layout_is_refused(scene):
    with pytest.raises(ValueError, match="longer than"):
        scene[2].sample(BatchRequest(1, Window((0,), 4)), np.ones(1, int), None)


def test_past_states_repeat_the_oldest_that_is_held():
    spec, episodes = make_spec(2), {}
    shard, actor = make_shard(spec, capacity=30), StampedActor(spec, 0, episodes)
    for steps, end in [(8, None)] * 4 + [(3, "time limit"), (4, None), (4, "terminal")]:
        shard.insert(actor.block(steps, end))
    oldest = min(
        step for _, episode, step in drawable_steps([shard], episodes, spec) if not episode
    )
    assert oldest > 0
    window = Window((0,), 1, past_states=3)
    (batch,) = make_sampler(spec, [shard]).sample([BatchRequest(90, window)])
    for row, (_, episode, step) in enumerate(check_batch(batch, episodes, spec)):
        found = [read_stamp(batch.frames[stack[row, -1]])[1:] for stack in batch.stacks[1:]]
        assert found == [
            (episode, max(step - back, 0 if episode else oldest)) for back in (1, 2, 3)
        ]
