"""Writes a value from a notebook's cells as cell modules, and returns the name that finds it.

Each class, function or changeable variable gets a module of its own, so that all who use it share
one. Those that hold the same object, or that need each other, are pickled together.
"""

import base64
import io
import os
import sys
import textwrap
import zlib
from enum import Enum
from pickle import PicklingError
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from paceline.cells.history import imported_objects, is_from_a_cell
from paceline_base.cells.store import add_module, is_cell_module, unload_cell_modules
from paceline_base.errors import InputError
from paceline_base.names import SECRET_NAME
from paceline_base.registry import path_in_file

_MOST_BYTES = 16 * 10**6
_SHORTEST_SECRET = 6  # In characters. A shorter text may be a token such as "<pad>".
_UNCHANGING = int | float | str | bytes | tuple | None | Enum | np.dtype | ModuleType | CodeType
_MODULE = """# Paceline cell module, format 2. The file's name is its checksum, so do not edit it.
{}from paceline_base.cells.loading import restore
restore(globals(), {!r}, {!r})
if False:  # The line above unpickles the notebook's values, and compiles their functions from here.
{}
"""


class _EntangledError(Exception):
    """The values whose ids this holds cannot have modules of their own."""


class _Writer:
    def __init__(self, inlined: frozenset[int]) -> None:
        self._inlined, self._paths, self._names = inlined, imported_objects(), dict[int, str]()
        self._owners: dict[int, tuple[Any, Any]] = {}  # Each copied object, and its module's root.
        self._secrets = {text: key for key, text in os.environ.items() if SECRET_NAME.search(key)}

    def write(self, root: Any, name: str) -> str:
        from paceline.cells.pickling import CellPickler  # Only a notebook needs cloudpickle.

        def path_of(value: Any) -> str | None:
            if value is not root and (path := self._path_of(value, root)):
                return path
            if file.tell() + (value.nbytes if hasattr(type(value), "nbytes") else 0) > _MOST_BYTES:
                raise TypeError(f"it is larger than {_MOST_BYTES // 10**6} MB, which is the limit")
            for key, text in value.items() if isinstance(value, dict) else [("", value)]:
                if type(text) is str and (text in self._secrets or SECRET_NAME.search(str(key))):
                    secrets.setdefault(text, self._secrets.get(text, key))
            return None

        self._owners[id(root)], file, secrets = (root, root), io.BytesIO(), dict[str, str]()
        try:
            (pickler := CellPickler(file, path_of, self._names)).dump({name: root})
            pickler.dump(pickler.classes.copy())
            code = textwrap.indent("\n\n".join(pickler.definitions) or "pass", "    ")
            for text in (t for t in secrets if len(t) >= _SHORTEST_SECRET and t not in code):
                raise PicklingError(f"`{secrets[text]}` looks like a secret. Use `os.environ`")
        except (PicklingError, TypeError, RuntimeError) as error:
            fix = "" if type(error) is PicklingError else " Make it inside the code that uses it."
            raise InputError(f"A run cannot take along `{name}`: {error}.{fix}") from None
        loaded = {m for m in pickler.imports if getattr(sys.modules.get(m), "__spec__", None)}
        needed = sorted({*loaded, *filter(is_cell_module, pickler.imports)} - {"__main__"})
        values = base64.b64encode(zlib.compress(file.getvalue())).decode()
        imports = "".join(f"import {module}\n" for module in needed)
        return f"{add_module(_MODULE.format(imports, pickler.python, values, code))}:{name}"

    def _path_of(self, value: Any, root: Any) -> str | None:
        if isinstance(value, _UNCHANGING):
            return None
        key = id(value)
        is_variable = key in self._names and not isinstance(value, type | FunctionType)
        if key not in self._paths and (is_variable or is_from_a_cell(value) or not callable(value)):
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
    is_carried = is_from_a_cell(definition) and hasattr(definition, "__name__")
    return carry(definition, definition.__name__) if is_carried else path_in_file(definition)
