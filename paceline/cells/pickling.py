"""Pickles a notebook's value as a module's text, in such a way that equal cells give equal text."""

import __future__

import ast
import base64
import dis
import io
import linecache
import operator
import os
import sys
import textwrap
import zlib
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pickle import PicklingError
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Annotated, Any

import cloudpickle
import numpy as np
from pydantic import BaseModel, Field
from pydantic._internal._decorators import PydanticDescriptorProxy

from paceline.cells import history
from paceline.cells.loading import codes_in, compiled, functions_in
from paceline_base.cell_modules import is_cell_module
from paceline_base.names import SECRET_NAME

_MOST_BYTES = 16 * 10**6
_SHORTEST_SECRET = 6  # In characters. A shorter text may be a token such as "<pad>".
_MODULE = """# Paceline cell module, format 2. The file's name is its checksum, so do not edit it.
{}from paceline.cells.loading import restore
restore(globals(), {!r}, {!r})
if False:  # The line above unpickles the notebook's values, and compiles their functions from here.
{}
"""
_DECORATORS = ("field_validators", "model_validators", "field_serializers", "computed_fields")


class _Call(tuple[Any, ...]):
    def __reduce__(self) -> Any:  # It unpickles as the result of calling its first item.
        return self[0], self[1:]


class CellPickler(cloudpickle.Pickler):
    """`path_of` gives the `module:name` of a value that is to be imported, and not copied. `names`
    receives the name of each variable that the code uses, by the id of its value."""

    def __init__(self, path_of: Callable[[Any], str | None], names: dict[int, str]) -> None:
        self._file, self._path_of, self._names = io.BytesIO(), path_of, names
        super().__init__(self._file, protocol=4)
        self.classes, self.imports, self.definitions = dict[str, type](), set[str](), list[str]()
        self.python: str | None = None  # It is set once a function travels as bytecode.
        self._sets, self._secrets = dict[int, tuple[Any, _Call]](), dict[str, str]()
        self._in_environment = {v: key for key, v in os.environ.items() if SECRET_NAME.search(key)}

    def module_text(self, name: str, value: Any) -> str:
        self.dump({name: value})
        self.dump(self.classes.copy())
        code = textwrap.indent("\n\n".join(self.definitions) or "pass", "    ")
        for text in (t for t in self._secrets if len(t) >= _SHORTEST_SECRET and t not in code):
            raise PicklingError(f"`{self._secrets[text]}` looks like a secret. Use `os.environ`")
        loaded = {m for m in self.imports if getattr(sys.modules.get(m), "__spec__", None)}
        needed = sorted({*loaded, *filter(is_cell_module, self.imports)} - {"__main__"})
        values = base64.b64encode(zlib.compress(self._file.getvalue())).decode()
        return _MODULE.format("".join(f"import {m}\n" for m in needed), self.python, values, code)

    def persistent_id(self, value: Any) -> Any:
        """Returns what to pickle in a value's place, if anything."""
        if path := self._path_of(value):
            self.imports.add(path.partition(":")[0])
            return _Call((resolve_name, path))
        if self._file.tell() + (hasattr(type(value), "nbytes") and value.nbytes) > _MOST_BYTES:
            raise TypeError(f"it is larger than {_MOST_BYTES // 10**6} MB, which is the limit")
        for key, text in value.items() if isinstance(value, dict) else [("", value)]:
            if type(text) is str and (text in self._in_environment or SECRET_NAME.search(str(key))):
                self._secrets.setdefault(text, self._in_environment.get(text, key))
        if type(value) is str:  # cloudpickle's ids are random, and pickle tells equal texts apart.
            self.imports.add(history.home_of_environment(value))
            is_id = value in cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
            return _Call((type(None),)) if is_id else sys.intern(value)
        if type(value) in (set, frozenset):  # Its order differs between processes.
            in_order = _Call((type(value), sorted(value, key=repr)))
            return self._sets.setdefault(id(value), (value, in_order))[1]
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType | type | FunctionType):
            self.imports.add(value.__name__ if isinstance(value, ModuleType) else value.__module__)
        if isinstance(value, type) and history.is_from_a_cell(value):
            self.classes[value.__qualname__] = value
            return _model(value) if issubclass(value, BaseModel) else self._class(value)
        if isinstance(value, FunctionType) and value.__globals__ is history.variables():
            make, (code, shared, *others), (own, slots), *rest = super().reducer_override(value)
            self._names |= {id(used): name for name, used in slots["__globals__"].items()}
            slots["_cloudpickle_submodules"] = []  # It lists whatever happens to be loaded by now.
            shared.pop("__package__", None)  # `%reset` removes it.
            return make, (self._code(code), shared, *others), (own, slots), *rest
        if isinstance(value, CodeType):
            self.python = sys.implementation.cache_tag
        return _instance(value) or super().reducer_override(value)

    def _class(self, kind: type) -> Any:
        hooked = (base for base in kind.__mro__[1:] if "__init_subclass__" in vars(base))
        if any(map(history.is_from_a_cell, [type(kind), *hooked])):
            raise PicklingError("its metaclass or `__init_subclass__` would run twice. Do without")
        make, arguments, (own, _), *rest = super().reducer_override(kind)
        for incidental in ("__slotnames__", "__firstlineno__"):
            own.pop(incidental, None)
        members = vars(kind).get("_member_map_", {}).values()  # cloudpickle drops their state.
        restored = [_Call((setattr, m, k, v)) for m in members for k, v in vars(m).items()]
        return make, arguments, ({"__annotations__": {}} | own, restored), *rest

    def _code(self, code: CodeType) -> Any:
        """Lets a function travel as its cell's text, which any Python runs and tracebacks show."""
        for step in (step for inner in codes_in(code) for step in dis.get_instructions(inner)):
            is_global, name = step.opname == "LOAD_GLOBAL", step.argval
            if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                raise PicklingError(f"it assigns the global variable `{name}`. Use an attribute")
            if name == "__subclasses__" or (is_global and name in ("globals", "eval", "exec")):
                raise PicklingError(f"it calls `{name}`, which hides what it uses. Name those")
            if step.opname == "LOAD_CONST" and isinstance(name, str):
                self.imports.add(home := history.home_of_environment(name))
                if home == "__main__":
                    raise PicklingError(f"only this notebook knows {name!r}. Call its class")
        flags = code.co_flags & __future__.annotations.compiler_flag
        for node in history.outer_nodes("".join(linecache.getlines(code.co_filename))):
            node = ast.copy_location(ast.Expr(node), node) if type(node) is ast.Lambda else node
            is_definition = isinstance(getattr(node, "value", node), history.Definition)
            if is_definition and code in (found := functions_in(node, code.co_name, flags)):
                self.imports |= {history.dotted_name(part, {}) for part in ast.walk(node)}
                self.definitions += {text := ast.unparse(node)} - {*self.definitions}
                place = self.definitions.index(text), code.co_name, flags, found.index(code)
                return _Call((compiled, "__main__", *place))
        return code


