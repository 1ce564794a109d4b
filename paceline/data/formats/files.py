"""Finds the files of an import, and names the one that cannot be read."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paceline_base.errors import InputError

_LFS_POINTER = b"version https://git-lfs"
_NOTES = (".md", ".txt", ".json", ".jsonl", ".yaml", ".yml", ".csv", ".log")


def _is_data(path: Path) -> bool:
    is_note = path.suffix in _NOTES or path.name in ("README", "LICENSE")
    return path.is_file() and not is_note and not path.name.startswith(".")


def natural_order(name: Path | str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


def files_in(path: Path) -> list[Path]:
    """Returns the file itself, or all the files in the folder that are not notes."""
    return sorted(filter(_is_data, path.rglob("*")), key=natural_order) if path.is_dir() else [path]


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot import {path}: {problem}. Check --task; if that is right, the file is "
            "truncated or does not belong. Replace it, or move it away."
        ) from None


def present(path: Path) -> Path:
    """Returns the path, unless its file is missing or was never downloaded."""
    if not path.is_file():
        raise InputError(f"Cannot import {path}: the file is missing. Download or restore it.")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(
                f"Cannot import {path}: it is a Git LFS pointer, with no video or data in it. Run "
                "`git lfs pull`."
            )
    return path
