"""Files on a worker's node that outlive a `kill -9`: an actor's step count, and a stall's cause."""

import mmap
import os
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

_COUNT = struct.Struct("<q")


class ExitRecord(NamedTuple):
    steps: int | None = None  # The steps that an actor took.
    stall: str | None = None  # The message of a renderer that stalled.


def _steps_file(stem: str) -> Path:
    return Path(tempfile.gettempdir(), f"{stem}.steps")


def stall_note(stem: str) -> Path:
    return Path(tempfile.gettempdir(), f"{stem}.stall")


class StepCounter:
    def __init__(self, stem: str) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        with open(os.open(_steps_file(stem), flags, 0o600), "r+b", 0) as file:
            file.write(_COUNT.pack(0))
            self._memory = mmap.mmap(file.fileno(), _COUNT.size)

    def set(self, steps: int) -> None:
        _COUNT.pack_into(self._memory, 0, steps)


def _take(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    path.unlink()
    return data


def _collect(stem: str) -> ExitRecord:
    count, note = _take(_steps_file(stem)), _take(stall_note(stem))
    steps = None if count is None else int.from_bytes(count, "little")
    return ExitRecord(steps, note.decode() if note else None)


def read_exit_records(stems: list[str]) -> list[ExitRecord]:
    """Reads and removes the files of workers that ran on this node."""
    return [_collect(stem) for stem in stems]
