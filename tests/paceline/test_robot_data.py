"""LeRobot, Minari, robomimic and LIBERO files, and learning where there is no simulator."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import minari
import numpy as np
import pytest
import stamped_recordings as stamped
import torch
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from runs import Command, metrics

import paceline
from paceline import InputError
from paceline_actors.media import encode_video
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.store import Dataset
from paceline_replay.fields import Text

pytestmark = pytest.mark.usefixtures("no_pictures")

LEROBOT = Path(__file__).parents[1] / "lerobot_files"
EPISODES = list(enumerate(stamped.STEPS))
QUICK = {"preset": "smoke", "eval.video": False}


def imported(source, out, **options):
    return Dataset(paceline.import_data(source, out=out, **options)["path"])


def contents(dataset):
    """For each episode: its fields by name, its actions in their own units, and itself."""
    (task,) = dataset.tasks.values()
    for entry in dataset.entries:
        episode, fields = dataset.episode(entry), task.spec.fields
        actions = np.array(list(map(task.action_range.env_action, episode.actions[1:])))
        yield fields.by_name(fields.unpack(episode.pixels(task.spec))), actions, episode


def assert_aligned(dataset, cameras, state="state", has_last=False):
    """Action t is the one taken from observation t, and images are upright."""
    found = list(contents(dataset))
    for (number, steps), (values, actions, _) in zip(EPISODES, found, strict=True):
        shown = [*range(steps), steps if has_last else steps - 1]
        for camera, name in enumerate(cameras):
            assert list(map(stamped.read_image, values[name])) == [
                (number, t, camera) for t in shown
            ]
        assert np.array_equal(values[state], [stamped.state(number, t) for t in shown])
        assert np.allclose(actions, [stamped.action(number, t) for t in range(steps)], atol=1e-3)
    return found


def rows(make, number, count, *more):
    return np.array([make(number, step, *more) for step in range(count)])


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return imported(LEROBOT / "v3-video", tmp_path_factory.mktemp("robot"))


@pytest.mark.parametrize("version", ["v2-video", "v3-video"])
def test_what_lerobot_wrote(version, tmp_path):
    dataset = imported(LEROBOT / version, tmp_path / "data")
    found = assert_aligned(dataset, ["top", "wrist"])
    assert (
        tuple(Text.decode(values["instruction"][0]) for values, *_ in found) == stamped.INSTRUCTIONS
    )
    assert list(dataset.tasks) == [f"robot:{version}"] and dataset.describe()["mean_return"] is None
    small = imported(
        LEROBOT / version,
        tmp_path / "small",
        env={"size": 16, "cameras": "wrist", "proprio": False},
    )
    assert next(iter(small.tasks.values())).spec.fields["wrist"].shape == (3, 16, 24)


def shorten_video(folder):
    video = next(folder.rglob("episode_000001.mp4"))
    shutil.copy(video.with_name("episode_000002.mp4"), video)


def edit_info(**changes):
    def edit(folder):
        path = folder / "meta/info.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (shorten_video, "episode 1 .*unequal numbers"),
        (
            lambda folder: next(folder.rglob("episode_000002.mp4")).unlink(),
            "000002.mp4: the file is missing",
        ),
        (
            lambda f: next(f.rglob("episode_000001.mp4")).write_text("version https://git-lfs"),
            "no video",
        ),
        (lambda folder: next(folder.rglob("*1.parquet")).write_text("PAR1"), "Cannot import"),
        (edit_info(codebase_version="v1.6"), "reads v2.0"),
        (edit_info(total_episodes=4), "lists 3 of its 4"),
        (edit_info(data_path="../elsewhere.parquet"), "leads out of the dataset"),
    ],
)
def test_a_broken_lerobot_dataset_is_named_and_leaves_nothing(spoil, words, tmp_path):
    spoil(shutil.copytree(LEROBOT / "v2-video", tmp_path / "source"))
    with pytest.raises(InputError, match=words):
        imported(tmp_path / "source", tmp_path / "data")
    assert os.listdir(tmp_path) == ["source"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("form", "jpeg"), [("hdf5", True), ("hdf5", False), ("arrow", True)])
def test_what_minari_wrote(form, jpeg, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    camera = spaces.Box(0, 255, (stamped.HEIGHT, stamped.WIDTH, 3), np.uint8)
    numbers = spaces.Box(-2000, 2000, (3,), np.float32)
    episodes = [
        EpisodeBuffer(
            observations={
                "eye": rows(stamped.image, number, steps + 1),
                "state": rows(stamped.state, number, steps + 1),
            },
            actions=rows(stamped.action, number, steps),
            rewards=list(range(steps)),
            terminations=[False] * (steps - 1) + [number == 1],
            truncations=[False] * (steps - 1) + [number != 1],
        )
        for number, steps in EPISODES
    ]
    spaces_ = {"observation_space": spaces.Dict(eye=camera, state=numbers), "action_space": numbers}
    minari.create_dataset_from_buffers(
        "stamped-v0", episodes, data_format=form, jpeg_encoding=jpeg, **spaces_
    )
    found = assert_aligned(
        imported(tmp_path / "stamped-v0", tmp_path / "data"), ["eye"], has_last=True
    )
    assert [bool(episode.flags[-1] & TERMINAL) for *_, episode in found] == [False, True, False]
    assert found[0][2].rewards.tolist() == [0, 0, 1, 2, 3, 4]


def test_robomimic_episodes_are_in_numeric_order_and_end_in_their_next_observation(tmp_path):
    with h5py.File(tmp_path / "image.hdf5", "w") as file:
        file.create_group("data").attrs["env_args"] = '{"env_kwargs": {"control_freq": 20}}'
        for name, (number, steps) in zip((2, 10, 11), EPISODES, strict=True):
            demo = file.create_group(f"data/demo_{name}")
            demo["actions"], demo["rewards"] = rows(stamped.action, number, steps), np.ones(steps)
            for key, make in {"agentview_image": stamped.image, "state": stamped.state}.items():
                values = rows(make, number, steps + 1)
                demo[f"obs/{key}"], demo[f"next_obs/{key}"] = values[:-1], values[1:]
            demo["obs/object"] = demo["next_obs/object"] = np.zeros((steps, 10))
    dataset = imported(tmp_path / "image.hdf5", tmp_path / "data", task="robot:lift")
    assert assert_aligned(dataset, ["agentview"], has_last=True)[0][0].keys() == {
        "agentview",
        "state",
    }


def test_libero_rows_are_turned_upright_and_paired_with_the_next_action(tmp_path):
    with h5py.File(tmp_path / "open_demo.hdf5", "w") as file:
        file.create_group("data").attrs["problem_info"] = '{"language_instruction": "open it"}'
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["rewards"] = np.arange(4)[:, None] * np.full(7, 0.25), [0, 0, 0, 1]
        for camera, key in enumerate(["agentview_rgb", "eye_in_hand_rgb"]):
            # Row t shows what action t led to.
            demo[f"obs/{key}"] = rows(stamped.image, 0, 5, camera)[1:, ::-1]
        demo["obs/joint_states"], demo["obs/gripper_states"] = np.ones((4, 7)), np.zeros((4, 2))
    ((values, actions, episode),) = contents(
        imported(tmp_path / "open_demo.hdf5", tmp_path / "data")
    )
    assert list(map(stamped.read_image, values["robot0_eye_in_hand"])) == [
        (0, t, 1) for t in (1, 2, 3, 4)
    ]
    assert actions[:, 0].tolist() == [0.25, 0.5, 0.75] and episode.rewards.tolist() == [0, 0, 0, 1]
    assert values["proprio"][0].tolist() == [1] * 7 + [0] * 2
    assert Text.decode(values["instruction"][0]) == "open it"


@pytest.mark.parametrize("form", ["lerobot", "minari"])
def test_an_export_comes_back_as_it_was(form, robot, tmp_path):
    assert paceline.export_data(robot.path, format=form, out=tmp_path / "out")["episodes"] == 3
    again = imported(tmp_path / "out", tmp_path / "again", like=robot.path)
    for (values, actions, _), (first, first_actions, _) in zip(
        contents(again), contents(robot), strict=True
    ):
        assert all(np.array_equal(values[name], first[name]) for name in first)
        assert np.allclose(actions, first_actions, atol=1e-4)


def test_minari_reads_our_export_of_a_simulator_in_its_own_units(tmp_path):
    task, options = "gym:field_envs:Robot", {"env.size": 24, "env.frame_stack": 1}
    data = paceline.collect_data(task, episodes=2, serial=True, out=tmp_path / "data", **options)
    paceline.export_data(data["path"], format="minari", out=tmp_path / "out")
    theirs = minari.MinariDataset(tmp_path / "out/data")
    assert (theirs.total_episodes, theirs.total_steps) == (2, 10)
    episode, ours = theirs[1], Dataset(data["path"]).episode(Dataset(data["path"]).entries[1])
    assert episode.observations["wrist"][:, 0, 0, 0].tolist() == [1, 2, 3, 4, 5, 6]
    assert episode.observations["instruction"][:2] == ["go left", "gehe rüber"]
    assert episode.rewards.tolist() == [1, 2, 3, 4, 5] and episode.truncations[-1]
    assert np.allclose(episode.actions[:, 1], 2.5 * (ours.actions[1:, 1] + 1), atol=1e-5)
    with pytest.raises(InputError, match="depth is not. Use minari"):  # noqa: RUF043
        paceline.export_data(data["path"], format="lerobot", out=tmp_path / "other")


@pytest.mark.long
def test_lerobot_reads_our_export_and_we_read_its_images(robot, tmp_path):
    def lerobot(*arguments):
        variables = {
            "PYTHONPATH": f"{sys.prefix}/robots/lerobot",
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(tmp_path),
        }
        program = Path(stamped.__file__).with_name("lerobot_library.py")
        subprocess.run(
            [sys.executable, program, *arguments], env=os.environ | variables, check=True
        )

    paceline.export_data(robot.path, format="lerobot", out=tmp_path / "out")
    lerobot("read", tmp_path / "out", tmp_path / "read.npz")
    found, stamps = (
        np.load(tmp_path / "read.npz"),
        [(n, t) for n, steps in EPISODES for t in range(steps)],
    )
    assert [stamped.read_image(255 * image) for image in found["observation.images.wrist"]] == [
        (*s, 1) for s in stamps
    ]
    actions = np.array([stamped.action(*stamp) for stamp in stamps])
    assert np.allclose(found["action"][:, 0], actions, atol=1e-4)
    assert np.allclose(found["mean_action"], actions.mean(0), atol=1e-4)
    assert found["task"].tolist() == [stamped.INSTRUCTIONS[number] for number, _ in stamps]
    lerobot("write", tmp_path / "images", "image")
    assert_aligned(imported(tmp_path / "images", tmp_path / "data"), ["top", "wrist"])


def test_a_robot_without_a_simulator_gets_a_held_out_loss_and_its_own_units(robot, tmp_path):
    with Command("imitate", robot.path, "--preset", "smoke", "--out", tmp_path / "run") as command:
        assert "Held-out loss by update" in command.finish().stdout
    run, policy = tmp_path / "run", paceline.load_policy(tmp_path / "run")
    summary = json.loads((run / "summary.json").read_text())
    assert summary["data_episodes"] == 2 and summary["eval_return"] is None
    held_out = np.argmin([robot.identity(entry) for entry in robot.entries])
    values, recorded, _ = list(contents(robot))[held_out]
    steps = {name: column[:-1] for name, column in values.items()}
    actions, scale = policy(steps), next(iter(robot.tasks.values())).action_range
    assert (actions[:, 2] == 7).all() and actions[:, 0].min() >= 0 and actions[:, 0].max() > 1
    errors = (2 * (actions - recorded)[:, :2] / (scale.high - scale.low)[:2]) ** 2
    unscaled = policy.network({name: torch.tensor(column) for name, column in steps.items()})
    errors = np.column_stack(
        [errors, unscaled[:, 2].clip(-1, 1) ** 2]
    )  # The constant is stored as 0.
    assert summary["held_out_loss"] == pytest.approx(errors.mean(), rel=1e-3)
    assert (
        paceline.evaluate(run)["held_out_loss"]
        == summary["held_out_loss"]
        == metrics(run)[-1]["held_out_loss"]
    )
    assert (
        paceline.report(run, out=tmp_path / "report").tables["held-out"].rows[0][3]
        == summary["held_out_loss"]
    )
    assert [mark for mark, _ in paceline.resume(run, updates=60).summary["held_out_curve"]] == [
        20,
        40,
        60,
    ]
    exported = torch.export.load(paceline.export(run, out=tmp_path / "policy.pt2")["path"]).module()
    inputs = [torch.tensor(steps[name]) for name in sorted(steps)]
    assert np.allclose(exported(*inputs), paceline.load_policy(run)(steps), atol=1e-3)
    with pytest.raises(InputError, match="has no rewards"):
        paceline.offline(robot.path, agent="iql", out=tmp_path / "iql", **QUICK)
    with pytest.raises(InputError, match="has no simulator"):
        paceline.train("robot:v3-video", serial=True, out=tmp_path / "online", **QUICK)


def test_plain_videos_join_a_robots_data_without_actions(tmp_path):
    robot = imported(LEROBOT / "v3-video", tmp_path / "robot", env={"cameras": "top"})
    (tmp_path / "films").mkdir()
    (tmp_path / "films/hand.mp4").write_bytes(encode_video(list(rows(stamped.image, 2, 9)), 30))
    videos = imported(tmp_path / "films", tmp_path / "videos", like=robot.path)
    ((values, *_),) = contents(videos)
    assert list(map(stamped.read_image, values["top"])) == [(2, step, 0) for step in range(9)]
    with pytest.raises(InputError, match="has no actions"):
        paceline.imitate(videos.path, out=tmp_path / "alone", **QUICK)
    options = {"agent": "flare", "data.videos": [str(videos.path)], "updates": 2}
    assert (
        paceline.imitate(robot.path, out=tmp_path / "run", **QUICK | options).summary[
            "held_out_loss"
        ]
        > 0
    )


@pytest.mark.long
def test_two_learners_report_a_held_out_loss(robot, tmp_path):
    run = paceline.imitate(robot.path, agent="tracevla", learners=2, preset="smoke", out=tmp_path)
    assert run.summary["held_out_loss"] == paceline.evaluate(run)["held_out_loss"]
    assert (tmp_path / "videos/40.mp4").exists()
