"""Writes a LeRobot dataset of version 3.0."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas
import pyarrow
from pyarrow import parquet

from paceline.data.formats.lerobot import (
    IMAGES,
    OBSERVATION,
    OWN_NOTES,
    OWN_NOTES_FORMAT,
)
from paceline.data.formats.recordings import ExportedTask, RecordedEpisode, whole_rate
from paceline_base.errors import InputError

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_PER_CHUNK = 1000


class _Moments:
    """The statistics by which LeRobot's policies normalise a feature."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._count = 0

    def add(self, values: np.ndarray) -> None:
        """Counts a (rows, size) array of the feature's values."""
        values = values.astype(np.float64)
        self._count += len(values)
        sums = [values.sum(0), np.square(values).sum(0)]
        self._parts.append(np.array([values.min(0), values.max(0), *sums]))

    def summary(self, shape: tuple[int, ...], frames: int) -> dict[str, Any]:
        lows, highs, sums, squares = np.array(self._parts).transpose(1, 0, 2)
        mean = sums.sum(0) / self._count
        deviation = np.sqrt((squares.sum(0) / self._count - mean**2).clip(0))
        found = {"min": lows.min(0), "max": highs.max(0), "mean": mean, "std": deviation}
        return {name: v.reshape(shape).tolist() for name, v in found.items()} | {"count": [frames]}


def _png(image: np.ndarray) -> dict[str, Any]:
    return {"bytes": cv2.imencode(".png", image[..., ::-1])[1].tobytes(), "path": None}


def _features(episode: RecordedEpisode, steps: int) -> dict[str, np.ndarray]:
    """Returns (steps, H, W, 3) images and (steps, size) numbers, under LeRobot's keys."""
    features = {}
    if len(episode.texts) > 1:
        raise InputError(f"LeRobot holds one text, not {' and '.join(episode.texts)}. Use minari.")
    for name, frames in episode.images.items():
        images = np.asarray(frames)[:steps]
        if images.dtype != np.uint8 or images.shape[3] not in (1, 3):
            raise InputError(f"LeRobot holds colour uint8 images, which {name} is not. Use minari.")
        features[IMAGES + name] = np.broadcast_to(images, (*images.shape[:3], 3))
    for name, vectors in episode.vectors.items():
        features[OBSERVATION + (name if len(episode.vectors) > 1 else "state")] = vectors[:steps]
    is_last = np.arange(steps) == steps - 1
    outcomes = {"action": episode.actions, "next.reward": episode.rewards, "next.done": is_last}
    if episode.success is not None:
        outcomes["next.success"] = is_last & episode.success
    return features | {k: v.reshape(steps, -1) for k, v in outcomes.items() if v is not None}


def _column(values: np.ndarray) -> pyarrow.Array:
    if values.ndim == 4:
        cell = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
        return pyarrow.array(list(map(_png, values)), cell)
    flat = pyarrow.array(values.ravel())
    return (
        flat
        if values.shape[1] == 1
        else pyarrow.FixedSizeListArray.from_arrays(flat, values.shape[1])
    )


def write_lerobot(folder: Path, task: ExportedTask, episodes: Iterable[RecordedEpisode]) -> None:
    """Writes a file for each episode, with lossless images and no row for its last observation."""
    tasks: dict[str, int] = {}
    moments: dict[str, _Moments] = {}
    listed, rate, frames = [], whole_rate(task.steps_per_second), 0
    for number, episode in enumerate(episodes):
        observed = (*episode.images.values(), *episode.vectors.values(), *episode.texts.values())
        steps = len(np.asarray(observed[0])) - 1
        texts = next(iter(episode.texts.values()), [task.name] * steps)[:steps]
        features, counter = _features(episode, steps), np.arange(steps)[:, None]
        features |= {
            "timestamp": (counter / rate).astype(np.float32),
            "frame_index": counter,
            "episode_index": np.full_like(counter, number),
            "index": frames + counter,
            "task_index": np.array([[tasks.setdefault(text, len(tasks))] for text in texts]),
        }
        for key, values in features.items():
            rows = values.reshape(-1, 3) / 255 if values.ndim == 4 else values
            moments.setdefault(key, _Moments()).add(rows)
        chunk, file = divmod(number, _FILES_PER_CHUNK)
        path = folder / _DATA_PATH.format(chunk_index=chunk, file_index=file)
        path.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pyarrow.table({k: _column(v) for k, v in features.items()}), path)
        listed.append(
            {"episode_index": number, "tasks": list(dict.fromkeys(texts)), "length": steps}
            | {"data/chunk_index": chunk, "data/file_index": file}
            | {"dataset_from_index": frames, "dataset_to_index": frames + steps}
            | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        )
        frames += steps
    _write_meta(folder / "meta", features, moments, listed, tasks, rate)
    (folder / OWN_NOTES).write_text(json.dumps(_own_notes(episode)))


def _own_notes(episode: RecordedEpisode) -> dict[str, Any]:
    """Returns what LeRobot's conventions hide of the fields, so that an import can restore it."""
    images = {name: np.asarray(frames) for name, frames in episode.images.items()}
    return {
        "format": OWN_NOTES_FORMAT,
        "lone_vector": next(iter(episode.vectors)) if len(episode.vectors) == 1 else None,
        "text": next(iter(episode.texts), None),
        "grey_images": [name for name, frames in images.items() if frames.shape[3] == 1],
    }


def _write_meta(
    folder: Path,
    features: dict[str, np.ndarray],
    moments: dict[str, _Moments],
    episodes: list[dict[str, Any]],
    tasks: dict[str, int],
    rate: int,
) -> None:
    frames, described, stats = episodes[-1]["dataset_to_index"], {}, {}
    for key, values in features.items():
        is_image = values.ndim == 4
        described[key] = {
            "dtype": "image" if is_image else values.dtype.name,
            "shape": values.shape[1:],
            "names": ["height", "width", "channels"] if is_image else None,
        }
        stats[key] = moments[key].summary((3, 1, 1) if is_image else (-1,), frames)
    info: dict[str, Any] = {"codebase_version": "v3.0", "robot_type": None, "fps": rate}
    info |= {"total_episodes": len(episodes), "total_frames": frames, "total_tasks": len(tasks)}
    info |= {"chunks_size": _FILES_PER_CHUNK, "splits": {"train": f"0:{len(episodes)}"}}
    info |= {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
    info |= {"data_path": _DATA_PATH, "video_path": None, "features": described}
    (listing := folder / "episodes/chunk-000").mkdir(parents=True)
    parquet.write_table(pyarrow.Table.from_pylist(episodes), listing / "file-000.parquet")
    pandas.DataFrame({"task_index": list(tasks.values())}, list(tasks)).to_parquet(
        folder / "tasks.parquet"
    )
    (folder / "info.json").write_text(json.dumps(info, indent=2))
    (folder / "stats.json").write_text(json.dumps(stats, indent=2))
