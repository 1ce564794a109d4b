"""Runs one job of a sweep, in a process of its own."""

import json
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Any

import paceline
from paceline.sweeps.job import DATA_FUNCTIONS
from paceline_services.records.directory import RunDirectory

_FUNCTIONS = DATA_FUNCTIONS | {"eval": "evaluate"}
_SIZES = ("learner.gpu_share", "actor.core_budget")  # A sweep may go on with another packing.


def _run(command: str, options: dict[str, Any]) -> None:
    if RunDirectory(options["out"]).config.exists():
        paceline.resume(options["out"], **{key: options[key] for key in _SIZES if key in options})
    else:
        getattr(paceline, _FUNCTIONS.get(command, command))(**options)


def main(message: str) -> None:
    folder, command, options = json.loads(message)
    if Path(folder).is_dir():  # Another node may not have it.
        os.chdir(folder)
        sys.path.append(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})
    logging.basicConfig(format="Warning: %(message)s")
    logging.root.handlers[0].setLevel(logging.WARNING)
    try:
        _run(command, options)
    except (paceline.InputError, paceline.RunFailedError) as error:
        cause, _, details = str(error).partition("\n")
        sys.exit(f"{details}\n{cause}")  # The sweep shows the last line.
    except KeyboardInterrupt:
        sys.exit(130)
