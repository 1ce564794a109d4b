"""Writes the value of a notebook's variable as a Python expression that makes it again."""

import argparse
import ast
import collections
import dataclasses
import enum
import functools
import math
import os
import sys
import types
import typing
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from paceline_base.cells.sources import function_source, is_from_a_cell, notebook_variables
from paceline_base.names import SECRET_NAME

MOST_ITEMS = 100_000
_SHORTEST_SECRET = 6  # In characters. A shorter text may be a token such as "<pad>".
# It is written into each module that needs it, so that stored code needs nothing of Paceline's.
_WITH_ATTRIBUTES = """def _with_attributes(kind, attributes):
    made = kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    return made"""
_SPACE_ARGUMENTS = {
    "Box": ("low", "high", "shape", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "dtype", "start"),
    "MultiBinary": ("n",),
    "Tuple": ("spaces",),
}


class CannotCarryError(Exception):
    """A value cannot be written as code. The message completes "It is ...", and gives the fix."""


def _is_of(value: Any, module: str, name: str) -> bool:
    """Tests for a library's class without importing the library."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_tensor(value: Any) -> bool:
    return _is_of(value, "torch", "Tensor")


def is_space(value: Any) -> bool:
    return _is_of(value, "gymnasium", "Space")


def refuse_secret(name: Any, value: Any) -> None:
    """Keeps a password or a token out of the run's folder, which its owner may pass on."""
    if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        names = [str(name), *(key for key, text in os.environ.items() if text == value)]
        if any(map(SECRET_NAME.search, names)):
            raise CannotCarryError(
                "or holds what looks like a secret, which would be written into the run's folder. "
                "Read it from `os.environ` inside the code that uses it, or rename it if it is none"
            )


def imported_as(value: Any) -> tuple[str, str] | None:
    """Returns the shortest module that offers this class or function, and its name there."""
    name, home = getattr(value, "__name__", None), getattr(value, "__module__", None)
    parts = (home if isinstance(home, str) else type(value).__module__).split(".")
    for count in range(1, len(parts) + 1) if isinstance(name, str) else ():
        module = sys.modules.get(path := ".".join(parts[:count]))
        if path != "__main__" and getattr(module, "__dict__", {}).get(name) is value:
            return path, str(name)
    return None


