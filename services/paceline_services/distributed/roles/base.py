"""What every role has: the supervisor's instructions, a heartbeat and a stopwatch."""

import threading
import time
from typing import Any, Generic, TypeVar

from paceline_services.distributed.transport.messages import Assignment, Control
from paceline_services.monitoring.histograms import Histograms
from paceline_services.monitoring.stopwatch import Stopwatch

Plan = TypeVar("Plan")  # The part of the run's plan that a role gets.

_SHORTEST_SLEEP_SECONDS = 0.005
_LONGEST_SLEEP_SECONDS = 0.1


class WorkerState:
    """A worker's heartbeat, timings and latest instructions, which its threads share."""

    def __init__(self, node: str = "") -> None:
        self.node = node
        self.control = Control()
        self.watch = Stopwatch()
        self.histograms = Histograms()
        self.last_beat = time.monotonic()
        self.waiting: tuple[str, float] | None = None  # For what, and since when.
        self.wake = threading.Event()

    def beat(self) -> None:
        self.last_beat = time.monotonic()
        self.waiting = None

    def allow_silence(self, seconds: float) -> None:
        """Allows the next heartbeat to be this much later than usual."""
        self.last_beat = time.monotonic() + seconds

    def waits_for(self, what: str) -> float:
        """Sends a heartbeat that names what it waits for. Returns the seconds waited so far."""
        now = self.last_beat = time.monotonic()
        waiting = self.waiting
        if waiting is None or waiting[0] != what:
            waiting = self.waiting = (what, now)
        return now - waiting[1]

    def sleep_briefly(self, what: str) -> None:
        """Waits for `what`, in longer sleeps as time goes on, so that idling costs nothing."""
        self.wake.wait(
            min(max(self.waits_for(what) / 2, _SHORTEST_SLEEP_SECONDS), _LONGEST_SLEEP_SECONDS)
        )
        self.wake.clear()


class Role(Generic[Plan]):
    """A worker's job. It is built and run on one thread, which owns its GL contexts."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        self.assignment = assignment
        self.plan: Plan = assignment.plan
        self.worker = worker

    def run(self) -> None:
        """The role's loop. Roles that only answer calls have none."""

    def on_control(self) -> None:
        """Reacts to new instructions from the supervisor. It is called from another thread."""

    def news(self) -> dict[str, Any]:
        """The counters and results that the supervisor collects. Called from another thread."""
        return {}
