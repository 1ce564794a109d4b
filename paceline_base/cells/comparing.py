"""Checks that a cell module makes the very classes and functions that the notebook has.

It may not: a default argument, a base class and a class's attributes keep the values that they had
when their cell ran, and a class can be changed after it was made.
"""

import ast
from collections.abc import Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from paceline_base.cells.sources import function_source, is_from_a_cell
from paceline_base.cells.values import CannotCarryError, ValueWriter, is_space, is_tensor

_ABSENT = object()
_WRAPPED_FUNCTIONS = ("__wrapped__", "__func__", "func", "fget", "fset", "fdel")


def _parts_of_class(kind: type) -> dict[str, Any]:
    """Returns what a class was given, without the records that Python and libraries keep in it."""
    parts = {
        name: part
        for name, part in vars(kind).items()
        if isinstance(part, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    fields = getattr(kind, "__pydantic_fields__", {})
    parts |= {name: (field.default, field.default_factory) for name, field in fields.items()}
    return parts | {"__bases__": kind.__bases__}


def _parts_of_function(function: FunctionType) -> list[Any]:
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, defaults, enclosed, vars(function)]


def _text_of(code: CodeType) -> str | bytes:
    """Returns the source of the code if it is known, since a cell may compile it differently."""
    source = function_source(code)
    return ast.unparse(source) if source else code.co_code


def _pickled_parts(value: Any) -> Any:
    """Takes any object apart as `copy` would, or else finds the functions that it wraps."""
    try:
        parts = value.__reduce_ex__(4)
    except TypeError:
        parts = None
    if isinstance(parts, tuple):
        return [*parts[:3], *(list(items or ()) for items in parts[3:5])]
    return [getattr(value, name, None) for name in _WRAPPED_FUNCTIONS]


class Comparison:
    def __init__(self) -> None:
        self._begun: dict[tuple[int, int], Any] = {}  # It holds each pair, so that ids stay unique.

    def differing_parts(self, live: type, copy: type) -> list[str]:
        """Returns the names of the attributes in which a class differs from its copy."""
        self._begun[id(live), id(copy)] = live, copy
        ours, theirs = _parts_of_class(live), _parts_of_class(copy)
        return [
            name
            for name in sorted(ours.keys() | theirs.keys())
            if not self.are_alike(ours.get(name, _ABSENT), theirs.get(name, _ABSENT))
        ]

    def are_alike(self, live: Any, copy: Any) -> bool:
        if live is copy or (id(live), id(copy)) in self._begun:
            return True
        if type(live).__qualname__ != type(copy).__qualname__ or isinstance(live, ModuleType):
            return False
        self._begun[id(live), id(copy)] = live, copy
        if not (is_alike := self._have_alike_parts(live, copy)):
            del self._begun[id(live), id(copy)]
        return is_alike

    def _have_alike_parts(self, live: Any, copy: Any) -> bool:
        if isinstance(live, type):
            is_namesake = is_from_a_cell(live) and live.__qualname__ == copy.__qualname__
            return is_namesake and not self.differing_parts(live, copy)
        if isinstance(live, FunctionType):
            return self.are_alike(_parts_of_function(live), _parts_of_function(copy))
        if isinstance(live, CodeType):
            return _text_of(live) == _text_of(copy)
        if type(live) in (bool, int, float, complex, str, bytes):
            return repr(live) == repr(copy)
        if type(live) in (list, tuple):
            return len(live) == len(copy) and all(map(self.are_alike, live, copy))
        if type(live) in (set, frozenset):
            return self.are_alike(sorted(live, key=repr), sorted(copy, key=repr))
        if isinstance(live, Mapping) and not is_space(live):
            return self.are_alike(list(live.items()), list(copy.items()))
        if is_tensor(live):
            return live.dtype == copy.dtype and self.are_alike(live.tolist(), copy.tolist())
        if is_space(live):  # Its generator does not count: trying the environment moves it.
            try:
                return ValueWriter().write(live) == ValueWriter().write(copy)
            except CannotCarryError:
                return bool(live == copy)
        return self.are_alike(_pickled_parts(live), _pickled_parts(copy))