class ValueWriter:
    """Writes expressions, and gathers in `preamble` the statements that must come before them."""

    def __init__(self) -> None:
        self.preamble: set[str] = set()
        self._items = 0

    def write(self, value: Any) -> str:
        self._count(1)
        for writer in (self._scalar, self._named, self._container, self._array, self._instance):
            if (text := writer(value)) is not None:
                return text
        if isinstance(value, type | types.FunctionType):
            raise CannotCarryError(
                f"or holds {value.__qualname__}, which {value.__module__} does not offer by that "
                "name. If that module was reloaded, run the cell that imports from it again"
            )
        kind = f"{type(value).__module__}.{type(value).__qualname__}"
        if "random" in kind.lower() or kind.endswith(".Generator"):
            raise CannotCarryError(
                "a random generator, from which every worker would draw the same numbers. Draw "
                "from `self.np_random` in an environment, and from torch's own generator elsewhere"
            )
        raise CannotCarryError(
            f"or holds a {kind.removeprefix('builtins.').removeprefix('__main__.')}, which cannot "
            "be written as code. Make it inside the class or the function that uses it"
        )

    def _count(self, items: int) -> None:
        self._items += items
        if self._items > MOST_ITEMS:
            raise CannotCarryError(
                f"larger than {MOST_ITEMS:,} items, which is the limit. Compute it, or load it "
                "from a file, inside the class or the function that uses it"
            )

    def _module(self, module: str) -> str:
        """Imports a module under a name that none of the notebook's variables hides."""
        alias = f"_{module.replace('.', '_')}_"
        self.preamble.add(f"import {module} as {alias}")
        return alias

    def _all(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.write, values))

    def _call(self, function: Any, /, *arguments: Any, **keywords: Any) -> str:
        parts = [self._all(arguments), keywords and f"**{self.write(keywords)}"]
        return f"{self.write(function)}({', '.join(str(part) for part in parts if part)})"

    def _scalar(self, value: Any) -> str | None:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return self._call(float, str(value))
        if kind is complex:
            return self._call(complex, value.real, value.imag)
        if kind in (range, slice):
            return self._call(kind, value.start, value.stop, value.step)
        if isinstance(value, PurePath):
            return f"{self._module('pathlib')}.Path({str(value)!r})"
        if kind in (str, bytes):
            refuse_secret("", value)
            self._count(len(value) // 10)
        is_plain = kind in (bool, int, float, str, bytes, types.NoneType, types.EllipsisType)
        return repr(value) if is_plain else None

    def _named(self, value: Any) -> str | None:
        if isinstance(value, types.ModuleType) and value.__name__ != "__main__":
            return self._module(value.__name__)
        if isinstance(value, enum.Enum):
            return self._call(type(value), value.value)
        if is_from_a_cell(value):
            return self._of_a_cell(value)
        if place := imported_as(value):
            return f"{self._module(place[0])}.{place[1]}"
        if (origin := typing.get_origin(value)) is not None:
            generic = typing.Union if origin is types.UnionType else origin
            return f"{self.write(generic)}[{self._all(typing.get_args(value))}]"
        return "None" if value is types.NoneType else None

    def _of_a_cell(self, definition: Any) -> str:
        name = definition.__qualname__
        is_lambda = name == "<lambda>" and not definition.__closure__
        if is_lambda and isinstance(source := function_source(definition.__code__), ast.Lambda):
            return self._lambda(source, definition)
        if "<" in name:
            raise CannotCarryError(
                f"or holds {name}, which was made inside a function or under a cell magic. Define "
                "it at the top level of a plain cell"
            )
        outer, *inner = name.split(".")
        found = notebook_variables().get(outer)
        if (
            functools.reduce(lambda kind, part: getattr(kind, part, None), inner, found)
            is definition
        ):
            return str(name)
        raise CannotCarryError(
            f"made from an earlier definition of {outer}, which has been replaced since. Run the "
            "cell that makes it again"
        )

    def _lambda(self, source: ast.Lambda, function: types.FunctionType) -> str:
        """Writes defaults as the values that they captured, as `lambda n=n: ...` intends."""
        arguments, by_keyword = source.args, function.__kwdefaults__ or {}
        arguments.defaults = [ast.Name(self.write(value)) for value in function.__defaults__ or ()]
        arguments.kw_defaults = [
            ast.Name(self.write(by_keyword[only.arg])) if only.arg in by_keyword else None
            for only in arguments.kwonlyargs
        ]
        return f"({ast.unparse(source)})"

    def _container(self, value: Any) -> str | None:
        kind = type(value)
        if kind is list:
            return f"[{self._all(value)}]"
        if kind is tuple:
            return f"({self._all(value)}{',' * (len(value) == 1)})"
        if kind is dict:
            for key, item in value.items():
                refuse_secret(key, item)
            pairs = (f"{self.write(key)}: {self.write(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind in (set, frozenset):  # Sorted, since its order differs between processes.
            return f"{self.write(kind)}([{', '.join(sorted(map(self.write, value)))}])"
        if kind in (collections.OrderedDict, collections.Counter):
            return self._call(kind, dict(value))
        if kind is collections.defaultdict:
            return self._call(kind, value.default_factory, dict(value))
        if kind is collections.deque:
            return self._call(kind, list(value), value.maxlen)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._call(kind, *value)
        return None

    def _array(self, value: Any) -> str | None:
        if isinstance(value, np.dtype) and value.names is None:
            return self._call(np.dtype, value.str)
        is_array = type(value) is np.ndarray or isinstance(value, np.generic)
        if is_array and value.dtype.kind in "biufcSU" and value.dtype.char not in "gG":
            if (
                value.ndim
                and value.size
                and value.tobytes() == value.flat[0].tobytes() * value.size
            ):
                return self._call(np.full, value.shape, value.flat[0].item(), value.dtype.str)
            array = self._call(np.array, self._numbers(value, value.size), value.dtype.str)
            return f"{array}.reshape({value.shape}){'[()]' * isinstance(value, np.generic)}"
        if _is_of(value, "torch", "dtype"):
            return f"{self._module('torch')}.{str(value).removeprefix('torch.')}"
        if _is_of(value, "torch", "device"):
            return self._call(type(value), str(value))
        if is_tensor(value) and not value.requires_grad:
            numbers, torch = self._numbers(value, value.numel()), sys.modules["torch"]
            tensor = self._call(torch.tensor, numbers, dtype=value.dtype, device=str(value.device))
            return f"{tensor}.reshape({tuple(value.shape)})"
        return None

    def _numbers(self, array: Any, count: int) -> list[Any]:
        if count > MOST_ITEMS:  # It is refused before it takes the memory of a list.
            self._count(count)
        return array.reshape(-1).tolist()

    def _instance(self, value: Any) -> str | None:
        kind = type(value)
        if kind is functools.partial:
            return self._call(kind, value.func, *value.args, **value.keywords)
        if kind in (types.SimpleNamespace, argparse.Namespace):
            return self._call(kind, **vars(value))
        if is_space(value) and kind.__module__.startswith("gymnasium."):
            if kind.__name__ == "Dict":  # As pairs, which keep their order.
                return self._call(kind, list(value.items()))
            names = _SPACE_ARGUMENTS.get(kind.__name__)
            return names and self._call(kind, **{name: getattr(value, name) for name in names})  # type: ignore[return-value]
        if isinstance(value, BaseModel):
            return f"{self.write(kind)}.model_construct(**{self.write(dict(value))})"
        is_plain = all(map(is_from_a_cell, kind.__mro__[:-1])) and not hasattr(kind, "__slots__")
        if not (is_plain or dataclasses.is_dataclass(kind)):
            return None
        slots = getattr(kind, "__slots__", None) and dataclasses.fields(value)
        attributes = {slot.name: getattr(value, slot.name) for slot in slots or ()}
        self.preamble.add(_WITH_ATTRIBUTES)
        attributes |= getattr(value, "__dict__", {})
        return f"_with_attributes({self._all([kind, attributes])})"
