"""Extra columns, sequences, write-backs and statistics, against a plain-list oracle."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from stamped_replay import (
    StampedActor,
    check_batch,
    make_sampler,
    make_shard,
    make_spec,
    read_stamp,
)

from paceline_base.errors import InputError
from paceline_replay.batch import BatchRequest, Window, require_windows_fit
from paceline_replay.columns import Column, Schema, Statistic
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.store import TaskInfo, write_dataset
from paceline_replay.shard import ShardLayout
from paceline_services.checkpoints.episodes import replay_episodes
from paceline_services.checkpoints.shard_service import ShardService
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.planning.role_plans import ShardPlan

SPEC = make_spec(2, "zero")


def schema_of(every_steps, writable=False, **statistics):
    place = Column((3,), "int64", writable=writable)
    state = Column((1, 2), every_steps=every_steps, writable=writable)
    return Schema({"place": place, "state": state}, statistics)


def check_sequences(batch, episodes, every_steps, added=0):
    """Compares each sequence with the oracle's. Returns the stamps of the steps drawn."""
    burn_in, steps, columns = batch.window.burn_in_steps, batch.window.steps, batch.columns
    drawn = []
    for row in range(len(batch.keys)):
        actor, episode, t = read_stamp(batch.frames[batch.stacks[burn_in, row, -1]])
        record = episodes[actor, episode]
        end, span = len(record.actions), range(t - burn_in, t + steps)
        states = [min(max(k, 0), end) for k in range(span.start, span.stop + 1)]
        stacks = [[read_stamp(batch.frames[i]) for i in stack] for stack in batch.stacks[:, row]]
        assert stacks == [
            [None if k in record.stack_starts else (actor, episode, k - 1), (actor, episode, k)]
            for k in states
        ]
        assert columns["is_first"][row].tolist() == [k == 0 for k in states]
        assert columns["mask"][row].tolist() == [0 <= k < end for k in span]
        assert columns["terminal"][row].tolist() == [k in record.terminal_steps for k in span]
        for name, values in (("actions", record.actions), ("rewards", record.rewards)):
            assert columns[name][row].tolist() == [values[k] if 0 <= k < end else 0 for k in span]
        assert columns["place"][row].tolist() == [
            [actor + 1 + added, episode + added, k + added] if 0 <= k < end else [0] * 3
            for k in span
        ]
        assert columns["state"][row, :, 0].tolist() == [
            [episode + 0.5 + added, k + 0.5 + added] if 0 <= k < end else [0, 0]
            for k in span[::every_steps]
        ]
        assert t % every_steps == 0 and columns["lengths"][row] == min(steps, end - t)
        drawn.append((actor, episode, t))
    return drawn


def every_window(sampler, window):
    """Draws are stratified, so a batch of twice the drawable steps holds each of them."""
    sampler.refresh()
    count = 2 * sum(stats.drawable for stats in sampler.stats)
    return sampler.sample([BatchRequest(count, window)])[0] if count else None


CHUNKS = st.tuples(
    st.integers(0, 1),
    st.integers(1, 9),
    st.sampled_from([None, None, None, "terminal", "time limit"]),
    st.sampled_from([None, None, 0, 2]),
)


@given(st.lists(CHUNKS, min_size=1, max_size=25), st.integers(1, 3), st.integers(0, 2))
def test_sequences_are_whole_through_lost_lives_and_a_wrapping_ring(chunks, every, burn_ins):
    window, schema, episodes = Window.sequence(4, burn_ins * every), schema_of(every), {}
    shard = make_shard(SPEC, 40, 4, schema=schema, burn_in_steps=window.burn_in_steps)
    actors = [StampedActor(SPEC, n, episodes, schema=schema) for n in range(2)]
    sampler = make_sampler(SPEC, [shard])
    for actor, steps, end, lost_life in chunks:
        shard.insert(actors[actor].block(steps, end, lost_life, restart_stack=bool(lost_life)))
        if batch := every_window(sampler, window):
            check_sequences(batch, episodes, every)


