"""Finds agents, encoders and objectives by a built-in name, or as `module:Class`."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from paceline_base.cell_modules import cell_sources_for, is_cell_module
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name, refuse_file_path

_module_being_imported: ContextVar[str | None] = ContextVar("module_being_imported", default=None)


def import_user_module(name: str) -> ModuleType:
    if is_cell_module(name) and name not in sys.modules:
        cell_sources_for(f"import {name}")
    token = _module_being_imported.set(name)
    try:
        return importlib.import_module(name)
    finally:
        _module_being_imported.reset(token)


def refuse_run_on_import() -> None:
    """Refuses a script that starts a run on import, since each worker would start another."""
    if name := _module_being_imported.get():
        raise InputError(
            f"{name} starts a run when it is imported, and workers import it. "
            'Put that call under `if __name__ == "__main__":`.'
        )


def path_in_file(definition: Any) -> str:
    """Returns the `module:name` by which another process finds a definition in a .py file."""
    module, name = definition.__module__, getattr(definition, "__qualname__", repr(definition))
    if module == "__main__":
        main = sys.modules[module]
        script = Path(getattr(main, "__file__", ""))
        module = main.__spec__.name if main.__spec__ else script.stem * (script.suffix == ".py")
    if not (module and name.isidentifier()):
        raise InputError(
            f"Workers cannot import {name}. Define it at the top level of a .py file, or of a "
            "notebook's cell."
        )
    return f"{module}:{name}"


def is_import_path(name: str) -> bool:
    return ":" in name


@dataclass(frozen=True)
class Entry:
    path: str  # `module:Class`
    config: type | None = None  # The class's `Config` again, to check settings without torch.
    other_names: str = ""  # Accepted too.
    near_names: str = ""  # Not accepted, but the error suggests this entry.


class Registry(Mapping[str, Entry]):
    """The built-in classes of one kind. A class is imported only when it is needed."""

    def __init__(self, kind: str, base_path: str, entries: Mapping[str, Entry]) -> None:
        self._kind, self._base_path, self._entries = kind, base_path, entries

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, name: str) -> str | None:
        """Returns the built-in name of which this is a spelling, if there is one."""
        for known, entry in self.items():
            if fold_name(name) in map(fold_name, (known, *entry.other_names.split())):
                return known
        return None

    def canonical_name(self, name: str, choices: Iterable[str] | None = None) -> str:
        """Returns a name's one spelling. An error suggests the `choices`, or else any entry."""
        refuse_file_path(name, placeholder="Class")
        if found := name if is_import_path(name) else self.find(name):
            return found
        choices = list(choices or self)
        spellings = {
            spelling: choice
            for choice in choices
            for spelling in f"{choice} {self[choice].other_names} {self[choice].near_names}".split()
        }
        raise InputError(
            f"Unknown {self._kind} {name!r}.{did_you_mean(name, spellings)} "
            f"The choices are {', '.join(choices)}, or module:Class for your own."
        )

    def load(self, name: str) -> Any:
        module, _, attribute = (self[name].path if name in self else name).partition(":")
        try:
            found = getattr(import_user_module(module), attribute)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Cannot load the {self._kind} {name!r} ({type(error).__name__}: {error}). "
                "Check the module:Class path, and that the module imports from this directory."
            ) from error
        base = resolve_name(self._base_path)
        base_name = f"{'torch.nn' if base.__name__ == 'Module' else 'paceline'}.{base.__name__}"
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"The {self._kind} {name!r} must be a subclass of {base_name}.")
        if inspect.isabstract(found):
            lacking = ", ".join(sorted(found.__abstractmethods__))  # type: ignore[attr-defined]
            raise InputError(f"The {self._kind} {name!r} must define {lacking}.")
        return found

    def config_class(self, name: str) -> Any:
        return (name in self and self[name].config) or self.load(name).Config
