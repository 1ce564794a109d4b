"""Measures where each role's time goes, and from that, which stage limits the run."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage] += time.perf_counter() - start

    def take(self) -> dict[str, float]:
        """Seconds in each stage since the last call."""
        with self._lock:
            seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)


def limiting_stage(
    seconds: Mapping[str, float], actors: int, free_running: bool, learners: int = 1
) -> str | None:
    """Returns the stage that was busy for longest. `seconds` are summed over a role's workers."""
    busy = {
        "actors": seconds.get("actor_step", 0) / actors,
        "replay": seconds.get("actor_send", 0) / actors,
        "evaluator": seconds.get("learner_wait_evaluator", 0),
    }
    if not free_running:  # Otherwise no actor ever waits for an update.
        busy["learner"] = seconds.get("learner_update", 0) / learners
        busy["replay"] = max(busy["replay"], seconds.get("learner_draw", 0))
    return max(busy, key=busy.__getitem__) if any(busy.values()) else None
