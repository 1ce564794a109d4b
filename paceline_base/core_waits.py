"""Reads how long threads have been ready to run and had no core, which only Linux reports."""

import threading
import time
from pathlib import Path


def core_wait_seconds(thread_id: int) -> float:
    """Returns how long a thread has waited for a core since it started."""
    try:
        return int(Path(f"/proc/{thread_id}/schedstat").read_text().split()[1]) / 1e9
    except OSError:  # The thread has ended, or the kernel keeps no such statistics.
        return 0.0


def core_waits_by_thread(pid: int) -> dict[int, float]:
    """Returns `core_wait_seconds` for each thread of a process."""
    thread_ids = (int(folder.name) for folder in Path(f"/proc/{pid}/task").glob("*"))
    return {thread_id: core_wait_seconds(thread_id) for thread_id in thread_ids}


def longest_core_wait_since(before: dict[int, float], pid: int) -> float:
    """Returns the most seconds that one thread has waited for a core since `before` was read."""
    now = core_waits_by_thread(pid)
    return max((waited - before.get(thread, 0) for thread, waited in now.items()), default=0.0)


def uncrowded_seconds() -> float:
    """Reads a clock that stands still while this thread waits for a core.

    It counts the thread's CPU time and its sleep, so other programs' load does not change it.
    """
    return time.perf_counter() - core_wait_seconds(threading.get_native_id())
