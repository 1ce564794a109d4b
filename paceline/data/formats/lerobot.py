"""Reads LeRobot datasets of versions 2.0, 2.1 and 3.0."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas
import pyarrow
from pyarrow import parquet

from paceline.data.formats.arrays import as_frames, is_image
from paceline.data.formats.files import blaming, present
from paceline.data.formats.reader import NO_PART
from paceline.data.formats.recording_reader import Recording
from paceline.data.formats.recordings import SUCCESS_NAMES, RecordedEpisode
from paceline.data.formats.video import VideoReader
from paceline_base.errors import InputError

OWN_NOTES, OWN_NOTES_FORMAT = "meta/paceline.json", 1  # Only our own exports have this file.
_VERSIONS = ("v2.0", "v2.1", "v3.0")
OBSERVATION, IMAGES = "observation.", "observation.images."
_COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_ACTIONS, _REWARDS = ("action", "actions"), ("next.reward", "reward")
_SUCCESSES = ("next.success", *SUCCESS_NAMES)
_SAME_RATE = 1e-3  # FFmpeg rounds the rate that it reports.


def _read(path: Path, reader: Callable[[Path], Any]) -> Any:
    with blaming(path):
        return reader(present(path))


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _field_name(key: str) -> str:
    return key.removeprefix(IMAGES).removeprefix(OBSERVATION)


def _is_depth(feature: dict[str, Any]) -> bool:
    facts = (feature.get("info") or {}) | (feature.get("video_info") or {})
    return bool(facts.get("is_depth_map") or facts.get("video.is_depth_map"))


def _decoded(data: bytes, name: str) -> np.ndarray:
    """Returns an 8-bit image as RGB, and any deeper one with the numbers that it holds."""
    codes = np.frombuffer(data or b"?", np.uint8)
    if (image := cv2.imdecode(codes, cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError(f"its image {name} cannot be decoded")
    if image.ndim == 3:
        image = image[..., 2::-1]
    elif image.dtype == np.uint8:
        image = np.dstack([image] * 3)
    return np.atleast_3d(image if image.dtype == np.uint8 else image.astype(np.float32))


class LeRobot(Recording):
    name = "LeRobot"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._info = info = _read(path / "meta/info.json", lambda p: json.loads(p.read_bytes()))
        if (version := info["codebase_version"]) not in _VERSIONS:
            raise InputError(
                f"{path} is LeRobot {version}, and Paceline reads {', '.join(_VERSIONS)}. "
                "Convert it with LeRobot's own scripts."
            )
        self.steps_per_second, self._is_v3 = float(info["fps"]), version == "v3.0"
        if self._is_v3:
            tasks = _read(path / "meta/tasks.parquet", pandas.read_parquet)
            self._tasks = dict(
                zip(tasks["task_index"], tasks.get("task", tasks.index), strict=True)
            )
            tables = (_read(p, parquet.read_table) for p in path.glob("meta/episodes/*/*.parquet"))
            listed = [
                row
                for table in tables
                for row in table.select(
                    [n for n in table.column_names if "stats/" not in n]
                ).to_pylist()
            ]
        else:
            tasks = _read(path / "meta/tasks.jsonl", _lines)
            self._tasks = {task["task_index"]: task["task"] for task in tasks}
            listed = _read(path / "meta/episodes.jsonl", _lines)
        self._episodes = sorted(listed, key=lambda episode: episode["episode_index"])
        if len(listed) != info["total_episodes"]:
            raise ValueError(f"it lists {len(listed)} of its {info['total_episodes']} episodes")
        self._readers: dict[str, VideoReader] = {}
        notes = path / OWN_NOTES
        self._notes = _read(notes, lambda p: json.loads(p.read_bytes())) if notes.exists() else None
        features = info["features"]
        parts = [key for key in features if key.partition(".")[0] in _ACTIONS]
        self._action_keys = [key for key in _ACTIONS if key in features][:1] or parts
        self.action_columns = tuple(self._action_keys) if len(self._action_keys) > 1 else ()

    def _within(self, relative: Path, origin: str) -> Path:
        if relative.is_absolute() or ".." in relative.parts:
            raise ValueError(f"its {origin} leads out of the dataset, to {relative}")
        return self.path / relative

    def _file(self, template: str, episode: dict[str, Any], key: str = "") -> Path:
        if self._is_v3:
            prefix = f"videos/{key}/" if key else "data/"
            places = {name: episode[prefix + name] for name in ("chunk_index", "file_index")}
        else:
            number = episode["episode_index"]
            places = {"episode_index": number, "episode_chunk": number // self._info["chunks_size"]}
        return self._within(Path(self._info[template].format(video_key=key, **places)), template)

    def _video(self, key: str, episode: dict[str, Any], times: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the frame at each row's time, as LeRobot's own reader does."""
        if _is_depth(self._info["features"][key]):
            raise InputError(
                f"{self.path} holds {key} as a depth video, whose codes Paceline cannot turn back "
                "into depths. Choose the other cameras with env.cameras, or store depth as images."
            )
        path, reader = self._file("video_path", episode, key), self._readers.get(key)
        if (np.diff(times) < 0).any():
            raise ValueError("its timestamps go backwards")
        if reader is None or reader.path != path:
            reader = self._reopen(key, path)
        rate, own_rate = self._info["fps"], reader.frames_per_second
        if own_rate and not math.isclose(own_rate, rate, rel_tol=_SAME_RATE):
            rate = own_rate
        numbers = ((episode.get(f"videos/{key}/from_timestamp", 0) + times) * rate).round()
        if reader.position > numbers[0]:
            reader = self._reopen(key, path)
        yield from reader.read(numbers.astype(int))

    def _reopen(self, key: str, path: Path) -> VideoReader:
        if key in self._readers:
            self._readers.pop(key).close()
        self._readers[key] = VideoReader(path)
        return self._readers[key]

    def _images(self, cells: Iterable[Any]) -> Iterator[np.ndarray]:
        """Yields each cell's image. A cell holds an encoded image, or only the path of its file."""
        for cell in (cell.as_py() for cell in cells):
            if (data := cell["bytes"]) is None and cell["path"]:
                data = present(self._within(Path(cell["path"]), "image")).read_bytes()
            yield _decoded(data, cell["path"])

    @cached_property
    def _files_by_episode(self) -> dict[int, list[Path]]:
        """LeRobot's own reader loads every data file, so the index of files is often stale."""
        found: dict[int, list[Path]] = {}
        for path in sorted(self.path.glob("data/*/*.parquet")):
            table = _read(path, lambda file: parquet.read_table(file, columns=["episode_index"]))
            for number in np.unique(table["episode_index"].to_numpy()):
                found.setdefault(int(number), []).append(path)
        return found

    def episodes(self) -> Iterator[RecordedEpisode]:
        read_table = lru_cache(1)(parquet.read_table)  # A file may hold many episodes.
        try:
            for episode in self._episodes:
                number, indexed = episode["episode_index"], self._file("data_path", episode)
                files = self._files_by_episode.get(number, [indexed])
                table = pyarrow.concat_tables([_read(file, read_table) for file in files])
                rows = table.filter(table["episode_index"].to_numpy() == number)
                if len(rows) != episode["length"]:
                    raise ValueError(
                        f"episode {number} has {len(rows)} of {episode['length']} rows"
                    )
                yield self._recorded(episode, rows.sort_by("frame_index"))
        finally:
            while self._readers:
                self._readers.popitem()[1].close()

    def _recorded(self, episode: dict[str, Any], rows: pyarrow.Table) -> RecordedEpisode:
        def numbers(key: str) -> np.ndarray:
            return np.array(rows[key].to_pylist(), np.float64)

        def flat(key: str) -> np.ndarray:
            return numbers(key).reshape(len(rows), -1)

        recorded = RecordedEpisode(f"episode {episode['episode_index']} of {self.path}", {})
        features = self._info["features"]
        reward, success = (
            next((key for key in keys if key in rows.column_names), None)
            for keys in (_REWARDS, _SUCCESSES)
        )
        for key in dict.fromkeys([*features, *rows.column_names]):
            kind, name = features.get(key, {}).get("dtype"), _field_name(key)
            if kind == "video":
                recorded.images[name] = self._video(key, episode, flat("timestamp")[:, 0])
            elif kind == "image":
                recorded.images[name] = self._images(rows[key])
            elif key in (*_COUNTERS, *self._action_keys, reward, success):
                continue
            elif kind is None:
                recorded.left_out[key] = "meta/info.json does not list it"
            elif kind == "string":
                recorded.left_out[key] = "the one text that is read is the task"
            elif not (key.startswith(OBSERVATION) or key == "state"):
                recorded.left_out[key] = NO_PART
            elif is_image((values := numbers(key)).shape[1:], dtype := np.dtype(kind)):
                recorded.images[name] = as_frames(values.astype(dtype))
            else:
                recorded.vectors[name] = values.reshape(len(rows), -1)
        recorded.texts["instruction"] = [self._tasks[t] for t in rows["task_index"].to_pylist()]
        if self._action_keys:
            recorded.actions = np.hstack(list(map(flat, self._action_keys)))
        recorded.rewards = flat(reward) if reward else None
        recorded.success = self.succeeded(success, flat(success)) if success else None
        return self._as_exported(recorded) if self._notes else recorded

    def _as_exported(self, recorded: RecordedEpisode) -> RecordedEpisode:
        """Gives the fields of our own export the names and channels that they had before it."""
        notes: Any = self._notes
        if notes["lone_vector"] and list(recorded.vectors) == ["state"]:
            recorded.vectors = {notes["lone_vector"]: recorded.vectors["state"]}
        recorded.texts = {notes["text"]: recorded.texts["instruction"]} if notes["text"] else {}
        for name in recorded.images.keys() & notes["grey_images"]:
            recorded.images[name] = (frame[..., :1] for frame in recorded.images[name])
        return recorded
