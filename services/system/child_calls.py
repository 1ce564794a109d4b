"""Calls a function in a new process, whose memory, threads and crashes are its own."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from paceline_base.errors import InputError, RunFailedError
from services.system.processes import python_call, start_child

ResultT = TypeVar("ResultT")
_SHOWN_OUTPUT_CHARACTERS = 4000


def call_in_new_process(name: str, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
    """`name` is what a failure calls it. An `InputError` is raised again here."""
    with tempfile.TemporaryDirectory() as folder:
        message, output = Path(folder, "message"), Path(folder, "output")
        message.write_bytes(pickle.dumps((function, arguments)))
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
            raise RunFailedError(f"{name} ended with code {child.returncode}:\n{text}")
        refusal, result = pickle.loads(message.read_bytes())
    if refusal is not None:
        raise InputError(refusal)
    return result


def answer(path: str, *search_path: str) -> None:
    sys.path += search_path
    function, arguments = pickle.loads(Path(path).read_bytes())
    reply: tuple[str | None, Any]
    try:
        reply = None, function(*arguments)
    except InputError as error:
        reply = str(error), None
    Path(path).write_bytes(pickle.dumps(reply))
