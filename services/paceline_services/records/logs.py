"""Keeps a log file for each role."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paceline_base import PACKAGES


def append_log(folder: Path, name: str, text: str) -> None:
    with suppress(OSError):  # A full disk is reported where it matters, by the checkpoint.
        folder.mkdir(exist_ok=True)
        with (folder / f"{name}.log").open("a", errors="replace") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


class _DriverLog(logging.Handler):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        append_log(self._folder, "driver", f"{record.levelname} {record.getMessage()}")


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in PACKAGES]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


@contextmanager
def driver_log(folder: Path) -> Iterator[None]:
    with logging_to(_DriverLog(folder)):
        yield
