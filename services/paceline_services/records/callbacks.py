"""Lets a program follow a run, and stop it."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class Callback:
    """Follows a run as it goes. A subclass overrides any of the `on_` methods.

    They run in the driver, which waits for them. If one raises, the run saves and stops, and then
    `train` raises that error.
    """

    wants_to_stop = False

    def stop(self) -> None:
        """Makes the run save a checkpoint and end, with the status `stopped`."""
        self.wants_to_stop = True

    def on_start(self, path: Path, settings: dict[str, Any]) -> None:
        """Receives the run's folder, and the settings that its `config.yaml` holds."""

    def on_metrics(self, metrics: dict[str, float]) -> None:
        """Receives each row of `metrics.jsonl`: `frame`, `updates`, `loss/NAME` and the rest."""

    def on_evaluation(self, scores: dict[str, Any]) -> None:
        """Receives a mark's `eval_frame`, `eval_return`, `eval_success`, `returns` and `video`."""

    def on_end(self, summary: dict[str, Any]) -> None:
        """Receives what `summary.json` holds, however the run ended."""


class Callbacks:
    """Calls each, and turns a request to stop, or an error, into an orderly stop."""

    def __init__(self, callbacks: Sequence[Callback], stop: threading.Event) -> None:
        self._callbacks, self._stop = callbacks, stop
        self.have_stopped = False
        self.error: Exception | None = None
        for callback in callbacks:
            callback.wants_to_stop = False  # It may have served another run.

    def call(self, method: str, *arguments: Any) -> None:
        for callback in self._callbacks:
            try:
                getattr(callback, method)(*arguments)
            except Exception as error:
                self.error = self.error or error
            if self.error or callback.wants_to_stop:
                self.have_stopped = True
                self._stop.set()
