"""Each layout is written here as its own project writes it, from episodes with stamped frames."""

import gzip
from dataclasses import replace

import h5py
import numpy as np
import pytest

from paceline.data.formats.drqv2_npz import write_episodes
from paceline.data.formats.readers import open_reader
from paceline_base.errors import InputError
from paceline_replay.columns import STACK_START, TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import TaskInfo
from paceline_replay.spec import EnvSpec

CONTROL = EnvSpec.of_square_image(3, 8, 3, "repeat", discrete=False, action_size=2)
ATARI = EnvSpec.of_square_image(1, 8, 4, "zero", discrete=True, action_size=18)
LENGTHS = [5, 9, 4]


def frame(episode, step, spec=CONTROL):
    pixels = (
        np.full(spec.frame_shape, 7, np.uint8)
        * np.uint8([1, 2, 3])[: spec.frame_shape[0], None, None]
    )
    pixels[:, 0, :2] = episode + 1, step
    return pixels


def action(episode, step):
    """The one taken from that step's frame."""
    return np.float32([episode / 10, (step + 1) / 100])


def reward(episode, step):
    return 100 * episode + step + 1


def dummy_first(episode):
    """The second episode terminates, and the others run out of time."""
    steps = range(LENGTHS[episode])
    return {
        "observation": np.array([frame(episode, t) for t in range(len(steps) + 1)]),
        "action": np.float32([[0, 0], *(action(episode, t) for t in steps)]),
        "reward": np.float32([0, *(reward(episode, t) for t in steps)]),
        "discount": np.float32([1] * len(steps) + [episode != 1]),
    }


def write_drqv2(folder):
    for episode, steps in enumerate(LENGTHS):
        rows = dummy_first(episode)
        history = [[max(t - back, 0) for back in (2, 1, 0)] for t in range(steps + 1)]
        rows["observation"] = rows["observation"][history].reshape(-1, 9, 8, 8)
        rows["reward"], rows["discount"] = rows["reward"][:, None], rows["discount"][:, None]
        np.savez_compressed(folder / f"20240101T000000_{episode + 9}_{steps}.npz", **rows)


def write_dreamer(folder):
    for episode in range(len(LENGTHS)):
        rows = dummy_first(episode)
        rows["image"] = rows.pop("observation").transpose(0, 2, 3, 1)
        if episode:
            rows["is_terminal"] = rows.pop("discount") == 0
        np.savez_compressed(folder / f"2024010{episode}T000000-ab12-501.npz", **rows)


def hdf5_columns(numbers):
    episodes = [dummy_first(episode) for episode in numbers]
    columns = {name: np.concatenate([own[name] for own in episodes]) for name in episodes[0]}
    kinds = np.concatenate([[0.0, *[1] * (LENGTHS[episode] - 1), 2] for episode in numbers])
    return columns | {"step_type": kinds}


def write_rows(path, columns, rows=slice(None)):
    with h5py.File(path, "w") as file:
        for name, column in columns.items():
            file.create_dataset(name, data=column[rows], compression="gzip")


def write_hdf5(folder):
    for name, rows in (("9", slice(11)), ("10", slice(11, None))):  # Split within an episode.
        write_rows(folder / f"{name}.hdf5", hdf5_columns(range(len(LENGTHS))), rows)


