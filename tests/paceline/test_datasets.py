"""`paceline data`, from simulators and runs to files and back."""

import json
import shutil

import numpy as np
import pytest
from runs import Command
from toy_envs import read_stamp

import paceline
from paceline_replay.datasets.episode import stack_frames
from paceline_replay.datasets.store import Dataset

pytestmark = pytest.mark.usefixtures("no_pictures")

STAMPED = "gym:toy_envs:Stamped-v0"
TOY = {"preset": "smoke", "env.size": 24}


def data(*arguments, code=0):
    with Command("data", *arguments) as command:
        command.finish(code)
        return command.stderr if code else json.loads(command.stdout)


def stamps(path):
    dataset = Dataset(path)
    spec = dataset.tasks[STAMPED].spec
    return [list(map(read_stamp, dataset.episode(e).pixels(spec))) for e in dataset.entries]


@pytest.mark.long
def test_scripted_episodes_on_ray_are_those_of_one_process(tmp_path):
    options = ["--policy", "scripted", "--noise", "0.1", "--preset", "smoke", "--episodes", "2"]
    tasks = ["metaworld:reach", "metaworld:door-open"]
    found = data("collect", *tasks, *options, "--actors", "2", "--out", tmp_path / "ray", "--json")
    assert (found["episodes"], found["steps"], found["success_rate"]) == (4, 200, 1)
    assert found["tasks"] == tasks
    assert data("info", tmp_path / "ray", "--json") == found
    paceline.collect_data(
        tasks,
        policy="scripted",
        noise=0.1,
        preset="smoke",
        episodes=2,
        serial=True,
        out=tmp_path / "here",
    )
    assert Dataset(tmp_path / "here").sha256 == Dataset(tmp_path / "ray").sha256


def test_atari_keeps_its_score_and_comes_back_from_npz(tmp_path):
    first = paceline.collect_data(
        "atari:MsPacman", episodes=1, serial=True, preset="cpu", out=tmp_path / "a"
    )
    assert (
        data("export", tmp_path / "a", "--format", "npz", "--out", tmp_path / "npz", "--json")[
            "episodes"
        ]
        == 1
    )
    again = data(
        "import", tmp_path / "npz", "--task", "atari:mspacman", "--out", tmp_path / "b", "--json"
    )
    assert (first["returns_clipped"], again["returns_clipped"]) == (False, True)
    assert first["mean_return"] >= 10 * again["mean_return"] > 0
    assert (tmp_path / "a/episodes.bin").read_bytes() == (tmp_path / "b/episodes.bin").read_bytes()
    message = data(
        "import", tmp_path / "npz", "--task", "atari:Pong", "--out", tmp_path / "c", code=2
    )
    assert ".npz: it has an action that is not one of the task's 6" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "npz"]


def test_stored_steps_replay_in_the_simulator(tmp_path):
    task = "dmc:cartpole_balance"
    paceline.collect_data(task, episodes=1, serial=True, preset="smoke", out=tmp_path / "data")
    dataset = Dataset(tmp_path / "data")
    info, episode = dataset.tasks[task], dataset.episode(dataset.entries[0])
    from paceline_services.planning.seeds import derive_seed, whole_seeds

    with paceline.make_env(task, **info.env) as env:
        seen = [
            env.reset(seed=whole_seeds(derive_seed(0, f"collect {task}", 0).spawn(1)[0], 1)[0])[0]
        ]
        for action, reward in zip(episode.actions[1:], episode.rewards[1:], strict=True):
            observation, earned, *_ = env.step(action)
            assert earned == pytest.approx(reward)
            seen.append(observation)
    assert np.array_equal(stack_frames(info.spec, episode.pixels(info.spec), episode.flags), seen)


def train(run, **options):
    small = {"agent.encoder": "small", "eval.video": False, "frames": 420, "serial": True}
    return paceline.train(STAMPED, out=run, **TOY | small | options)


@pytest.mark.parametrize("options", [{}, {"shards": 2, "replay.compress": False}])
def test_a_runs_replay_is_exported_whole_or_up_to_a_frame(options, tmp_path):
    run = train(tmp_path / "run", **options)
    whole = paceline.export_data(run, out=tmp_path / "whole")
    early = data("export", run.path, "--frames", "133", "--out", tmp_path / "early", "--json")
    assert (whole["steps"], early["steps"]) == (420, 133)
    assert whole["episodes"] - whole["unfinished_episodes"] == 8
    episodes = stamps(tmp_path / "whole")
    assert all(own == [(own[0][0], step) for step in range(len(own))] for own in episodes)
    assert all(
        any(own == other[: len(own)] for other in episodes) for own in stamps(tmp_path / "early")
    )
    if not options:
        played = paceline.collect_data(
            STAMPED, policy=run, noise=1, episodes=2, serial=True, out=tmp_path / "played"
        )
        assert 10 < played["mean_return"] < 40  # Each action of 1 earns 1.


def test_what_replay_has_evicted_is_said(tmp_path, caplog):
    run = train(tmp_path / "run", **{"replay.capacity": 200})
    assert 100 <= paceline.export_data(run, out=tmp_path / "rest")["steps"] <= 200
    assert "had evicted the first" in caplog.text
    assert all(own[0][1] == 0 for own in stamps(tmp_path / "rest"))
    with pytest.raises(paceline.InputError, match="evicted the run's first"):
        paceline.export_data(run, frames=100, out=tmp_path / "early")
    assert not (tmp_path / "early").exists()


def test_a_copied_dataset_cannot_make_a_run_import_its_module(tmp_path):
    paceline.collect_data(STAMPED, episodes=1, serial=True, out=tmp_path / "own", **TOY)
    shutil.copytree(tmp_path / "own", tmp_path / "copy")
    with pytest.raises(paceline.InputError, match="--trust"):
        paceline.imitate(tmp_path / "copy", preset="smoke", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policy": "scripted"}, "Only Meta-World"),
        ({"policy": "expert"}, "is no run"),
        ({"episodes": 0}, "--episodes=0 is not valid"),
        ({"noise": 2}, "at most 1"),
        ({"task": "set:dmc"}, "Unknown task set"),
        ({"replay.capacity": 5}, "means nothing to `paceline data collect`"),
        ({"env.sise": 5}, "Did you mean env.size"),
    ],
)
def test_bad_input_names_the_fix(options, words, tmp_path):
    with pytest.raises(paceline.InputError, match=words):
        paceline.collect_data(
            **{"task": "atari:Pong", "episodes": 1, "out": tmp_path / "d"} | options
        )
    assert not list(tmp_path.iterdir())
