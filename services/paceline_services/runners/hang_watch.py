"""Names an environment that hangs in a run's one process, and lets a signal end that run."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.5
_PATIENCE_AFTER_STOP_SECONDS = 10.0


class HangWatch:
    """Logs long waits for the environment. It ends no run unasked: someone may be in a debugger."""

    def __init__(self, stop: threading.Event, report_wait_seconds: float) -> None:
        self._stop = stop
        self._report_wait_seconds = report_wait_seconds
        self._stepped_at: float | None = None
        self._closed = threading.Event()

    def stepped(self) -> None:
        self._stepped_at = time.monotonic()

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Within it, call `stepped` after each step."""
        self.stepped()
        try:
            yield
        finally:
            self._stepped_at = None

    @contextmanager
    def running(self) -> Iterator[None]:
        # Only a signal breaks a sleep or a read, and only the main thread can take one.
        can_interrupt = threading.current_thread() is threading.main_thread()
        before = (
            signal.signal(signal.SIGUSR2, signal.default_int_handler) if can_interrupt else None
        )
        thread = threading.Thread(target=self._watch, args=(can_interrupt,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closed.set()
            thread.join()
            if can_interrupt:
                signal.signal(signal.SIGUSR2, before)

    def _watch(self, can_interrupt: bool) -> None:
        reports = 0
        while not self._closed.wait(_LOOK_SECONDS):
            since = self._stepped_at
            waited = time.monotonic() - since if since else 0.0
            if waited // self._report_wait_seconds > reports:
                log.warning("The run has waited %.0f s for a step of the environment.", waited)
            reports = int(waited // self._report_wait_seconds)
            if can_interrupt and self._stop.is_set() and waited > _PATIENCE_AFTER_STOP_SECONDS:
                log.warning("The environment does not return, so the run stops without a save.")
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
                return
