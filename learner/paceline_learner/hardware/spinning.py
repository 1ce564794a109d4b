"""Keeps torch's CPU threads from spinning while other programs compete for the cores.

Between two operations, OpenMP's threads spin for milliseconds before they sleep. On free cores that
makes small updates up to twice as fast. On shared cores a thread spins on the very core that its
partner needs, and updates take up to thirty times as long.

OpenMP reads its waiting policy only once, as torch is imported. But GNU's OpenMP also stops
spinning whenever a process has more OpenMP threads than cores (see GOMP_SPINCOUNT in its manual).
So a team of sleeping threads turns spinning off for as long as it exists. The threads that compute
keep their number and their parts of the work, so every result stays the same to the last bit.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from paceline_base.core_waits import core_waits_by_thread, longest_core_wait_since

_LOOK_SECONDS = 0.2
_CROWDED_WAIT_SHARE = 0.15  # A thread that waits for a core for so much of its time is crowded.
# Spinning is tried again after a pause, which doubles for as long as the cores stay crowded.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.4, 12.8


def _start_surplus_team() -> None:
    """Starts more OpenMP threads than there are cores. They sleep until the calling thread ends."""
    openmp = ctypes.CDLL(torch._C.__file__)  # Its symbols include those of the libraries it loads.
    if hasattr(openmp, "GOMP_parallel"):
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, openmp.omp_get_num_procs() + 1, 0)


class SpinControl:
    """Watches this process's threads from a thread of its own, between `start` and `stop`."""

    def __init__(self) -> None:
        self._watcher: threading.Thread | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._watcher is None:
            self._stopped.clear()
            self._watcher = threading.Thread(target=self._watch, name="spinning", daemon=True)
            self._watcher.start()

    def stop(self) -> None:
        if self._watcher is not None:
            self._stopped.set()
            self._watcher.join()
            self._watcher = None

    def _watch(self) -> None:
        pause_seconds = _SHORTEST_PAUSE_SECONDS
        while not self._stopped.is_set():
            if self._is_crowded():
                self._pause_spinning(pause_seconds)
                pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
            else:
                pause_seconds = max(pause_seconds / 2, _SHORTEST_PAUSE_SECONDS)

    def _is_crowded(self) -> bool:
        before = core_waits_by_thread(os.getpid())
        self._stopped.wait(_LOOK_SECONDS)
        return longest_core_wait_since(before, os.getpid()) > _CROWDED_WAIT_SHARE * _LOOK_SECONDS

    def _pause_spinning(self, seconds: float) -> None:
        with ThreadPoolExecutor(1) as leader:
            leader.submit(_start_surplus_team).result()
            self._stopped.wait(seconds)


@contextmanager
def controlled_spinning() -> Iterator[None]:
    """Controls spinning for work that uses torch's threads, and is no learner's."""
    (control := SpinControl()).start()
    try:
        yield
    finally:
        control.stop()
