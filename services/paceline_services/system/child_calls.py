"""Calls a function in a new process, whose memory, threads and crashes are its own."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from paceline_base.errors import InputError, RunFailedError
from paceline_services.system.processes import python_call, start_child

_SHOWN_OUTPUT_CHARACTERS = 4000


def call_in_new_process(label: str, function: str, *arguments: Any) -> Any:
    """`function` is `module:name`, and `label` what a failure calls it.

    Arguments and result pass as JSON. An `InputError` is raised again here.
    """
    with tempfile.TemporaryDirectory() as folder:
        message, output = Path(folder, "message.json"), Path(folder, "output")
        message.write_text(json.dumps([function, arguments]))
        call = python_call(f"{__name__}:answer", str(message), *map(os.path.abspath, sys.path))
        with output.open("wb") as file:
            child = start_child([sys.executable, *call], stdout=file, stderr=subprocess.STDOUT)
            try:
                child.wait()
            finally:
                child.kill()
                child.wait()
        if child.returncode:
            text = output.read_text(errors="replace")[-_SHOWN_OUTPUT_CHARACTERS:]
            raise RunFailedError(f"{label} ended with code {child.returncode}:\n{text}")
        reply = json.loads(message.read_text())
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    return reply["result"]


def answer(path: str, *search_path: str) -> None:
    sys.path += search_path
    function, arguments = json.loads(Path(path).read_text())
    try:
        reply = {"result": pkgutil.resolve_name(function)(*arguments)}
    except InputError as error:
        reply = {"refusal": str(error)}
    Path(path).write_text(json.dumps(reply))