def write_dopamine(
    folder, lengths, capacity, checkpoint=0, last_is_over=True, counted=True, is_final=False
):
    rng = np.random.default_rng(0)  # Rows that were never written hold anything.
    store = {
        "observation": rng.integers(256, size=(capacity, 8, 8), dtype=np.uint8),
        "action": np.full(capacity, 99, np.int32),
        "reward": np.full(capacity, np.nan, np.float32),
        "terminal": rng.integers(2, size=capacity, dtype=np.uint8),
    }
    rows = []
    for episode, steps in enumerate(lengths):
        rows += [(0, 0, 0, 0)] * 3
        for t in range(steps):
            ends = t == steps - 1 and (last_is_over or episode < len(lengths) - 1)
            rows.append((frame(episode, t, ATARI)[0], t + 1, reward(episode, t), ends))
    for number, row in enumerate(rows):
        for column, value in zip(store.values(), row, strict=True):
            column[number % capacity] = value
    arrays = {f"$store$_{name}": column for name, column in store.items()}
    added = len(rows) % capacity if is_final else len(rows)
    for name, array in (arrays | ({"add_count": np.array(added)} if counted else {})).items():
        with gzip.open(folder / f"{name}_ckpt.{checkpoint}.gz", "wb") as file:
            np.save(file, array)


def read(folder, spec=CONTROL):
    layout = open_reader(folder)
    layout.env_settings()
    return list(layout.episodes(spec))


@pytest.mark.parametrize("write", [write_drqv2, write_dreamer, write_hdf5])
def test_each_action_and_reward_follows_its_own_frame(write, tmp_path):
    write(tmp_path)
    (tmp_path / "README.md").touch()
    assert open_reader(tmp_path).env_settings().items() >= {"size": 8, "grayscale": False}.items()
    for number, (episode, steps) in enumerate(zip(read(tmp_path), LENGTHS, strict=True)):
        assert np.array_equal(episode.pixels(CONTROL), [frame(number, t) for t in range(steps + 1)])
        assert np.array_equal(episode.actions[1:], [action(number, t) for t in range(steps)])
        assert episode.rewards[1:].tolist() == [reward(number, t) for t in range(steps)]
        assert episode.flags.tolist() == [STACK_START, *[0] * (steps - 1), TERMINAL * (number == 1)]
        assert episode.episode_return == sum(episode.rewards)


def games(folder):
    """(number, steps, complete) of each, once its alignment is checked."""
    found = []
    for episode in read(folder, ATARI):
        pixels, steps = episode.pixels(ATARI), range(episode.steps)
        number = int(pixels[0, 0, 0, 0]) - 1
        shown = [*steps, steps[-1] if episode.complete else len(steps)]
        assert np.array_equal(pixels, [frame(number, t, ATARI) for t in shown])
        assert episode.actions[1:].tolist() == [t + 1 for t in steps]
        assert episode.rewards[1:].tolist() == [reward(number, t) for t in steps]
        assert episode.flags[1:].tolist() == [0] * (len(steps) - 1) + [TERMINAL * episode.complete]
        found.append((number, len(steps), episode.complete))
    return found


def test_dqn_replay_stops_at_the_rows_never_written(tmp_path):
    write_dopamine(tmp_path, [5, 9, 4], capacity=60, last_is_over=False)
    assert games(tmp_path) == [(0, 5, True), (1, 9, True), (2, 3, False)]
    assert open_reader(tmp_path).env_settings()["protocol"] == "sticky"


@pytest.mark.parametrize("capacity", range(24, 58))
def test_dqn_replay_never_joins_two_games_wherever_its_ring_was_cut(capacity, tmp_path):
    lengths = [5, 9, 4, 6, 8, 7]
    write_dopamine(tmp_path, lengths, capacity, last_is_over=False)
    found = games(tmp_path)
    assert len(found) >= 1
    assert all(steps == lengths[number] for number, steps, complete in found if complete)


def test_overlapping_checkpoints_give_each_game_once(tmp_path):
    write_dopamine(tmp_path, [5, 9], 60, checkpoint=9)
    write_dopamine(tmp_path, [5, 9, 4], 60, checkpoint=10)
    assert games(tmp_path) == [(0, 5, True), (1, 9, True), (2, 4, True)]


def test_the_last_checkpoint_is_new_although_its_count_starts_again(tmp_path):
    write_dopamine(tmp_path, [5, 9, 4], 28, checkpoint=0)
    # The fifth game starts in the very row where the second did.
    write_dopamine(tmp_path, [5, 9, 4, 6, 7], 28, checkpoint=1, is_final=True)
    assert games(tmp_path) == [(n, steps, True) for n, steps in enumerate([5, 9, 4, 6, 7])]


