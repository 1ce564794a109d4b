"""Keeps cell modules, which hold the code of a notebook's cells for every process.

A cell module is named after the checksum of its text, so the user's trust in a name covers no other
code. Processes import them from the user's cache, and each run has a copy in its folder `code`.
"""

import functools
import hashlib
import importlib
import re
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

from paceline_base.cache import cache_folder
from paceline_base.errors import InputError

_NAME = r"cell_[0-9a-f]{16}"
_MENTION = re.compile(rf"(?:^import |^from |\b(?={_NAME}:\w))({_NAME})", re.MULTILINE)
_sources: dict[str, str] = {}  # The text of each module that this process has met, by its name.
_cache = functools.cache(lambda: cache_folder("cells") or Path(tempfile.mkdtemp("-cells")))


def is_cell_module(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


def add_module(source: str, folder: Path | None = None) -> str:
    """Saves a text in `folder`, or in the cache from which it can be imported. Returns its name."""
    name = f"cell_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    file, _sources[name] = (folder or _cache()) / f"{name}.py", source
    if not (file.is_file() and file.read_bytes() == source.encode()):
        file.parent.mkdir(parents=True, exist_ok=True)
        (partial := file.with_name(f".{secrets.token_hex(8)}")).write_bytes(source.encode())
        partial.replace(file)  # Several workers may write it at the same time.
    if str(_cache()) not in sys.path:
        sys.path.append(str(_cache()))
    importlib.invalidate_caches()
    return name


def add_modules(sources: list[str]) -> list[str]:
    return [add_module(source) for source in sources]


def cell_sources_for(text: str) -> list[str]:
    """Makes importable the cell modules that some settings or code need, and returns their text."""
    found = set()
    for name in set(_MENTION.findall(text)):
        file = _cache() / f"{name}.py"
        source = _sources.get(name) or (file.is_file() and file.read_text("utf-8", "replace"))
        if not source or add_module(source) != name:
            raise InputError(
                f"{name} is code from a notebook's cells, and this machine does not have it. Put "
                "its run's folder code/ beside the weights, or open that run once with `eval`."
            )
        found |= {source, *cell_sources_for(source)}
    return sorted(found)


def keep_cell_code(settings_text: str, run: Path) -> None:
    for source in cell_sources_for(settings_text):
        add_module(source, run / "code")


def open_cell_code(run: Path) -> None:
    """Makes the cell modules in a run's folder importable, and runs none of them."""
    for file in (file for file in run.glob("code/*.py") if is_cell_module(file.stem)):
        if add_module(file.read_text("utf-8-sig", "replace")) != file.stem:
            raise InputError(f"{file} has been edited. Put the original back, or start a new run.")


def unload_cell_modules() -> None:
    """Lets a run start from the cells' values, and not from what an earlier run made of them."""
    for name in filter(is_cell_module, list(sys.modules)):
        del sys.modules[name]


class CellCodeParcel:
    """Adds this process's cell modules to the Ray worker that unpickles it, on any node."""

    def __reduce__(self) -> tuple[Any, ...]:
        return add_modules, (list(_sources.values()),)
