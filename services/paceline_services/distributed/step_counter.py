"""An actor's step count, in a mapped file on its node, so that it outlives a `kill -9`."""

import mmap
import os
import struct
import tempfile
from pathlib import Path

_COUNT = struct.Struct("<q")


def _path(run_token: str, actor: int, incarnation: int) -> Path:
    return Path(tempfile.gettempdir(), f"paceline-{run_token}-{actor}-{incarnation}.steps")


class StepCounter:
    def __init__(self, run_token: str, actor: int, incarnation: int) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        with open(os.open(_path(run_token, actor, incarnation), flags, 0o600), "r+b", 0) as file:
            file.write(_COUNT.pack(0))
            self._memory = mmap.mmap(file.fileno(), _COUNT.size)

    def set(self, steps: int) -> None:
        _COUNT.pack_into(self._memory, 0, steps)


def collect_step_count(run_token: str, actor: int, incarnation: int) -> int | None:
    """Read and remove the count of an actor that ran on this node."""
    path = _path(run_token, actor, incarnation)
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    path.unlink()
    return _COUNT.unpack(data)[0] if len(data) == _COUNT.size else 0


def collect_step_counts(run_token: str, actors: list[tuple[int, int]]) -> list[int | None]:
    """Reads and removes the counts of several actors, each given by its index and incarnation."""
    return [collect_step_count(run_token, *actor) for actor in actors]
