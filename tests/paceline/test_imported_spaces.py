"""An import stores the frames that the live environment gives, whatever its spaces."""

import functools
import operator

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from space_envs import STEPS, Recital

import paceline
from paceline.data.formats import live_fields
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.envs.gym_observations import leaves
from paceline_actors.tasks import parse_task
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.store import Dataset
from paceline_services.planning.task_facts import probe_here

TASK = "gym:space_envs:Recital"


@pytest.fixture
def no_children(monkeypatch):
    """Each child would add a second."""
    for module in ("replay_dumps", "recording_reader"):
        monkeypatch.setattr(f"paceline.data.formats.{module}.probe_in_child", probe_here)
    monkeypatch.setattr(live_fields, "call_in_new_process", lambda *a: live_fields.answer(*a[2:]))


def arrays_of(env, lone_name="observation"):
    return {
        leaf.name if leaf.path else lone_name: np.array(
            [functools.reduce(operator.getitem, leaf.path, shown) for shown in env.shown]
        )
        for leaf in leaves(env.observation_space)
    }


def padded(actions):
    ends = np.arange(len(actions) + 1) == len(actions)
    steps = {"action": np.insert(actions, 0, 0, 0), "discount": 1.0 - ends}
    return steps | {"reward": np.append(0, np.ones(len(actions)))}


def write_dreamer(env, folder):
    is_choice = isinstance(env.action_space, spaces.Discrete)
    actions = np.eye(env.action_space.n)[env.taken] if is_choice else env.taken
    extra = {"is_last": np.arange(STEPS + 1) == STEPS, "log_height": np.ones(STEPS + 1)}
    extra["info"] = np.array([{}] * (STEPS + 1))
    np.savez(folder / "20240101T000000-ab-5.npz", **arrays_of(env), **padded(actions), **extra)


def write_exorl(env, folder):
    np.savez(folder / f"episode_0_{STEPS}.npz", **arrays_of(env), **padded(env.taken))


def write_robomimic(env, folder):
    with h5py.File(folder / "demos.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["rewards"] = env.taken, np.ones(STEPS)
        for name, rows in arrays_of(env).items():
            rows, name = (
                rows.astype("S") if rows.dtype.kind == "U" else rows,
                name.replace(".", "/"),
            )
            demo[f"obs/{name}"], demo[f"next_obs/{name}"] = rows[:-1], rows[1:]


def write_minari(env, folder):
    space = env.observation_space
    storage = MinariStorage.new(folder / "data", space, env.action_space, jpeg_encoding=False)
    shown = concatenate(space, env.shown, create_empty_array(space, STEPS + 1))
    shown = shown | {"words": list(shown["words"])} if isinstance(shown, dict) else shown
    ends = np.arange(STEPS) == STEPS - 1
    columns = {"rewards": np.ones(STEPS), "terminations": ends, "truncations": ends & False}
    storage.update_episodes([EpisodeBuffer(0, observations=shown, actions=env.taken, **columns)])


@pytest.mark.parametrize("write", [write_dreamer, write_exorl, write_robomimic, write_minari])
@pytest.mark.parametrize(
    ("observes", "acts"),
    [
        ("wide", "box"),
        ("depth", "choice"),
        ("table", "many"),
        ("cell", "choice"),
        ("parts", "several"),
    ],
)
def test_an_import_stores_what_an_actor_would(observes, acts, write, no_children, tmp_path):
    kwargs = {"observes": observes, "acts": acts}
    write(recital := Recital(**kwargs), tmp_path)
    found = paceline.import_data(tmp_path, task=TASK, out=tmp_path / "out", env={"kwargs": kwargs})
    dataset = Dataset(found["path"])
    task, episode = dataset.tasks[TASK], dataset.episode(dataset.entries[0])
    with make_env(parse_task(TASK), EnvConfig(**task.env), seed=0) as env:
        live = [env.reset()[0], *(env.step(action)[0] for action in episode.actions[1:])]
        taken = list(map(env.simulator.actions.env_action, episode.actions[1:]))
    assert np.array_equal(episode.pixels(task.spec), list(map(task.spec.newest_frame, live)))
    np.testing.assert_allclose(taken, recital.taken, atol=1e-6)
    assert found["mean_return"] == STEPS
    assert bool(episode.flags[-1] & TERMINAL) == (write is not write_robomimic)


def test_a_state_beside_the_image_is_left_out_or_used_as_the_task_observes(no_children, tmp_path):
    kwargs = {"observes": "wide", "acts": "box"}
    arrays = arrays_of(env := Recital(**kwargs), "image") | padded(env.taken)
    np.savez(file := tmp_path / "episode.npz", **arrays, observation=np.ones((STEPS + 1, 3, 2)))
    for observes, left_out in (("wide", "observation"), ("table", "image")):
        options = {"task": TASK, "env": {"kwargs": kwargs | {"observes": observes}}}
        found = paceline.import_data(file, out=tmp_path / observes, **options)
        assert list(found["origin"]["left_out"]) == [left_out]


def test_the_parts_of_a_dmc_state_are_joined_in_the_simulators_order(monkeypatch, tmp_path):
    monkeypatch.setattr("paceline.data.formats.replay_dumps.probe_in_child", probe_here)
    state = np.float32(np.random.default_rng(0).normal(size=(STEPS + 1, 5)))
    parts = {"velocity": state[:, 3:], "position": state[:, :3]}
    np.savez(file := tmp_path / "episode.npz", **parts, **padded(np.zeros((STEPS, 1))))
    found = paceline.import_data(file, task="dmc:cartpole_swingup", out=tmp_path / "out")
    dataset = Dataset(found["path"])
    (task,), episode = dataset.tasks.values(), dataset.episode(dataset.entries[0])
    assert task.env["pixels"] is False
    assert np.array_equal(task.spec.fields.unpack(episode.pixels(task.spec)), state)