def test_without_its_counter_dqn_replay_is_read_with_a_warning(tmp_path, caplog):
    write_dopamine(tmp_path, [5, 9], 20, counted=False)
    assert games(tmp_path) == [(0, 5, True), (1, 9, True)]
    assert "add_count_ckpt.0.gz is missing" in caplog.text


@pytest.mark.parametrize(
    ("write", "name", "spec"),
    [
        (write_drqv2, "20240101T000000_10_9.npz", CONTROL),
        (write_dreamer, "20240102T000000-ab12-501.npz", CONTROL),
        (write_hdf5, "10.hdf5", CONTROL),
        (lambda folder: write_dopamine(folder, [5], 99), "$store$_observation_ckpt.0.gz", ATARI),
        (lambda folder: write_dopamine(folder, [5], 99), "$store$_reward_ckpt.0.gz", ATARI),
    ],
)
@pytest.mark.parametrize("kept_bytes", [0, 30, -6, -40])
def test_a_truncated_file_is_named(write, name, spec, kept_bytes, tmp_path):
    write(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept_bytes])
    with pytest.raises(InputError) as error:
        read(tmp_path, spec)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (write_hdf5, "Import them apart"),
        (lambda folder: (folder / "z.pkl").touch(), "z.pkl is in no layout"),
        (lambda folder: np.savez(folder / "z.npz", x=[1]), "z.npz is in no layout"),
        (lambda folder: np.savez(folder / "z.npz", observation=[{}]), "z.npz: Object arrays"),
        (lambda folder: np.savez(folder / "z.npz", **dummy_first(0)), "z.npz: its observations"),
        (lambda folder: min(folder.iterdir()).rename(folder / "z_1_77.npz"), "says 77 steps"),
    ],
)
def test_a_file_that_does_not_belong_is_named(change, words, tmp_path):
    write_drqv2(tmp_path)
    change(tmp_path)
    with pytest.raises(InputError, match=words):
        read(tmp_path)


def test_the_wrong_task_and_a_missing_shard_are_refused(tmp_path):
    write_hdf5(tmp_path)
    with pytest.raises(InputError, match="2 numbers, and the task's have 6"):
        read(tmp_path, replace(CONTROL, action_size=6))
    (tmp_path / "9.hdf5").unlink()
    with pytest.raises(InputError, match=r"10\.hdf5: it begins within an episode"):
        read(tmp_path)


def test_parts_of_two_episodes_are_not_joined_across_a_missing_shard(tmp_path):
    for shard, start in enumerate(range(0, 42, 14)):
        write_rows(tmp_path / f"{shard}.hdf5", hdf5_columns([0] * 7), slice(start, start + 14))
    assert [episode.steps for episode in read(tmp_path)] == [5] * 7
    (tmp_path / "1.hdf5").unlink()
    with pytest.raises(InputError, match=r"2\.hdf5: it begins within an episode"):
        read(tmp_path)


def write_cut_hdf5(folder, number, rows):
    write_rows(folder / f"{number}.hdf5", hdf5_columns([0, 1]), slice(6 + rows))


def write_cut_npz(folder, number, rows):
    for episode, kept in ((0, 6), (1, rows)):
        own = {name: column[:kept] for name, column in dummy_first(episode).items()}
        own["image"] = own.pop("observation").transpose(0, 2, 3, 1)
        is_last = np.arange(LENGTHS[episode] + 1) == LENGTHS[episode]
        flags = {"is_last": is_last, "is_terminal": np.zeros_like(is_last)}
        np.savez(folder / f"{number}-{episode}-{kept}.npz", **own, **flags)


