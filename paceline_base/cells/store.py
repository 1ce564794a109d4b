"""Keeps cell modules: the modules that are written from a notebook's cells.

A cell module is named after the checksum of its text. So a name in a run's settings means one piece
of code for ever, and the user's trust in that name covers no other code. Processes import them from
the user's cache, and each run keeps a copy of its own. Nothing here runs or unpickles them.
"""

import functools
import hashlib
import importlib
import re
import secrets
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paceline_base.cache import cache_folder
from paceline_base.errors import InputError

CODE_FOLDER = "code"  # Within a run's folder.
_NAME = r"cell_[0-9a-f]{16}"
_NAMED_IN_SETTINGS = re.compile(rf"\b({_NAME}):(\w+)")
_IMPORTED = re.compile(rf"^(?:from|import) ({_NAME})\b", re.MULTILINE)
_sources: dict[str, str] = {}  # Those that this process has met, by their modules' names.


def is_cell_module(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


def _name_of(source: str) -> str:
    return f"cell_{hashlib.sha256(source.encode()).hexdigest()[:16]}"


@functools.cache
def _folder() -> Path:
    return cache_folder("cells") or Path(tempfile.mkdtemp(prefix="paceline-cells"))


def _read(file: Path) -> str | None:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else None


def _write(file: Path, source: str) -> None:
    if not (file.is_file() and file.read_bytes() == source.encode()):
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f".{secrets.token_hex(8)}")  # Workers may write at the same time.
        partial.write_bytes(source.encode())
        partial.replace(file)


def add_module(source: str) -> str:
    """Makes this text importable, here and in child processes. Returns its module's name."""
    name = _name_of(source)
    _write(_folder() / f"{name}.py", source)
    _sources[name] = source
    if str(_folder()) not in sys.path:
        sys.path.append(str(_folder()))
    importlib.invalidate_caches()
    return name


def add_modules(sources: Iterable[str]) -> list[str]:
    return [add_module(source) for source in sources]


def require_module(name: str) -> dict[str, str]:
    """Makes a cell module importable. Returns its text and that of all it imports, by name."""
    source = _sources.get(name) or _read(_folder() / f"{name}.py")
    if source is None or _name_of(source) != name:
        raise InputError(
            f"{name} is code from a notebook's cells, and this machine does not have it. It is in "
            f"the folder {CODE_FOLDER}/ of the run that was trained there. Put that folder beside "
            "the weights, or copy the whole run and open it once, as `paceline eval` does."
        )
    found = {add_module(source): source}
    for imported in _IMPORTED.findall(source):
        found |= require_module(imported)
    return found


def cell_definitions_in(settings_text: str) -> list[tuple[str, str]]:
    """Returns the cell module and the name of each `module:name` in these settings."""
    return sorted(set(_NAMED_IN_SETTINGS.findall(settings_text)))


def cell_sources_for(settings_text: str) -> list[str]:
    """Returns the text of each cell module that these settings need."""
    modules = [module for module, _ in cell_definitions_in(settings_text)]
    return sorted({text for module in modules for text in require_module(module).values()})


def keep_cell_code(settings_text: str, run: Path) -> None:
    """Copies the cell modules that a run's settings name into the run's folder."""
    for source in cell_sources_for(settings_text):
        _write(run / CODE_FOLDER / f"{_name_of(source)}.py", source)


def open_cell_code(run: Path) -> None:
    """Makes the cell modules in a run's folder importable."""
    for file in sorted((run / CODE_FOLDER).glob("cell_*.py")):
        if is_cell_module(file.stem) and (source := _read(file)) is not None:
            if _name_of(source) != file.stem:
                raise InputError(
                    f"{file} has been edited, so it is not the code that this run was trained "
                    "with. Put the original back. To change the code, start a new run."
                )
            add_module(source)


def unload_cell_modules() -> None:
    """Lets a run start from the cells' values, and not from what an earlier run made of them."""
    for name in [name for name in sys.modules if is_cell_module(name)]:
        del sys.modules[name]


class CellCodeParcel:
    """Takes this process's cell modules along in a message to a Ray worker, on any node.

    Receiving it makes them importable, so it must come before any object of their classes.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return add_modules, (list(_sources.values()),)
