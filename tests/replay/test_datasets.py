import json
from collections import Counter

import numpy as np
import psutil
import pytest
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
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.store import Dataset, TaskInfo, write_dataset
from paceline_replay.spec import EnvSpec

NEAR = Window((0, 3), 8, nearby=(3, 5))


def stamped(folder, lengths, spec=None):
    spec, oracle, episodes = spec or make_spec(), {}, []
    actor = StampedActor(spec, 0, oracle)
    for number, steps in enumerate(lengths):
        end = ("terminal", "time limit")[number % 2]
        chunk = actor.block(steps, end, lose_life_at=11, restart_stack=number % 2)
        columns = (chunk.frames, chunk.columns)
        episodes.append(("gym:a", StoredEpisode(*columns, float(chunk.rewards.sum()), None, True)))
    return write_dataset(folder, {"gym:a": TaskInfo(spec=spec, env={})}, episodes, {}), oracle


def flat(folder, task, action_size=2, steps=5, size=4, level=0, successes=(None,), discrete=False):
    """Every pixel is `level`, and every action 1."""
    spec = EnvSpec.of_square_image(1, size, 2, "repeat", discrete, action_size)
    pixels = np.full((steps + 1, *spec.frame_shape), level, np.uint8)
    columns = np.ones((steps, *spec.action_shape)), np.ones(steps), np.zeros(steps)
    episodes = [
        (task, StoredEpisode.encode(spec, pixels, *columns, episode_return=number, success=success))
        for number, success in enumerate(successes)
    ]
    return write_dataset(folder, {task: TaskInfo(spec=spec, env={})}, episodes, {})


def draw(datasets, window, count):
    mixture = Mixture(datasets)
    sampler = make_sampler(mixture.spec, mixture.shards(np.random.SeedSequence))
    return sampler.sample([BatchRequest(count, window)])[0]


@pytest.mark.parametrize("padding", ["repeat", "zero"])
def test_windows_from_disk_are_those_of_live_replay(padding, tmp_path):
    spec, lengths = make_spec(4, padding), [1, 70, 33, 2, 14]
    dataset, oracle = stamped(tmp_path / "data", lengths, spec)
    batch = draw([dataset], Window((0, 1, 5), 6), 3 * sum(lengths))
    drawn = check_batch(batch, oracle, spec)
    assert Counter(drawn) == {(0, e, t): 3 for e, steps in enumerate(lengths) for t in range(steps)}
    assert batch.columns["returns_to_go"].tolist() == [
        sum(oracle[a, e].rewards[t:]) for a, e, t in drawn
    ]


def nearby_pairs(batch):
    positives, negatives = (batch.frames[stacks[:, -1]] for stacks in batch.stacks[1:])
    return list(zip(map(read_stamp, positives), map(read_stamp, negatives), strict=True))


def test_a_nearby_state_is_uniform_over_the_window_within_its_episode(tmp_path):
    lengths = [10, 1, 4, 10]
    dataset, _ = stamped(tmp_path / "data", lengths)
    counts = Counter(nearby_pairs(draw([dataset], NEAR, 20_000)))
    for positive in {positive for positive, _ in counts}:
        _, episode, step = positive
        others = range(max(0, step - 5), min(lengths[episode], step + 5) + 1)
        own = {negative: n for (p, negative), n in counts.items() if p == positive}
        assert own.keys() == {(0, episode, t) for t in others if t != step}
        assert len(own) == 1 or chisquare(list(own.values())).pvalue > 1e-4


def test_in_live_replay_a_nearby_state_is_never_evicted_or_another_episodes():
    spec = make_spec()
    shard, oracle = make_shard(spec, capacity=40, horizon=8), {}
    actors, sampler = [StampedActor(spec, n, oracle) for n in range(2)], make_sampler(spec, [shard])
    pairs = []
    for turn in range(60):
        shard.insert(actors[turn % 2].block(4, "time limit" if turn % 13 == 12 else None))
        for batch in sampler.sample([BatchRequest(50, NEAR)]) or []:
            for stack in batch.stacks[2]:
                *earlier, (actor, episode, step) = map(read_stamp, batch.frames[stack])
                assert earlier == [(actor, episode, max(step - back, 0)) for back in (2, 1)]
            pairs += nearby_pairs(batch)
    assert len(pairs) > 1000
    assert all(a[:2] == b[:2] and 1 <= abs(a[2] - b[2]) <= 5 for a, b in pairs)


