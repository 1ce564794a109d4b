import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from stamped_replay import StampedActor, check_batch, make_sampler, make_shard, make_spec

from paceline_replay.ageing import Ageing
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.sampler import split_by_mass
from paceline_replay.trees import SumTree

SPEC = make_spec(frame_stack=1)
WINDOW = Window((0, 1), 1)


def filled(sizes, exponent, episodes, **options):
    shards = [
        make_shard(SPEC, horizon=1, exponent=exponent, seed=index, **options)
        for index in range(len(sizes))
    ]
    for index, size in enumerate(sizes):
        if size:
            shards[index].insert(StampedActor(SPEC, index, episodes).block(size, end="terminal"))
    return shards


def keys(shard, rows, incarnation=0):
    return np.array([[shard, incarnation, row] for row in rows])


@pytest.mark.parametrize(("exponent", "prioritized"), [(0.6, True), (0.0, True), (0.6, False)])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_unequal_shards_sample_as_one_buffer(exponent, prioritized, batch_size):
    sizes, episodes, rng = [3, 0, 40, 12], {}, np.random.default_rng(0)
    sampler = make_sampler(SPEC, filled(sizes, exponent, episodes))
    priorities = {}
    for shard, size in enumerate(sizes):
        values = rng.uniform(0.5, 3, size) * [30, 1, 1, 5][shard]
        priorities |= {(shard, 0, step): value for step, value in enumerate(values)}
        if size:
            sampler.update_priorities(keys(shard, range(size)), values)
    sampler.refresh()
    masses = np.array(list(priorities.values())) ** (exponent * prioritized)
    expected = dict(zip(priorities, masses / masses.sum(), strict=True))

    counts = dict.fromkeys(priorities, 0)
    for _ in range(7000 // batch_size):
        (batch,) = sampler.sample([BatchRequest(batch_size, WINDOW, prioritized)])
        drawn = check_batch(batch, episodes, SPEC)
        assert batch.probabilities == pytest.approx([expected[step] for step in drawn])
        for step in drawn:
            counts[step] += 1
    assert chisquare(list(counts.values()), 7000 * masses / masses.sum()).pvalue > 0.01


def test_reported_probabilities_are_true_even_when_masses_are_stale():
    episodes = {}
    shards = filled([10, 10], 0.0, episodes)
    sampler = make_sampler(SPEC, shards)
    shards[1].insert(StampedActor(SPEC, 5, episodes).block(30, end="terminal"))
    (batch,) = sampler.sample([BatchRequest(20, WINDOW)])
    assert sorted(batch.probabilities) == pytest.approx([0.5 / 40] * 10 + [0.5 / 10] * 10)


@given(st.lists(st.floats(0, 1e12), min_size=1, max_size=9).filter(any), st.integers(1, 999))
def test_a_split_is_whole_and_within_one_of_each_share(masses, size):
    masses = np.array(masses)
    (counts,) = split_by_mass(size, masses, np.random.default_rng(0))
    assert counts.sum() == size
    assert (abs(counts - masses / masses.sum() * size) < 1 + 1e-9).all()
    assert not counts[masses == 0].any()


def test_a_late_priority_never_lands_on_the_slots_next_owner():
    (shard,) = filled([8], 1.0, {}, capacity=8)
    sampler, actor = make_sampler(SPEC, [shard]), StampedActor(SPEC, 1, {})
    for _ in range(2):
        shard.insert(actor.block(8, end="terminal"))
    sampler.update_priorities(keys(0, range(8)), np.full(8, 99.0))
    sampler.update_priorities(keys(0, [20], incarnation=3), np.array([99.0]))
    sampler.refresh()
    assert (shard.stats().mass, shard.stats().stale_updates) == (8, 9)


def test_new_steps_get_the_maximum_of_all_shards_and_it_dies_with_its_outlier():
    shards = filled([4, 4], 1.0, {})
    sampler, actor = make_sampler(SPEC, shards), StampedActor(SPEC, 7, {})

    def mass_of_a_new_step():
        sampler.refresh()
        sampler.refresh()
        before = shards[1].stats().mass
        shards[1].insert(actor.block(1, end="terminal"))
        return shards[1].stats().mass - before

    sampler.update_priorities(keys(0, [0, 1]), np.array([1000.0, 2.0]))
    assert mass_of_a_new_step() == 1000
    sampler.update_priorities(keys(0, [0]), np.array([0.5]))
    assert mass_of_a_new_step() == 2


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1.0])
def test_bad_priorities_are_refused_and_poison_nothing(bad):
    (shard,) = filled([4], 0.5, {})
    sampler = make_sampler(SPEC, [shard])
    with pytest.raises(ValueError, match="finite and not negative"):
        sampler.update_priorities(keys(0, [0, 1]), np.array([4.0, bad], np.float32))
    sampler.refresh()
    assert shard.stats().mass == 4


