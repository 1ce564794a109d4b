"""Decides when replacing a worker again would only hide a fault."""

import re
import time
from collections import defaultdict, deque
from typing import NamedTuple

from paceline_base.errors import RunFailedError
from paceline_services.planning.config import RecoveryConfig

_WINDOW_SECONDS = 600.0


class _Occurrence(NamedTuple):
    trace: str
    at_seconds: float
    progress: int


def _signature(trace: str) -> str:
    """Returns each exception's type and whole stack, without the messages, which vary.

    The last line alone would not do: a wrapper or a library raises many errors from one place.
    """
    places = re.findall(r'File "(?:.*/)?(.*", line \d+)', trace)  # Nodes differ in their folders.
    types = re.findall(r'^ +File ".*\n(?: .*\n)*([\w.]+)', trace, re.MULTILINE)
    return " ".join(places + types) or trace


def last_line(trace: str) -> str:
    return trace.strip().rpartition("\n")[2]


class RestartPolicy:
    def __init__(self, config: RecoveryConfig) -> None:
        self._config = config
        self._errors: dict[str, list[_Occurrence]] = defaultdict(list)
        self._deaths: dict[str, deque[float]] = defaultdict(deque)
        self._fruitless: dict[str, tuple[int, int]] = {}  # Worker: (progress then, deaths since).
        self._first_cause: dict[str, str] = {}
        self._first_to_stall: str | None = None

    def note_stall(self, worker: str, message: str) -> None:
        """Raises at a run's second stalled renderer, since a driver that hangs goes on hanging."""
        if self._first_to_stall is not None:
            raise RunFailedError(
                f"Rendering hung twice, in {self._first_to_stall} and then in {worker}. {message} "
                "Then use `paceline resume`."
            )
        self._first_to_stall = worker

    def note(self, worker: str, cause: str, trace: str | None, progress: int) -> None:
        """Raises if the run should end. `progress` is the furthest that the run has ever come."""
        self._first_cause.setdefault(worker, trace or cause)
        now, recent = time.monotonic(), self._deaths[worker]
        if trace is not None:
            same = self._errors[_signature(trace)]
            # An error is forgiven once it is old and the run has come further.
            same[:] = [
                earlier
                for earlier in same
                if now - earlier.at_seconds <= _WINDOW_SECONDS or earlier.progress == progress
            ]
            same.append(_Occurrence(trace, now, progress))
            if len(same) >= self._config.max_same_error:
                raise RunFailedError(
                    f"The same error came {len(same)} times, last in {worker}: "
                    f"{last_line(same[0].trace)}\n\nThe first traceback:\n{same[0].trace}"
                )
        recent.append(now)
        while now - recent[0] > _WINDOW_SECONDS:
            recent.popleft()
        then, count = self._fruitless.get(worker, (progress, 0))
        count = count + 1 if then == progress else 1
        self._fruitless[worker] = (progress, count)
        # Slow deaths, such as hangs, never fill the window, but they bring no progress either.
        if (deaths := max(len(recent), count)) >= self._config.max_deaths:
            raise RunFailedError(
                f"{worker} was lost {deaths} times (recovery.max_deaths), so something keeps "
                f"killing it: look for a crash or a lack of memory.\n\nThe first time:\n"
                f"{self._first_cause[worker]}"
            )