@pytest.mark.parametrize("write", [write_cut_hdf5, write_cut_npz])
def test_medium_replay_may_stop_within_an_episode(write, tmp_path, caplog):
    for number, rows in enumerate([4, 1, 3]):
        write(tmp_path, number, rows)
    episodes = read(tmp_path)
    found = [(episode.steps, episode.complete) for episode in episodes]
    assert found == [(5, True), (3, False), (5, True), (5, True), (2, False)]
    assert np.array_equal(episodes[1].pixels(CONTROL), [frame(1, t) for t in range(4)])
    assert episodes[1].rewards[1:].tolist() == [reward(1, t) for t in range(3)]
    assert not any((episode.flags & TERMINAL).any() for episode in episodes)
    assert caplog.text.count("ends in the middle of an episode") == 3


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["observations", "actions", "rewards", "terminals"], "in no layout.*Convert it"),  # D4RL
        (["observation/image", "action", "reward", "discount", "step_type"], "in no layout"),
        (["observation", "action", "reward", "discount", "step_type"], "of that kind it has none"),
    ],
)
def test_hdf5_of_another_kind_is_not_called_damaged(names, words, tmp_path):
    write_rows(tmp_path / "other.hdf5", dict.fromkeys(names, np.zeros((4, 3))))
    with pytest.raises(InputError, match=words):
        read(tmp_path)


def test_npz_is_written_as_drqv2_writes_it(tmp_path):
    write_drqv2(tmp_path)
    tasks = {"a": TaskInfo(spec=CONTROL, env={})}
    originals, episodes = open_reader(tmp_path).files, [("a", own) for own in read(tmp_path)]
    assert write_episodes(tmp_path / "out", tasks, episodes) == 3
    for number, (ours, theirs) in enumerate(
        zip(open_reader(tmp_path / "out").files, originals, strict=True)
    ):
        assert ours.stem.split("_")[1:] == [str(number), str(LENGTHS[number])]
        with np.load(ours) as written, np.load(theirs) as expected:
            assert list(written) == list(expected)
            for name in expected:
                np.testing.assert_array_equal(written[name], expected[name], strict=True)


@pytest.mark.parametrize("frame_stack", [3, 4])
def test_grey_frames_and_lost_lives_survive_npz(frame_stack, tmp_path):
    spec, flags = replace(ATARI, frame_stack=frame_stack), np.uint8([0, 0, TERMINAL, 0, 0, 0, 0])
    pixels = np.array([frame(0, t, spec) for t in range(8)])
    episodes = [
        StoredEpisode.encode(spec, pixels, np.arange(7), np.ones(7), own)
        for own in (flags | STACK_START * flags, flags)
    ]
    write_episodes(tmp_path, {"a": TaskInfo(spec=spec, env={})}, [("a", own) for own in episodes])
    assert open_reader(tmp_path).env_settings() == {
        "size": 8,
        "grayscale": True,
        "frame_stack": frame_stack,
    }
    for again, episode in zip(read(tmp_path, spec), episodes, strict=True):
        assert again.frames == episode.frames
        assert np.array_equal([again.flags, again.actions], [episode.flags, episode.actions])


@pytest.mark.parametrize(
    "write",
    [write_drqv2, write_dreamer, write_hdf5, lambda folder: write_dopamine(folder, [5, 6], 30)],
)
def test_an_array_that_no_episode_takes_is_named(write, tmp_path):
    write(tmp_path)
    before, last = open_reader(tmp_path).unused_arrays(), open_reader(tmp_path).files[-1]
    if last.suffix == ".npz":
        with np.load(last) as file:
            arrays = dict(file)
        np.savez(last, **arrays, spare=np.zeros(3))
    elif last.suffix == ".gz":
        last.with_name("$store$_spare_ckpt.0.gz").write_bytes(last.read_bytes())
    else:
        with h5py.File(last, "a") as file:
            file["spare"] = np.zeros(3)
    assert open_reader(tmp_path).unused_arrays() == {*before, "spare"}
    assert not before & {"observation", "image", "action", "reward"}
