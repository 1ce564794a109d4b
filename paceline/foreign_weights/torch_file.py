"""Reads the tensors in a file that `torch.save` wrote, and executes nothing that it names.

torch's `weights_only` loader imports nothing, and builds only tensors and plain containers. Each
other class that the file names gets a stand-in, which keeps an object's state and does nothing.
"""

import pickle
import re
import sys
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from paceline.data.formats.files import present
from paceline_base.errors import InputError

# Files call these to rebuild plain values that no layout needs. A stand-in takes the call.
_HARMLESS_CALLS = re.compile(
    r"numpy\.(dtype|_?core\.multiarray\.\w+|random\.[\w.]+)|(pathlib|datetime)\.[\w.]+"
    r"|_operator\.getitem|builtins\.(range|slice|frozenset)"
)
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")  # A state dictionary's names skip them.
_FILLED_LATER = {"collections.defaultdict": dict, "collections.deque": list}  # By the loader.
_MOST_DEPTH, _MOST_VALUES, _MOST_MAPPING_CLASSES = 32, 200_000, 8
_ADVICE = (
    "Nothing in it was executed. If you trust it, load it with its authors' code, save the "
    "networks' `state_dict()` with torch.save's defaults, and import that."
)


class _RefusedCallError(Exception):
    """The file asks to call a function. A pickled object is rebuilt without any call."""


class _StandIn:
    name = ""
    state: Any = None

    def __new__(cls, *arguments: Any) -> "_StandIn":
        return super().__new__(cls)

    def __init__(self, *arguments: Any) -> None:
        package, *_, kind = self.name.split(".")  # An enum's member is its class called on a value.
        is_enum = kind[:1].isupper() and package not in sys.stdlib_module_names
        if not ((is_enum and len(arguments) == 1) or _HARMLESS_CALLS.fullmatch(self.name)):
            raise _RefusedCallError(f"it asks to call {self.name!r}")

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _MappingStandIn:
    """Gives the one kind of object in which the loader sets both items and attributes."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def _stand_in(name: str, mappings: set[str]) -> Any:
    if name in _FILLED_LATER:
        return lambda *arguments: _FILLED_LATER[name]()
    return type(name, (_MappingStandIn if name in mappings else _StandIn,), {"name": name})


def _load(path: Path, names: list[str], mappings: set[str]) -> Any:
    """Loads a file without running it. A class of dictionaries shows only by being refused."""
    try:
        with torch.serialization.safe_globals([(_stand_in(n, mappings), n) for n in names]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(rf"Can only SETITEM.*<class '{__name__}\.(.+)'>", str(error))
        if not found or len(mappings) >= _MOST_MAPPING_CLASSES:
            raise
    return _load(path, names, mappings | {found[1]})


def _named_values(
    value: Any, path: tuple[str, ...], holders: frozenset[int] = frozenset()
) -> Iterator[tuple[str, Any]]:
    """Yields every value under its dotted name. Containers count too, so that a limit holds.

    A reference back to one of its `holders`, as from a setting to its parent, is not followed.
    """
    yield ".".join(path), value
    parts = value.state if isinstance(value, _StandIn) else value
    if isinstance(parts, Mapping) and len(path) < _MOST_DEPTH and id(value) not in holders:
        holders |= {id(value)}
        for key, part in parts.items():
            if isinstance(key, str) and key in _MODULE_PARTS:
                parts_of_module = part.items() if isinstance(part, Mapping) else ()
                for name, inner in parts_of_module:
                    yield from _named_values(inner, (*path, str(name)), holders)
            elif not _is_settings(part):
                yield from _named_values(
                    part, (*path, key if isinstance(key, str) else "?"), holders
                )


def _is_settings(value: Any) -> bool:
    """Returns whether a value is OmegaConf's, which holds no weights and very many parts."""
    return isinstance(value, _StandIn) and value.name.startswith("omegaconf.")


def _require_whole(path: Path) -> None:
    """Checks the checksums, which torch's loader ignores. torch.save may be told to write none."""
    try:
        with zipfile.ZipFile(present(path)) as archive:
            damaged = any(part.CRC for part in archive.infolist()) and archive.testzip()
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError):
        raise InputError(
            f"{path} is not a whole file of torch.save, from torch 1.6 or later. If its download "
            f"was cut short, fetch it again. {_ADVICE}"
        ) from None
    if damaged:
        raise InputError(
            f"{path} is damaged: its part {damaged} fails its checksum. Fetch it again."
        )


def _cause(error: Exception) -> str:
    """Returns the reason in torch's message, without its advice to load the file unsafely."""
    if isinstance(error, _RefusedCallError):
        return str(error)
    found = re.search(r"(Trying to|Unsupported|Can only|Only persistent).*", str(error))
    return (found[0] if found else f"it is damaged ({type(error).__name__})").rstrip(".")[:200]


def read_torch_file(path: Path) -> dict[str, torch.Tensor | int]:
    """Returns a file's tensors and whole numbers, named as in a state dictionary."""
    _require_whole(path)
    try:
        loaded = _load(path, torch.serialization.get_unsafe_globals_in_checkpoint(path), set())
    except Exception as error:  # Any bytes may be in the file, and torch's errors share no base.
        raise InputError(f"{path} cannot be read safely: {_cause(error)}. {_ADVICE}") from None
    values = list(islice(_named_values(loaded, ()), _MOST_VALUES + 1))
    if len(values) > _MOST_VALUES:
        raise InputError(f"{path} holds over {_MOST_VALUES:,} values, the limit. {_ADVICE}")
    return {name: value for name, value in values if isinstance(value, torch.Tensor | int)}
