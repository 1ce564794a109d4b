"""How long an update takes on its device, which the host cannot tell from queueing it."""

from collections import deque
from collections.abc import Callable
from statistics import median
from typing import Any

_EVERY_UPDATES = 25
_KEPT_TIMES = 9


class DeviceTimer:
    """Times one update in 25 between two events, and never waits for them."""

    def __init__(self, record_event: Callable[[], Any]) -> None:
        """`record_event` returns a CUDA event with timing, behind the work that is queued."""
        self._record_event = record_event
        self._events: list[Any] = []
        self._seconds: deque[float] = deque(maxlen=_KEPT_TIMES)
        self._calls = 0
        self.update_seconds = 0.0  # The median of late, or 0 until one has been timed.

    def before_update(self) -> None:
        self._calls += 1
        if self._calls % _EVERY_UPDATES == 2:  # The first update may compile.
            if self._events and self._events[1].query():
                self._seconds.append(self._events[0].elapsed_time(self._events[1]) / 1000)
                self.update_seconds = median(self._seconds)
            self._events = [self._record_event()]

    def after_update(self) -> None:
        if len(self._events) == 1:
            self._events.append(self._record_event())
