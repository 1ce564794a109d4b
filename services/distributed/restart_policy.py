"""Decides when replacing a worker again would only hide a fault."""

import re
import time
from collections import defaultdict, deque

from services.config import RecoveryConfig
from services.errors import RunFailedError

_WINDOW_SECONDS = 600.0


def _signature(trace: str) -> str:
    """Where it was raised. Messages differ in their numbers, and in more."""
    places = re.findall(r'File ".*", line \d+', trace)
    return places[-1] if places else trace


def last_line(trace: str) -> str:
    return trace.strip().rpartition("\n")[2]


class RestartPolicy:
    def __init__(self, config: RecoveryConfig) -> None:
        self._config = config
        self._errors: dict[str, list[str]] = defaultdict(list)
        self._deaths: dict[str, deque[float]] = defaultdict(deque)
        self._fruitless: dict[str, tuple[int, int]] = {}  # Worker: (progress then, deaths since).
        self._first_cause: dict[str, str] = {}

    def note(self, worker: str, cause: str, trace: str | None, progress: int) -> None:
        """Raises if the run should end. `progress` is the furthest that the run has ever come."""
        self._first_cause.setdefault(worker, trace or cause)
        if trace is not None:
            same = self._errors[_signature(trace)]
            same.append(trace)
            if len(same) >= self._config.max_same_error:
                raise RunFailedError(
                    f"The same error came {len(same)} times, last in {worker}: "
                    f"{last_line(same[0])}\n\nThe first traceback:\n{same[0]}"
                )
        now, recent = time.monotonic(), self._deaths[worker]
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