def test_a_step_with_no_error_stays_drawable():
    (shard,) = filled([1], 1.0, {})
    sampler = make_sampler(SPEC, [shard])
    sampler.update_priorities(keys(0, [0]), np.zeros(1))
    assert sampler.sample([BatchRequest(2, WINDOW, True)])[0].probabilities.tolist() == [1, 1]


def test_empty_replay_answers_at_once():
    assert make_sampler(SPEC, filled([0, 0], 0.5, {})).sample([BatchRequest(4, WINDOW)]) is None


def test_the_sum_tree_neither_drifts_nor_finds_an_empty_slot():
    tree, rng = SumTree(1000), np.random.default_rng(0)
    for _ in range(300):
        tree.set(rng.integers(1000, size=200), 10 ** rng.uniform(-12, 12, 200))
    tree.set(np.arange(1000), 0.0)
    assert tree.root == 0
    tree.set(np.array([3, 500]), np.array([0.1, 0.2]))
    assert tree.find(np.array([0, 0.0999, 0.1, tree.root, 1e9])).tolist() == [3, 3, 500, 500, 500]


@pytest.mark.parametrize("shard_count", [1, 2])
def test_an_aged_draw_follows_priority_times_the_weight_of_its_age(shard_count):
    ageing, episodes, rng = (
        Ageing(0.95, 0.1).of_one_shard(shard_count),
        {},
        np.random.default_rng(0),
    )
    shards = [
        make_shard(SPEC, 60, horizon=1, exponent=0.5, seed=index, ageing=ageing)
        for index in range(shard_count)
    ]
    actors, priorities = [StampedActor(SPEC, n, episodes) for n in range(shard_count)], {}
    sampler = make_sampler(SPEC, shards)
    for episode in range(40):  # Many laps of the ring.
        for index, shard in enumerate(shards):
            shard.insert(actors[index].block(5, end="terminal"))
            values = rng.uniform(1, 9, 5)
            priorities |= {(index, episode, step): value for step, value in enumerate(values)}
            sampler.update_priorities(keys(index, range(6 * episode, 6 * episode + 5)), values)
        if episode % 3 == 0:
            sampler.refresh()
    held = {step: priority for step, priority in priorities.items() if step[1] >= 28}
    ages = np.array([shard_count * (199 - 5 * episode - step) for _, episode, step in held])
    masses = np.sqrt(list(held.values())) * np.maximum(0.1, 0.95**ages)
    expected = dict(zip(held, masses / masses.sum(), strict=True))

    (batch,) = sampler.sample([BatchRequest(5000, WINDOW, prioritized=True)])
    drawn = check_batch(batch, episodes, SPEC)
    assert batch.probabilities == pytest.approx([expected[step] for step in drawn])
    assert [drawn.count(step) for step in held] == pytest.approx(
        5000 * masses / masses.sum(), abs=2
    )
    (uniform,) = sampler.sample([BatchRequest(50, WINDOW)])
    assert uniform.probabilities == pytest.approx(1 / len(held))
