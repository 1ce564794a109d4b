"""Calls a benchmark's function in a new process."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from paceline.bench.rows import Options
from paceline_base.errors import InputError, RunFailedError
from services.system.processes import python_call, start_child

_SHOWN_OUTPUT_CHARACTERS = 4000


def call_in_child(
    function: str, options: Options, cores: int | None = None, **arguments: Any
) -> Any:
    """`function` is `module:name` within this package. Arguments and result pass as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        message, output = Path(folder, "message.json"), Path(folder, "output")
        message.write_text(json.dumps([function, asdict(options), cores, arguments]))
        with output.open("wb") as file:
            command = [sys.executable, *python_call(f"{__name__}:answer", str(message))]
            child = start_child(command, stdout=file, stderr=subprocess.STDOUT)
            try:
                child.wait()
            finally:
                child.kill()
                child.wait()
        if child.returncode:
            text = output.read_text(errors="replace")[-_SHOWN_OUTPUT_CHARACTERS:]
            raise RunFailedError(f"{function} ended with code {child.returncode}:\n{text}")
        reply = json.loads(message.read_text())
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    return reply["result"]


def answer(path: str) -> None:
    function, options, cores, arguments = json.loads(Path(path).read_text())
    if cores is not None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    try:
        work = pkgutil.resolve_name(f"paceline.bench.{function}")
        reply = {"result": work(Options(**options), **arguments)}
    except InputError as error:
        reply = {"refusal": str(error)}
    Path(path).write_text(json.dumps(reply))
