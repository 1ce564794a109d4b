"""Properties of data that goes out and comes in again, and of the names that users give fields."""

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import paceline
from paceline_replay.datasets.store import Dataset

pytestmark = pytest.mark.usefixtures("no_pictures")

# HDF5 itself takes any name but one with a slash or a NUL, or a lone dot.
NAMES = st.one_of(
    st.sampled_from(
        ["a.b", "a b", "=1+1", "größe", "action", "reward", "image", "index", "0", "$x"]
    ),
    st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=8),
).filter(lambda name: name not in (".", "object") and not name.endswith("_image"))


def write_recording(path, vector, camera, lengths, seed):
    rng = np.random.default_rng(seed)
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(lengths):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["rewards"] = rng.normal(0, 50, (steps, 2)), rng.normal(size=steps)
            observed = demo.create_group("obs")
            observed[vector] = rng.normal(0, 1e3, (steps, 3)).astype(np.float32)
            observed[camera] = rng.integers(
                256, size=(steps, 24, 24, 1 + seed % 2 * 2), dtype=np.uint8
            )
    return paceline.import_data(path, out=path.with_suffix(""), env={"size": 24})["path"]


def steps_of(path):
    """For each episode: each step's observations, its action in its own units, and its reward."""
    dataset = Dataset(path)
    (task,) = dataset.tasks.values()
    for episode in map(dataset.episode, dataset.entries):
        observations = task.spec.fields.unpack(episode.pixels(task.spec)[:-1])
        actions = np.array(list(map(task.action_range.env_action, episode.actions[1:])))
        yield observations, actions, episode.rewards[1:]


@pytest.mark.parametrize("kind", ["lerobot", "minari"])
@settings(max_examples=12)
@given(
    st.lists(NAMES, min_size=2, max_size=2, unique=True),
    st.lists(st.integers(2, 9), min_size=1, max_size=3),
)
def test_an_export_imports_as_the_same_episodes(kind, tmp_path_factory, names, lengths):
    folder = tmp_path_factory.mktemp(kind)
    original = write_recording(folder / "arm.hdf5", *names, lengths, seed=sum(lengths))
    exported = paceline.export_data(original, out=folder / "out", format=kind)["path"]
    again = paceline.import_data(exported, out=folder / "again", env={"size": 24})["path"]
    for before, after in zip(steps_of(original), steps_of(again), strict=True):
        assert before[0].keys() == after[0].keys() == set(names)
        assert all(np.array_equal(before[0][name], after[0][name]) for name in names)
        assert np.allclose(before[1], after[1], atol=1e-4) and np.array_equal(before[2], after[2])


@settings(max_examples=6)
@given(st.lists(NAMES, min_size=2, max_size=2, unique=True))
def test_a_fields_name_survives_import_training_export_and_loading(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("names")
    data = write_recording(folder / "arm.hdf5", *names, [5, 6], seed=0)
    run = paceline.imitate(
        data, preset="smoke", updates=1, out=folder / "run", eval={"video": False}
    )
    observations = next(steps_of(data))[0]
    described = paceline.export(run, out=folder / "policy.pt2")
    assert list(described["inputs"]) == sorted(names)
    inputs = [torch.tensor(observations[name]) for name in described["inputs"]]
    exported = torch.export.load(described["path"]).module()(*inputs)
    assert np.allclose(exported, paceline.load_policy(run)(observations), atol=1e-2)
