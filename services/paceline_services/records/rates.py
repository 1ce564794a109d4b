"""A run's frames and updates a second."""

from collections import deque
from typing import NamedTuple

_SHORTEST_SECONDS = 12.0
_LONGEST_SECONDS = 600.0
_BURSTS_IN_WINDOW = 10


class RunCounts(NamedTuple):
    wall_seconds: float
    frames: int
    updates: int

    def rates_since(self, earlier: "RunCounts") -> dict[str, float]:
        seconds = max(self.wall_seconds - earlier.wall_seconds, 1e-9)
        return {
            "frames_per_second": max(self.frames - earlier.frames, 0) / seconds,
            "updates_per_second": max(self.updates - earlier.updates, 0) / seconds,
        }


class RecentRates:
    """Frames come in bursts between a slow learner's updates, so the window holds several."""

    def __init__(self, burst_frames: int) -> None:
        self._window_frames = _BURSTS_IN_WINDOW * burst_frames
        self._history: deque[RunCounts] = deque()

    def measure(self, now: RunCounts) -> dict[str, float]:
        last = self._history[-1] if self._history else now
        if now.frames < last.frames or now.updates < last.updates:  # Back at a checkpoint.
            self._history.clear()
        self._history.append(now)
        while len(self._history) > 2 and self._can_start_at(self._history[1], now):
            self._history.popleft()
        return now.rates_since(self._history[0])

    def _can_start_at(self, start: RunCounts, now: RunCounts) -> bool:
        seconds = now.wall_seconds - start.wall_seconds
        has_bursts = now.frames - start.frames >= self._window_frames
        may_be_short = has_bursts or not start.updates
        return seconds >= (_SHORTEST_SECONDS if may_be_short else _LONGEST_SECONDS)
