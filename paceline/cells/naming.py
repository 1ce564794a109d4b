"""Writes a value from a notebook's cells as cell modules, and returns the name that finds it.

Each class, function or changeable variable gets a module of its own, so that all who use it share
one. Those that hold the same object, or that need each other, are pickled together.
"""

from enum import Enum
from functools import partial
from pickle import PicklingError
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from paceline.cells import history
from paceline_base.cell_modules import add_module, unload_cell_modules
from paceline_base.errors import InputError
from paceline_base.registry import path_in_file

_UNCHANGING = int | float | str | bytes | tuple | None | Enum | np.dtype | ModuleType | CodeType


class _EntangledError(Exception):
    """The values whose ids this holds cannot have modules of their own."""


class _Writer:
    def __init__(self, inlined: frozenset[int]) -> None:
        self._inlined, self._paths = inlined, history.imported_objects()
        self._names: dict[int, str] = {}  # The variable that holds each value, by the value's id.
        self._owners: dict[int, tuple[Any, Any]] = {}  # Each copied object, and its module's root.

    def write(self, root: Any, name: str) -> str:
        from paceline.cells.pickling import CellPickler  # Only a notebook needs cloudpickle.

        self._owners[id(root)] = root, root
        try:
            text = CellPickler(partial(self._path_of, root), self._names).module_text(name, root)
        except (PicklingError, TypeError, RuntimeError) as error:
            fix = "" if type(error) is PicklingError else " Make it inside the code that uses it."
            raise InputError(f"A run cannot take along `{name}`: {error}.{fix}") from None
        return f"{add_module(text)}:{name}"

    def _path_of(self, root: Any, value: Any) -> str | None:
        if value is root or isinstance(value, _UNCHANGING):
            return None
        key = id(value)
        is_variable = key in self._names and not isinstance(value, type | FunctionType)
        is_own = is_variable or history.is_from_a_cell(value) or not callable(value)
        if is_own and key not in self._paths:
            name = value.__name__ if isinstance(value, type) else self._names.get(key)
            if name and key not in self._inlined and key not in self._owners:
                self._paths[key] = self.write(value, name)
            elif (owner := self._owners.setdefault(key, (value, root))[1]) is not root:
                raise _EntangledError(id(root), id(root if owner is value else owner))
        return self._paths.get(key)


def carry(value: Any, name: str, inlined: frozenset[int] = frozenset()) -> str:
    """Returns the `module:name` by which any process finds a copy of a notebook's value."""
    try:
        resolve_name(path := _Writer(inlined).write(value, name.replace("<lambda>", "make")))
    except _EntangledError as entangled:
        return carry(value, name, inlined.union(entangled.args))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"`{name}` cannot be copied ({error}). Move it to a .py file.") from error
    finally:
        unload_cell_modules()
    return path


def import_path(definition: Any) -> str:
    """Returns the `module:name` by which another process finds this class or function."""
    is_carried = history.is_from_a_cell(definition) and hasattr(definition, "__name__")
    return carry(definition, definition.__name__) if is_carried else path_in_file(definition)