def test_each_domain_owns_a_slice_of_the_actions(tmp_path):
    tasks = {"dmc:walker_run": 3, "dmc:finger_spin": 2, "dmc:walker_walk": 3}
    datasets = [flat(tmp_path / str(n), *task, level=n) for n, task in enumerate(tasks.items())]
    batch = draw(datasets, Window((0,), 1), 30)
    levels = batch.frames[batch.stacks[0, :, -1], 0, 0, 0].tolist()
    assert Counter(levels) == {0: 10, 1: 10, 2: 10}
    expected = [[0, 0, 0, 1, 1] if level == 1 else [1, 1, 1, 0, 0] for level in levels]
    assert batch.actions[:, 0].tolist() == expected


def test_each_game_owns_a_range_of_the_actions(tmp_path):
    games = [flat(tmp_path / g, f"atari:{g}", n, discrete=True) for g, n in (("A", 6), ("B", 4))]
    assert set(draw(games, Window((0,), 1), 10).actions[:, 0]) == {1, 7}
    assert Mixture(games).spec.action_size == 10


def test_what_cannot_be_mixed_is_named(tmp_path):
    first = flat(tmp_path / "first", "dmc:walker_run")
    for others, options, words in [
        ([flat(tmp_path / "large", "dmc:cup_catch", size=8)], {}, r"large dmc:cup_catch.*8×8"),
        ([flat(tmp_path / "keys", "atari:Pong", discrete=True)], {}, "discrete"),
        ([flat(tmp_path / "wide", "dmc:walker_run", 3)], {}, "other actions"),
        ([Dataset(first.path)], {}, "twice"),
        ([], {"tasks": ["atari:Pong"]}, "no atari:Pong. It has dmc:walker_run"),
        ([], {"demos": 2}, "1 whole episodes"),
    ]:
        with pytest.raises(InputError, match=words):
            Mixture([first, *others], **options)


def test_demonstrations_are_the_first_episodes_with_failures_last(tmp_path, caplog):
    data = [flat(tmp_path / "data", "metaworld:push", successes=[False, True, False, True, True])]
    assert [entry.episode_return for entry in Mixture(data, demos=2).entries] == [1, 3]
    assert not caplog.text
    assert [entry.episode_return for entry in Mixture(data, demos=4).entries] == [1, 3, 4, 0]
    assert "1 of the 4" in caplog.text


def test_frames_stay_on_disk(tmp_path):
    def private_bytes():
        memory = psutil.Process().memory_info()
        return memory.rss - memory.shared

    spec = EnvSpec.of_square_image(1, 200, 1, "repeat", True, 2)
    pixels = np.random.default_rng(0).integers(256, size=(51, *spec.frame_shape), dtype=np.uint8)
    episode = StoredEpisode.encode(spec, pixels, *np.zeros((3, 50)))
    tasks = {"gym:a": TaskInfo(spec=spec, env={})}
    small, large = (
        write_dataset(tmp_path / str(n), tasks, [("gym:a", episode)] * n, {}) for n in (1, 100)
    )
    draw([small], Window((0,), 1), 8)  # Loads the compiled loops.
    before = private_bytes()
    sampler = make_sampler(spec, Mixture([large]).shards(np.random.SeedSequence))
    for _ in range(300):
        sampler.sample([BatchRequest(8, Window((0,), 1))])
    assert private_bytes() - before < 0.1 * large.bytes


@pytest.mark.parametrize("fault", ["flip", "cut", "index", "newer", "steps"])
def test_damage_is_found_before_any_draw(fault, tmp_path):
    dataset, _ = stamped(tmp_path / "data", [5, 5])
    index, episodes = dataset.path / "dataset.json", dataset.path / "episodes.bin"
    data, content = bytearray(episodes.read_bytes()), json.loads(index.read_text())
    data[-3] ^= fault == "flip"
    episodes.write_bytes(data[:-1] if fault == "cut" else data)
    content["format"] += fault == "newer"
    content["episodes"][0]["steps"] += fault == "steps"
    index.write_text("[" if fault == "index" else json.dumps(content))
    with pytest.raises(InputError, match="Upgrade" if fault == "newer" else "data is damaged"):
        draw([Dataset(dataset.path)], Window((0,), 1), 2)


def test_a_write_that_fails_leaves_nothing_and_none_overwrites(tmp_path):
    dataset, _ = stamped(tmp_path / "data", [5])

    def episodes():
        yield "gym:a", dataset.episode(dataset.entries[0])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(tmp_path / "new", dataset.tasks, episodes(), {})
    with pytest.raises(InputError, match="not an empty directory"):
        write_dataset(dataset.path, dataset.tasks, episodes(), {})
    assert list(tmp_path.iterdir()) == [dataset.path]
