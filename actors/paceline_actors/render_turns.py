"""Lets a user's processes on one machine take turns, through a lock on a file."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_TRY_SECONDS = 0.02


def _wait_for_lock(path: Path, patience_seconds: float) -> int:
    """Returns the descriptor that holds the lock."""
    holder, seconds_behind_holder = None, 0.0
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.utime(descriptor)  # It tells those who wait that the queue moves.
            return descriptor
        status = os.fstat(descriptor)
        os.close(descriptor)
        if holder != (holder := (status.st_ino, status.st_mtime_ns)):
            seconds_behind_holder = 0.0
        if (seconds_behind_holder := seconds_behind_holder + _TRY_SECONDS) > patience_seconds:
            path.unlink(missing_ok=True)  # The holder keeps the old file, and all others go on.
        time.sleep(_TRY_SECONDS)


@contextmanager
def render_turn(patience_seconds: float) -> Iterator[None]:
    """Runs the block while no other process runs such a block.

    The turn of a process that dies ends with it. One that keeps its turn for over
    `patience_seconds` loses it, however long the whole queue takes.
    """
    path = Path(tempfile.gettempdir(), f"paceline-render-turn-{os.getuid()}")
    with ExitStack() as turn:
        with suppress(PermissionError):  # Another user's file of that name must not stop a run.
            turn.callback(os.close, _wait_for_lock(path, patience_seconds))
        yield
