"""Calls a function in a new process, whose memory, threads and crashes are its own."""

import os
import pkgutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from paceline_base.errors import InputError, RunFailedError
from paceline_base.packing import pack, unpack
from paceline_services.system.files import write_atomically
from paceline_services.system.processes import python_call, start_child

_SHOWN_OUTPUT_CHARACTERS = 4000


def call_in_new_process(
    label: str,
    function: str,
    *arguments: Any,
    variables: dict[str, str] | None = None,
    timeout_seconds: float | None = None,
) -> Any:
    """Returns the result of `function`, which is `module:name`. A failure calls it `label`.

    Arguments and result pass as msgpack. An `InputError` or a `RunFailedError` is raised again
    here. A child that outlasts its timeout is killed, and `subprocess.TimeoutExpired` is raised.
    """
    with tempfile.TemporaryDirectory() as folder:
        request, answered, output = (Path(folder, n) for n in ("request", "reply", "output"))
        request.write_bytes(pack([function, arguments]))
        call = python_call(f"{__name__}:answer", folder, *map(os.path.abspath, sys.path))
        with output.open("wb") as file:
            child = start_child([sys.executable, *call], env=variables, stdout=file, stderr=file)
            try:
                child.wait(timeout_seconds)
            finally:
                child.kill()
                child.wait()
        if not answered.exists():
            text = output.read_text(errors="replace")[-_SHOWN_OUTPUT_CHARACTERS:]
            raise RunFailedError(f"{label} ended with code {child.returncode}:\n{text}")
        outcome, value = unpack(answered.read_bytes())
    if outcome != "result":
        raise (InputError if outcome == "refusal" else RunFailedError)(value)
    return value


def answer(folder: str, *search_path: str) -> None:
    sys.path += search_path
    function, arguments = unpack(Path(folder, "request").read_bytes())
    try:
        reply = "result", pkgutil.resolve_name(function)(*arguments)
    except (InputError, RunFailedError) as error:
        reply = "refusal" if isinstance(error, InputError) else "failure", str(error)
    write_atomically(Path(folder, "reply"), pack(reply))
