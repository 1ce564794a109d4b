"""Child processes that cannot outlive the driver."""

import ctypes
import signal
import subprocess
import sys
from typing import Any

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def python_call(function: str, *arguments: str) -> list[str]:
    """Returns the arguments that make a new Python call the function `module:name`."""
    program = (
        "import sys, pkgutil, paceline_base.process as process; "
        "process.mark_as_started_by_paceline(); pkgutil.resolve_name(sys.argv[1])(*sys.argv[2:])"
    )
    return ["-P", "-c", program, function, *arguments]


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def start_child(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a process in a session of its own, so that Ctrl-C reaches the driver alone, which
    saves first."""
    return subprocess.Popen(command, start_new_session=True, preexec_fn=_die_with_parent, **options)
