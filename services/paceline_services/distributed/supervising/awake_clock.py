"""Measures how long the driver has run without a pause. Time in which the whole run was stopped,
as by `docker pause` or a Slurm suspend, is no worker's fault."""

import threading
import time

_TICK_SECONDS = 0.25
_BREAK_SECONDS = 2.0


class AwakeClock:
    """A clock that notices when this process was stopped. It has a thread of its own, since a
    supervisor that waits for a hung peer is not stopped."""

    def __init__(self) -> None:
        self._since = self._ticked_at = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._keep, daemon=True).start()

    def _keep(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self._tick()

    def _tick(self) -> float:
        if (now := time.monotonic()) - self._ticked_at > _BREAK_SECONDS:
            self._since = now
        self._ticked_at = now
        return now

    def since_last_pause(self, seconds: float) -> float:
        """Shortens a duration that ends now, to the part since the last pause."""
        return min(seconds, self._tick() - self._since)

    def close(self) -> None:
        self._closed.set()
