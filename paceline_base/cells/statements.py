"""Writes the statement that gives one of a notebook's variables the value that it has now."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from paceline_base.cells.sources import (
    Definition,
    Uses,
    definition_of,
    is_from_a_cell,
    notebook_variables,
    statements_newest_first,
    uses_of,
)
from paceline_base.cells.values import CannotCarryError, ValueWriter, imported_as, refuse_secret


@dataclass
class Statement:
    text: str
    preamble: set[str] = field(default_factory=set)  # Imports and helpers that the text needs.
    definition: Definition | None = None
    is_import: bool = False

    @property
    def uses(self) -> Uses:
        return uses_of(self.text)


def _import(module: str, attribute: str | None, name: str) -> Statement:
    text = f"from {module} import {attribute}" if attribute else f"import {module}"
    return Statement(text if name == (attribute or module) else f"{text} as {name}", is_import=True)


def _import_in_a_cell(name: str, value: Any) -> Statement | None:
    for node in statements_newest_first():
        if isinstance(node, ast.ImportFrom) and node.module in sys.modules:
            for alias in node.names:
                attribute = name if alias.name == "*" else alias.name
                if getattr(sys.modules[node.module], attribute, None) is value:
                    return _import(node.module, attribute, name)
    return None


def assignment(target: str, value: Any) -> Statement:
    refuse_secret(target, value)
    writer = ValueWriter()
    try:
        return Statement(f"{target} = {writer.write(value)}", writer.preamble)
    except RecursionError:
        raise CannotCarryError(
            "a value that holds itself. Make it inside the class or the function that uses it"
        ) from None


def statement_for(name: str, value: Any) -> Statement:
    if isinstance(value, ModuleType) and value.__name__ != "__main__":
        return _import(value.__name__, None, name)
    if is_from_a_cell(value):
        own_name = value.__qualname__
        # A decorator may have put a function of its own, with another name, in the variable.
        if own_name == name or ("<locals>" in own_name and not isinstance(value, type)):
            if definition := definition_of(name, value):
                return Statement(ast.unparse(definition), definition=definition)
            if own_name == name:
                raise CannotCarryError(
                    "defined where its text is not kept, as under `%%time` or `%run`, or by a "
                    "call. Define it with `class` or `def` in a plain cell, or import it"
                )
    elif place := imported_as(value):
        return _import(*place, name)
    try:
        return assignment(name, value)
    except CannotCarryError:
        if imported := _import_in_a_cell(name, value):
            return imported
        raise


def _dotted_name(node: ast.AST) -> str | None:
    """Returns the full name of `module.attribute`, where a variable holds the module."""
    if isinstance(node, ast.Attribute):
        return (owner := _dotted_name(node.value)) and f"{owner}.{node.attr}"
    value = notebook_variables().get(node.id) if isinstance(node, ast.Name) else None
    return value.__name__ if isinstance(value, ModuleType) else None


def attributes_set_on_modules() -> Iterator[str]:
    """Yields each `module.attribute` that a cell has assigned since the last reload of a module."""
    for statement in statements_newest_first():
        if isinstance(statement, ast.Expr | ast.Assign) and "reload(" in ast.unparse(statement):
            return
        for node in ast.iter_child_nodes(statement):
            for target in node.elts if isinstance(node, ast.Tuple) else [node]:
                if isinstance(getattr(target, "ctx", None), ast.Store):
                    while isinstance(target, ast.Subscript):
                        target = target.value
                    if isinstance(target, ast.Attribute) and (name := _dotted_name(target)):
                        yield name


def home_of_environment(gymnasium_id: Any) -> str | None:
    """Returns the module that makes an environment, if Gymnasium's registry has this id."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    if not (isinstance(gymnasium_id, str) and gymnasium_id in registry):
        return None
    maker = registry[gymnasium_id].entry_point
    maker = getattr(maker, "func", maker)
    return maker.partition(":")[0] if isinstance(maker, str) else maker.__module__


def unspoken_imports(statement: Statement) -> Iterator[str]:
    """Yields the imports that a statement relies on without using their names.

    They are of a submodule, as in `scipy.ndimage`, or of a package that registers an environment.
    """
    for node in ast.walk(ast.parse(statement.text)):
        module = _dotted_name(node) if isinstance(node, ast.Attribute) else None
        if isinstance(node, ast.Constant) and (home := home_of_environment(node.value)):
            if home == "__main__":
                raise CannotCarryError(
                    f"code that names {node.value!r}, which only this notebook has registered. "
                    "Call the environment's class there instead"
                )
            module = home.partition(".")[0]
        if module and getattr(sys.modules.get(module), "__spec__", None):
            yield f"__import__({module!r})"
