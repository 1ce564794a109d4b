"""Each part of a robot's files comes in whole, is listed as left out, or is refused by name."""

import json

import cv2
import h5py
import imageio_ffmpeg
import numpy as np
import pandas
import pyarrow
import pytest
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from pyarrow import parquet
from runs import Command

import paceline
from paceline import InputError
from paceline_actors.media import encode_video
from paceline_replay.datasets.store import Dataset

pytestmark = pytest.mark.usefixtures("no_pictures")

STEPS = 6
RNG = np.random.default_rng(0)
ARM = {"observation.state": RNG.normal(size=(STEPS, 3)), "action": RNG.normal(size=(STEPS, 2))}
DEPTHS = np.linspace(300, 1200, 32 * 32).reshape(32, 32)
TOP = "observation.images.top"


def write_lerobot(root, columns, kinds=None, fps=10, times=None):
    """Two equal episodes in version 3.0, each in a file of its own."""
    kinds, listed = kinds or {}, []
    for folder in ("data/chunk-000", "meta/episodes/chunk-000"):
        (root / folder).mkdir(parents=True)
    for number in range(2):
        counters = {"timestamp": np.arange(STEPS) / fps if times is None else times}
        counters |= {"frame_index": range(STEPS), "episode_index": [number] * STEPS}
        rows = {k: list(v) for k, v in (columns | counters | {"task_index": [0] * STEPS}).items()}
        parquet.write_table(pyarrow.table(rows), root / f"data/chunk-000/file-{number}.parquet")
        places = {"data/chunk_index": 0, "data/file_index": number}
        places |= {f"videos/{k}/{part}_index": 0 for k in kinds for part in ("chunk", "file")}
        listed.append({"episode_index": number, "length": STEPS, **places})
    pandas.DataFrame(listed).to_parquet(root / "meta/episodes/chunk-000/file-000.parquet")
    pandas.DataFrame({"task_index": [0], "task": ["lift"]}).to_parquet(root / "meta/tasks.parquet")
    info = {"codebase_version": "v3.0", "fps": fps, "total_episodes": 2}
    info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index}.parquet"
    info["video_path"] = "{video_key}.mp4"
    info["features"] = {key: {"dtype": "float32"} for key in columns} | kinds
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def write_demos(path, observations, **attributes):
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs.update(attributes)
        demo["actions"], demo["states"] = ARM["action"], np.zeros((STEPS, 9))
        for key, values in observations.items():
            demo[f"obs/{key}"] = values
    return path


def write_minari(root, observations, infos=None):
    root.mkdir()
    space = spaces.Box(0, 255, observations.shape[1:], observations.dtype.type)
    storage = MinariStorage.new(root / "data", space, spaces.Box(-9, 9, (2,)), jpeg_encoding=False)
    ends = np.arange(STEPS - 1) == STEPS - 2
    columns = {"observations": observations, "actions": ARM["action"][1:].astype("f")}
    columns |= {"rewards": 1.0 * ends, "terminations": ends, "truncations": ends & False}
    storage.update_episodes([EpisodeBuffer(0, **columns, infos=infos or {})])
    return root


def imported(source, out, **options):
    """What the import says, and the first episode's recorded steps by field."""
    found = paceline.import_data(source, out=out, **options)
    dataset = Dataset(out)
    (task,), episode = dataset.tasks.values(), dataset.episode(dataset.entries[0])
    values = task.spec.fields.by_name(task.spec.fields.unpack(episode.pixels(task.spec)))
    actions = np.array(list(map(task.action_range.env_action, episode.actions[1:])))
    return found, {name: column[:STEPS] for name, column in values.items()} | {"action": actions}


@pytest.mark.parametrize("write", [lambda path, v: write_demos(path, {"eye": v}), write_minari])
@pytest.mark.parametrize(
    ("shape", "dtype", "channel_axis"),
    [
        ((3, 20, 24), np.uint8, 1),
        ((4, 20, 24), np.uint8, 1),
        ((20, 24, 4), np.uint8, 3),
        ((7, 7, 3), np.uint8, 3),  # A grid of codes, which enlarging would mix.
        ((20, 24, 1), np.float32, 3),
        ((1, 20, 24), np.uint16, 1),
    ],
)
def test_an_image_keeps_its_pixels_whatever_its_layout(shape, dtype, channel_axis, write, tmp_path):
    frames = np.random.default_rng(1).uniform(0, 255, (STEPS, *shape)).astype(dtype)
    _, values = imported(write(tmp_path / "source.hdf5", frames), tmp_path / "data")
    assert np.array_equal(values["image"], np.moveaxis(frames, channel_axis, 1))


@pytest.mark.parametrize("depths", [np.uint16(DEPTHS), np.float32(DEPTHS / 1000)])
def test_lerobots_depth_is_learned_from_at_full_precision(depths, tmp_path):
    cells = [{"bytes": cv2.imencode(".tiff", depths)[1].tobytes(), "path": None}] * STEPS
    source = write_lerobot(tmp_path / "arm", ARM | {TOP: cells}, {TOP: {"dtype": "image"}})
    found, values = imported(source, tmp_path / "data")
    assert np.array_equal(values["top"][:, 0], [depths] * STEPS)
    assert found["by_task"]["robot:arm"]["spec"]["fields"]["top"]["high"] == depths.max()
    run = paceline.imitate(found["path"], preset="smoke", updates=2, out=tmp_path / "run")
    seen = {"top": values["top"][0], "state": values["state"][0], "instruction": "lift"}
    policy, nearer = paceline.load_policy(run), values["top"][0] * np.float32(0.999)
    assert not np.array_equal(policy(seen), policy(seen | {"top": nearer}))


