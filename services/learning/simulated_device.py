"""Stands in for a GPU, whose updates run one after another while the host queues the next."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class SimulatedEvent:
    """As a CUDA event."""

    due_at: float

    def query(self) -> bool:
        return time.monotonic() >= self.due_at

    def synchronize(self) -> None:
        if (seconds := self.due_at - time.monotonic()) > 0:
            time.sleep(seconds)


class SimulatedDevice:
    def __init__(self, update_seconds: float) -> None:
        self._update_seconds = update_seconds
        self._free_at = 0.0

    def queue_update(self) -> SimulatedEvent:
        """Time in which it had nothing to do is lost, as a GPU's is."""
        self._free_at = max(self._free_at, time.monotonic()) + self._update_seconds
        return SimulatedEvent(self._free_at)
