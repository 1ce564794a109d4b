"""Keeps the logs of a private Ray that failed to start, and finds the cause in them."""

import re
import shutil
from pathlib import Path

_PYTHON_ERROR = re.compile(r"^[\w.]*(?:Error|Exception): .*", re.MULTILINE)
_NATIVE_ERROR = re.compile(r"^\[.{23} [CE] \d+ \d+\] .*", re.MULTILINE)  # Critical, or an error.


def explain_failed_start(error: Exception, ray_folder: Path, logs: Path | None) -> str:
    """Returns why Ray did not start, and copies its own logs into `logs`, if that is given.

    Ray's exception seldom names the cause: a process that cannot import says only "timed out".
    """
    own_logs = ray_folder / "session_latest" / "logs"
    files = sorted(path for path in own_logs.glob("*") if path.is_file())
    texts = {path.name: path.read_text(errors="replace") for path in files}
    # The last exception of a Python process is its fatal one. A native one's first error is.
    causes = [(name, _PYTHON_ERROR.findall(text)[-1:]) for name, text in texts.items()]
    causes += [(name, _NATIVE_ERROR.findall(text)[:1]) for name, text in texts.items()]
    cause = next((f"{name} says: {lines[0]}" for name, lines in causes if lines), str(error))
    if logs is None or not files:
        return f"Ray did not start. {cause}"
    shutil.copytree(own_logs, logs / "ray", dirs_exist_ok=True)
    return f"Ray did not start. {cause}\nIts logs are in {logs / 'ray'}."
