"""Reads the tensors in a file that `torch.save` wrote, and executes nothing that it names.

torch's `weights_only` loader imports nothing, and builds only tensors and plain containers. Each
other class that the file names gets a stand-in, which keeps an object's state and does nothing.
"""

import re
import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from paceline.data.formats.files import present
from paceline_base.errors import InputError

# Files call these to rebuild plain values that no layout needs. A stand-in takes the call.
_HARMLESS_CALLS = re.compile(r"numpy\.(dtype|_?core\.multiarray\.\w+)|pathlib\.[\w.]+")
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")  # A state dictionary's names skip them.
_MOST_DEPTH, _MOST_VALUES = 32, 200_000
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
        if not _HARMLESS_CALLS.fullmatch(self.name):
            raise _RefusedCallError(f"it asks to call {self.name!r}")

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _stand_in(name: str) -> Any:
    if name == "collections.defaultdict":  # An optimiser's state, which the loader goes on to fill.
        return lambda *arguments: {}
    return type("StandIn", (_StandIn,), {"name": name})


def _named_values(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yields every value under its dotted name. Containers count too, so that a limit holds."""
    yield ".".join(path), value
    parts = value.state if isinstance(value, _StandIn) else value
    if isinstance(parts, Mapping) and len(path) < _MOST_DEPTH:
        for key, part in parts.items():
            if isinstance(key, str) and key in _MODULE_PARTS:
                parts_of_module = part.items() if isinstance(part, Mapping) else ()
                for name, inner in parts_of_module:
                    yield from _named_values(inner, (*path, str(name)))
            else:
                yield from _named_values(part, (*path, key if isinstance(key, str) else "?"))


def _cause(error: Exception) -> str:
    """Returns the reason in torch's message, without its advice to load the file unsafely."""
    if isinstance(error, _RefusedCallError):
        return str(error)
    found = re.search(r"(Trying to|Unsupported|Can only|Only persistent).*", str(error))
    return (found[0] if found else f"it is damaged ({type(error).__name__})").rstrip(".")[:200]


def read_torch_file(path: Path) -> dict[str, torch.Tensor | int]:
    """Returns a file's tensors and whole numbers, named as in a state dictionary."""
    if not zipfile.is_zipfile(present(path)):
        raise InputError(
            f"{path} is not a whole file of torch.save, from torch 1.6 or later. If its download "
            f"was cut short, fetch it again. {_ADVICE}"
        )
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_stand_in(name), name) for name in names]):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Any bytes may be in the file, and torch's errors share no base.
        raise InputError(f"{path} cannot be read safely: {_cause(error)}. {_ADVICE}") from None
    values = list(islice(_named_values(loaded, ()), _MOST_VALUES + 1))
    if len(values) > _MOST_VALUES:
        raise InputError(f"{path} holds over {_MOST_VALUES:,} values, the limit. {_ADVICE}")
    return {name: value for name, value in values if isinstance(value, torch.Tensor | int)}