def test_a_depth_video_is_refused_by_name_and_a_camera_that_is_not_asked_for_is_not_opened(
    tmp_path,
):
    kind = {"dtype": "video", "info": {"is_depth_map": True}}
    source = write_lerobot(tmp_path / "arm", ARM, {TOP: kind})
    with pytest.raises(InputError, match="top as a depth video"):
        imported(source, tmp_path / "data")
    found, _ = imported(source, tmp_path / "data", env={"pixels": False})
    assert list(found["origin"]["left_out"]) == ["top"]


@pytest.mark.parametrize(
    ("video_rate", "times", "shown"),
    [(10, [0, 0.1, 0.3, 0.4, 0.4, 0.9], [0, 1, 3, 4, 4, 9]), (20, None, [0, 2, 4, 6, 8, 10])],
)
def test_each_row_gets_the_frame_at_its_own_time(video_rate, times, shown, tmp_path):
    source = write_lerobot(tmp_path / "arm", ARM, {TOP: {"dtype": "video"}}, times=times)
    frames = [np.full((32, 32, 3), 20 * number, np.uint8) for number in range(12)]
    (source / f"{TOP}.mp4").write_bytes(encode_video(frames, video_rate))
    _, values = imported(source, tmp_path / "data")
    assert (values["top"].mean((1, 2, 3)) / 20).round().tolist() == shown


def test_actions_in_several_columns_are_joined_and_other_columns_are_listed(tmp_path):
    columns = {"observation.state": ARM["observation.state"], "battery": [0.5] * STEPS}
    columns |= {"actions.arm": ARM["action"], "actions.hand": np.arange(STEPS)}
    source = write_lerobot(tmp_path / "arm", columns)
    _, values = imported(source, tmp_path / "data")
    expected = np.column_stack([ARM["action"], np.arange(STEPS)])
    assert values["action"] == pytest.approx(expected, abs=1e-5)
    assert values["instruction"][0].tobytes().startswith(b"lift")
    with Command("data", "info", tmp_path / "data") as command:
        said = command.finish().stdout
    assert "An action is actions.arm, then actions.hand." in said and "Left out battery" in said


def test_a_stale_index_of_files_is_no_fault_and_a_file_that_is_not_there_is_named(tmp_path):
    source = write_lerobot(tmp_path / "arm", ARM)
    listing, second = next(source.glob("meta/episodes/*/*")), next(source.rglob("file-1.parquet"))
    whole = second.read_bytes()
    second.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"file-1\.parquet: it is a Git LFS pointer"):
        imported(source, tmp_path / "data")
    second.unlink()
    with pytest.raises(InputError, match=r"file-1\.parquet: the file is missing"):
        imported(source, tmp_path / "data")
    second.write_bytes(whole)
    pandas.read_parquet(listing).assign(**{"data/file_index": 0}).to_parquet(listing)
    assert imported(source, tmp_path / "data")[0]["steps"] == 2 * STEPS


@pytest.mark.parametrize("success", [False, True])
def test_a_success_flag_is_read_and_what_is_not_used_is_listed(success, tmp_path):
    observations = {"joints": np.ones((STEPS, 3)), "notes/reached": np.ones(STEPS, bool)}
    observations["cloud"] = np.ones((STEPS, 4, 3))
    source = write_demos(tmp_path / "demos.hdf5", observations, success=success)
    found, _ = imported(source, tmp_path / "demos")
    assert found["success_rate"] == success
    assert found["origin"]["left_out"].keys() == {"states", "obs/notes", "obs/cloud"}
    infos = {"is_success": (np.arange(STEPS) == 5) & success, "distance": np.ones(STEPS)}
    source = write_minari(tmp_path / "reach", np.ones((STEPS, 3), np.float32), infos)
    found, _ = imported(source, tmp_path / "data")
    assert (found["success_rate"], *found["origin"]["left_out"]) == (success, "infos/distance")


@pytest.mark.parametrize(
    ("name", "rule", "rate"),
    [
        ("is_success", None, 0),
        ("is_success", "any", 1),
        ("success", None, 1),
        ("success", "last", 0),
    ],
)
def test_a_success_that_did_not_last_counts_as_it_does_live(name, rule, rate, tmp_path):
    flags = np.arange(STEPS) == 3
    sources = [
        write_minari(tmp_path / "reach", np.ones((STEPS, 3), np.float32), {name: flags}),
        write_lerobot(tmp_path / "arm", ARM | {name: flags}),
    ]
    for source in sources:
        found, _ = imported(source, tmp_path / f"{source.name}-data", env={"success": rule})
        assert found["success_rate"] == rate


def test_a_video_that_is_cut_short_is_refused(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    writer = imageio_ffmpeg.write_frames(str(file := tmp_path / "film.mkv"), (32, 32), fps=60)
    for frame in (None, *frames):
        writer.send(frame)
    writer.close()
    assert paceline.import_data(file, out=tmp_path / "whole")["steps"] == 39
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"film\.mkv is damaged or cut short"):
        paceline.import_data(file, out=tmp_path / "part")


def test_like_refuses_another_rate_and_another_vector(tmp_path):
    like = imported(write_lerobot(tmp_path / "arm", ARM), tmp_path / "data")[0]["path"]
    with pytest.raises(InputError, match="50 steps a second, and robot:arm has 10"):
        imported(write_lerobot(tmp_path / "fast", ARM, fps=50), tmp_path / "out", like=like)
    other = {"observation.velocity": ARM["observation.state"], "action": ARM["action"]}
    with pytest.raises(InputError, match="clearly its state: of that kind it has velocity"):
        imported(write_lerobot(tmp_path / "other", other), tmp_path / "out", like=like)
