"""What every role has: the supervisor's orders, a heartbeat and a stopwatch."""

import threading
import time
from typing import Any

from paceline_services.distributed.messages import Assignment, Control
from paceline_services.monitoring.stopwatch import Stopwatch
from paceline_services.planning.plan import RunPlan

_SHORTEST_NAP_SECONDS = 0.005
_LONGEST_NAP_SECONDS = 0.1


class Vitals:
    """A worker's heartbeat, timings and latest orders. Its loop and its poll thread share them."""

    def __init__(self, node: str = "") -> None:
        self.node = node
        self.control = Control()
        self.watch = Stopwatch()
        self.last_beat = time.monotonic()
        self.waiting: tuple[str, float] | None = None  # For what, and since when.
        self.wake = threading.Event()

    def beat(self) -> None:
        self.last_beat = time.monotonic()
        self.waiting = None

    def excuse(self, seconds: float) -> None:
        """Allows the next heartbeat to be this much later than usual."""
        self.last_beat = time.monotonic() + seconds

    def waits_for(self, what: str) -> float:
        """Sends a heartbeat that names what it waits for. Returns the seconds waited so far."""
        now = self.last_beat = time.monotonic()
        waiting = self.waiting
        if waiting is None or waiting[0] != what:
            waiting = self.waiting = (what, now)
        return now - waiting[1]

    def nap(self, what: str) -> None:
        """Sleep a little; longer as the wait goes on, so that an idle worker costs nothing."""
        self.wake.wait(
            min(max(self.waits_for(what) / 2, _SHORTEST_NAP_SECONDS), _LONGEST_NAP_SECONDS)
        )
        self.wake.clear()


class Role:
    """Built and run on one thread, since GL contexts belong to the thread that made them."""

    def __init__(self, assignment: Assignment, vitals: Vitals) -> None:
        self.assignment = assignment
        self.plan: RunPlan = assignment.plan
        self.vitals = vitals

    def run(self) -> None:
        """The role's loop. Roles that only answer calls have none."""

    def on_control(self) -> None:
        """The supervisor's picture has changed. Called from another thread."""

    def news(self) -> dict[str, Any]:
        """The counters and results that the supervisor collects. Called from another thread."""
        return {}
