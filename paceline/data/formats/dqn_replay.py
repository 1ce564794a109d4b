"""DQN Replay, as Dopamine saves its ring buffer: one gzipped array for each field and checkpoint.

Row t holds a frame and the action taken *from* it, with the reward and terminal flag that followed.
Blank rows precede each episode, and the frame after its last step is not stored.
"""

import gzip
import logging
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from paceline.data.formats.files import blaming
from paceline.data.formats.reader import Imported, ImportRequest
from paceline.data.formats.replay_dumps import ReplayDump, frame_settings
from paceline_base.errors import InputError
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec

log = logging.getLogger(__name__)
FILE_NAME = re.compile(r"(\$store\$_\w+|add_count|invalid_range)_ckpt\.(\d+)\.gz")
_FIELDS = ("observation", "action", "reward", "terminal")
_STORED = "$store$_"  # It begins the name of each file that has a value for every row.
_BLANK_ROWS = 3


def _load(path: Path) -> np.ndarray:
    with blaming(path), gzip.open(path) as file:
        array = np.lib.format.read_array(file)
        file.read(1)  # gzip checks its sum at the end.
        return array


def _frames_shape(file: gzip.GzipFile) -> tuple[int, ...]:
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if len(shape) != 3 or is_fortran or dtype != np.uint8:
        raise ValueError(f"it holds {dtype} {shape}, not grey uint8 frames")
    return shape


class DqnReplay(ReplayDump):
    name = "DQN Replay"
    takes_checkpoints = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.checkpoints = sorted({int(file.name.split(".")[1]) for file in self.files})
        self.max_rows: int | None = None  # Of each checkpoint.

    def read(self, request: ImportRequest) -> Imported:
        if request.task and not request.task.is_atari:
            raise InputError(
                f"{self.path} is DQN Replay, which is of Atari, not {request.task}. Fix --task."
            )
        self.checkpoints, self.max_rows = request.checkpoints or self.checkpoints, request.rows
        return super().read(request)

    def unused_arrays(self) -> set[str]:
        stored = (file.name for file in self.files if file.name.startswith(_STORED))
        return {name.removeprefix(_STORED).rpartition("_ckpt")[0] for name in stored} - {*_FIELDS}

    def _path(self, field: str, checkpoint: int) -> Path:
        prefix = _STORED if field in _FIELDS else ""
        return self.files[0].with_name(f"{prefix}{field}_ckpt.{checkpoint}.gz")

    def env_settings(self) -> dict[str, Any]:
        for path in (self._path(field, n) for n in self.checkpoints for field in _FIELDS):
            if not path.is_file():
                raise InputError(f"{path} is missing. Fetch it, or leave it out by --checkpoints.")
        path = self._path("observation", self.checkpoints[0])
        with blaming(path), gzip.GzipFile(path) as file:
            return frame_settings(1, *_frames_shape(file)[1:]) | {"protocol": "sticky"}

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        seen: set[int] = set()  # When each episode began, since checkpoints may overlap.
        added_before = 0
        for checkpoint in self.checkpoints:
            path = self._path("observation", checkpoint)
            with blaming(path), gzip.GzipFile(path) as file:
                if (added := self._rows_added(checkpoint)) is not None:
                    if added < added_before:  # A run's last checkpoint counts its own lap alone.
                        seen.clear()
                    added_before = added
                yield from self._read(spec, checkpoint, file, added, seen)
                while not self.max_rows and file.read(2**24):
                    pass  # To its checksum.

    def _rows_added(self, checkpoint: int) -> int | None:
        if (path := self._path("add_count", checkpoint)).is_file():
            return int(_load(path).item())
        log.warning(
            "%s is missing, so the ring buffer's write position is unknown. One episode of this "
            "checkpoint may join two games.",
            path,
        )
        return None

    def _read(
        self, spec: EnvSpec, checkpoint: int, file: gzip.GzipFile, added: int | None, seen: set[int]
    ) -> Iterator[StoredEpisode]:
        capacity, *sides = _frames_shape(file)
        actions, rewards, terminals = (_load(self._path(f, checkpoint)) for f in _FIELDS[1:])
        if not capacity == len(actions) == len(rewards) == len(terminals):
            raise ValueError("it and its actions, rewards and terminal flags differ in length")
        filled = min(capacity, capacity if added is None else added, self.max_rows or capacity)
        cursor = (added or 0) % capacity  # Rows before it are a lap newer than those after.
        ends = (np.flatnonzero(terminals[:filled]) + 1).tolist()
        for start, end in pairwise(sorted({0, *ends, min(cursor, filled), filled})):
            size = (end - start) * sides[0] * sides[1]
            if len(data := file.read(size)) < size:
                raise ValueError("it ends early")
            pixels = np.frombuffer(data, np.uint8).reshape(-1, 1, *sides)
            blanks = int(np.cumprod(~pixels[:_BLANK_ROWS].any((1, 2, 3))).sum())
            if start in (0, cursor) and not blanks:
                continue  # It began in rows that come later, or that were overwritten.
            pixels, first, is_over = pixels[blanks:], start + blanks, bool(terminals[end - 1])
            if is_over:
                pixels = np.concatenate([pixels, pixels[-1:]])
            began = None if added is None else added - 1 - (cursor - 1 - first) % capacity
            if len(pixels) < 2 or not pixels.any() or began in seen:
                continue
            seen |= set() if began is None else {began}
            steps = slice(first, first + len(pixels) - 1)
            flags = np.where(terminals[steps], TERMINAL, 0)
            yield StoredEpisode.encode(
                spec, pixels, actions[steps], rewards[steps], flags, complete=is_over
            )
