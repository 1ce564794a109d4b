"""Finds the folders for what Paceline could make again, such as compiled kernels."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """Returns this folder of the user's cache, or None if it cannot be written."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "paceline", name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