def filled(schema, shards, make=make_shard, lengths=(1, 7, 12, 3, 9)):
    episodes, numbers = {}, range(shards)
    actor = StampedActor(SPEC, 0, episodes, schema=schema)
    shards = [make(SPEC, 1000, 4, seed=n, schema=schema, burn_in_steps=3) for n in numbers]
    for steps in lengths:
        for size, end in ((steps // 2, None), (steps - steps // 2, "terminal")):
            if size:
                chunk = actor.block(size, end, lose_life_at=1)
                shards[chunk.shard(len(shards))].insert(chunk)
    return shards, episodes


WINDOW = Window.sequence(4, 3)
ALL_STARTS = {(0, e, t) for e, steps in enumerate((1, 7, 12, 3, 9)) for t in range(0, steps, 3)}


def test_every_step_that_has_a_state_starts_a_sequence_equally_often():
    shards, episodes = filled(schema_of(3), 2)
    drawn = check_sequences(every_window(make_sampler(SPEC, shards), WINDOW), episodes, 3)
    assert Counter(drawn) == dict.fromkeys(ALL_STARTS, 2)


def service(spec, capacity, horizon, seed, **extras):
    return ShardService(
        ShardPlan(ShardLayout(spec, capacity, 2**40, horizon, 0, **extras), 0), seed, 0
    )


def add_to_all(sampler, amount):
    batch = every_window(sampler, WINDOW)
    written = {name: batch.columns[name] + amount for name in ("place", "state")}
    sampler.write_back(batch.keys, written)
    sampler.refresh()


@pytest.mark.parametrize("shards_after", [2, 3])
def test_written_values_reach_later_draws_checkpoints_and_datasets(shards_after, tmp_path):
    schema, checkpoints = schema_of(3, writable=True), Checkpoints(tmp_path / "run")
    shards, episodes = filled(schema, 2, service)
    sampler = make_sampler(SPEC, shards, written_window=WINDOW)
    for added in (10, 20):  # The second save writes no chunk again.
        add_to_all(sampler, 10)
        check_sequences(every_window(sampler, WINDOW), episodes, 3, added)
        checkpoints.save(shards, lambda: {"arrays": {}}, {})
    restored, checkpoint = filled(schema, shards_after, service, ())[0], checkpoints.load()
    for index, shard in enumerate(restored):
        checkpoints.restore_shard(shard, index, shards_after)
    batch = every_window(make_sampler(SPEC, restored), WINDOW)
    assert set(check_sequences(batch, episodes, 3, 20)) == ALL_STARTS

    task = {"gym:a": TaskInfo(spec=SPEC, env={}, columns=schema_of(3).extras)}
    stored = (("gym:a", e) for e in replay_episodes(checkpoint, checkpoints.storage, SPEC, None))
    data = Mixture([write_dataset(tmp_path / "data", task, stored, {})])
    data.require_columns(schema_of(3))
    batch = every_window(make_sampler(SPEC, data.shards(np.random.SeedSequence, schema)), WINDOW)
    assert set(check_sequences(batch, episodes, 3, 20)) == ALL_STARTS


def test_a_late_write_never_lands_on_a_slots_new_owner():
    schema, episodes = schema_of(3, writable=True), {}
    shard = make_shard(SPEC, 12, 4, schema=schema, burn_in_steps=3)
    actor = StampedActor(SPEC, 0, episodes, schema=schema)
    sampler = make_sampler(SPEC, [shard], written_window=WINDOW)
    shard.insert(actor.block(11, "terminal"))
    old = every_window(sampler, WINDOW)
    for _ in range(2):  # The ring has 24 slots, so the last of these takes the first one's.
        shard.insert(actor.block(11, "terminal"))
    sampler.write_back(old.keys, {"state": old.columns["state"] - 99})
    assert {e for _, e, _ in check_sequences(every_window(sampler, WINDOW), episodes, 3)} == {2}


def test_a_statistic_covers_the_held_steps_of_all_shards_and_forgets_an_evicted_outlier():
    kinds = {kind: Statistic("rewards", kind) for kind in ("mean", "mean_absolute", "mean_square")}
    schema = schema_of(2, **kinds, states=Statistic("state"))
    shards = [make_shard(SPEC, 10, 2, schema=schema) for _ in range(2)]
    actor, rng, held = StampedActor(SPEC, 0, {}, schema=schema), np.random.default_rng(0), []
    for number in range(7):
        chunk = actor.block(5, "terminal")
        chunk.rewards[1:] = 1e30 if number == 0 else rng.normal(size=5)
        shards[number % 2].insert(chunk)
        held = [*held[-3:], chunk]
    rewards = np.concatenate([chunk.rewards[1:] for chunk in held])
    batch = every_window(make_sampler(SPEC, shards), Window((0,), 1))
    expected = [rewards.mean(), np.abs(rewards).mean(), np.square(rewards).mean()]
    expected.append(np.mean([chunk.columns["state"] for chunk in held]))
    assert [batch.columns[name][0] for name in schema.statistics] == pytest.approx(expected, 1e-5)


def test_data_that_lacks_a_column_needs_its_fill_and_another_layout_is_refused(tmp_path):
    chunk = StampedActor(SPEC, 0, {}, schema=schema_of(2)).block(5, "terminal")
    task = {"gym:a": TaskInfo(spec=SPEC, env={}, columns=schema_of(2).extras)}
    episode = StoredEpisode(chunk.frames, chunk.columns, 0, None, True)
    data = Mixture([write_dataset(tmp_path / "data", task, [("gym:a", episode)], {})])
    for schema, words in [
        (Schema({"chance": Column()}), "needs the column chance"),
        (schema_of(3), "state .* is not the one"),
        (schema_of(2, writable=True), "read-only"),
    ]:
        with pytest.raises(InputError, match=words):
            data.require_columns(schema)
    data.require_columns(schema := Schema({"chance": Column(fill=0.25)}))
    sampler = make_sampler(SPEC, data.shards(np.random.SeedSequence, schema))
    assert (every_window(sampler, Window((0,), 1)).columns["chance"] == 0.25).all()


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Column(dtype="str"), "cannot be stored"),
        (lambda: Column((0,)), "cannot be stored"),
        (lambda: Column(every_steps=0), "cannot be stored"),
        (lambda: Column(dtype="int64", fill=np.nan), "cannot be stored"),
        (lambda: Schema({"rewards": Column()}), "already has"),
        (lambda: Schema({"a": Column()}, {"a": Statistic("a")}), "already has"),
        (lambda: Schema({}, {"a": Statistic("rewards", "median")}), "must be the mean"),
        (lambda: require_windows_fit(schema_of(3), [Window((0,), 3)]), "Window.sequence"),
        (lambda: require_windows_fit(schema_of(3), [Window.sequence(2)]), "at least 3"),
        (lambda: require_windows_fit(schema_of(3), [Window.sequence(3, 2)]), "multiple of 3"),
        (lambda: schema_of(1).complete({"typo": np.ones(1)}, 1), "Declare it"),
        (lambda: schema_of(1).complete({}, 1), "no value for place"),
        (lambda: schema_of(1).complete({"place": np.full((1, 3), 0.5)}, 1), "takes int64"),
        (lambda: Schema({"a": Column(dtype="uint8")}).complete({"a": np.array([300])}, 1), "uint8"),
    ],
)
def test_a_declaration_or_a_value_that_would_mislead_is_refused(declare, words):
    with pytest.raises(InputError, match=words):
        declare()


def test_a_plain_window_starts_at_any_step_though_sequences_start_at_few():
    schema, episodes = schema_of(every_steps=4), {}
    shard = make_shard(SPEC, horizon=4, schema=schema)
    actor = StampedActor(SPEC, 0, episodes, schema=schema)
    for steps in (1, 6, 8, 11):
        shard.insert(actor.block(steps, end="terminal"))
    (batch,) = make_sampler(SPEC, [shard]).sample([BatchRequest(2600, Window((0, 2), 2))])
    counts = Counter(check_batch(batch, episodes, SPEC))
    assert len(counts) == 26 and chisquare(list(counts.values())).pvalue > 0.01
