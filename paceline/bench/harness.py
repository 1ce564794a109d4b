"""Drives a real `paceline train` from outside, as the benchmarks here all do."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from paceline_services.records.directory import RunDirectory


class Training:
    def __init__(self, process: psutil.Popen, out: Path) -> None:
        self.process = process
        self.directory = RunDirectory(out)

    def statuses(self, every_seconds: float) -> Iterator[dict[str, Any]]:
        """Yields the run's status from time to time, until the run ends."""
        while self.process.poll() is None:
            if self.directory.live_status.exists():
                yield self.directory.read_status()
            time.sleep(every_seconds)

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()


@contextmanager
def training(arguments: list[str], out: Path) -> Iterator[Training]:
    command = [sys.executable, "-m", "paceline", "train", *arguments, "--out", str(out)]
    run = Training(psutil.Popen(command, stdout=sys.stderr, stdin=subprocess.DEVNULL), out)
    try:
        yield run
    finally:
        run.stop()


def conclude(figures: dict[str, Any], checks: dict[str, bool]) -> None:
    print(json.dumps({**figures, "checks": checks}, indent=1))
    sys.exit(0 if all(checks.values()) else 1)