def _model(kind: Any) -> Any:
    """Has pydantic build a class of settings anew, since what it has compiled holds addresses."""
    own = {k: v for k, v in vars(kind).items() if k[0] != "_" or history.is_from_a_cell(v)}
    own |= kind.__private_attributes__ | {"__module__": "__main__"}
    own |= {"__qualname__": kind.__qualname__, "__annotations__": dict(kind.__annotations__)}
    for name in (name for name in kind.__annotations__ if name in kind.model_fields):
        annotation, metadata, attributes = kind.model_fields[name].asdict().values()
        own["__annotations__"][name] = Annotated[annotation, *metadata] if metadata else annotation
        own[name] = _Call((partial(Field, **attributes),))
    for group in (getattr(kind.__pydantic_decorators__, name) for name in _DECORATORS):
        for name in own.keys() & group.keys():
            own[name] = _Call((PydanticDescriptorProxy, own[name], group[name].info))
    return type(kind), (kind.__name__, kind.__bases__, own)


def _instance(value: Any) -> Any:
    kinds = {kind.__name__ for kind in type(value).__mro__ if kind.__module__ != "__main__"}
    if kinds & {"Random", "RandomState", "Generator"}:
        raise PicklingError("all workers would draw the same numbers. Draw from `self.np_random`")
    if kinds & {"Parameter", "_IOBase"} or ("Tensor" in kinds and value.requires_grad):
        raise TypeError("it holds an open file, or weights that no run would train or save")
    if "Tensor" in kinds:  # torch's own pickle holds an address.
        make = partial(sys.modules["torch"].tensor, dtype=value.dtype, device=value.device)
        return type(value).reshape, (_Call((make, value.flatten().tolist())), tuple(value.shape))
    if type(value) is np.ndarray and type(base := value.base) is np.ndarray and base.size < 10**5:
        place = base, value.ctypes.data - base.ctypes.data, value.strides  # A view stays a view.
        return base.flags.c_contiguous and (np.ndarray, (value.shape, value.dtype, *place))
    if "Space" in kinds and hasattr(value, "_np_random"):  # Gymnasium's has a generator once used.
        return object.__new__, (type(value),), vars(value) | {"_np_random": None}
    if isinstance(value, cached_property):  # It holds a lock.
        return cached_property, (value.func,), {"attrname": value.attrname}
    if "_lru_cache_wrapper" in kinds and history.is_from_a_cell(value):
        cache = _Call((partial(lru_cache, **value.cache_parameters()),))
        return operator.call, (cache, value.__wrapped__)
    return None
