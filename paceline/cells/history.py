"""What this notebook's cells have imported and assigned."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def notebook_variables() -> dict[str, Any]:
    """Returns the variables of the notebook or IPython shell, or nothing if there is none."""
    return variables if "get_ipython" in (variables := vars(sys.modules["__main__"])) else {}


def is_from_a_cell(value: Any) -> bool:
    return getattr(value, "__module__", None) == "__main__" and bool(notebook_variables())


def outer_nodes(*cells: str) -> Iterator[Any]:
    """Yields the syntax of these cells from last to first, without the insides of definitions."""
    waiting: list[ast.AST] = []
    for cell in cells:
        with suppress(SyntaxError, ValueError):  # The history also has the cells that failed.
            waiting.append(ast.parse(cell))
    while waiting:
        yield (node := waiting.pop())
        waiting += () if isinstance(node, Definition) else ast.iter_child_nodes(node)


def imported_objects() -> dict[int, str]:
    """Maps the id of each imported object for which no copy would do to its `module:name`."""
    homes, found = {"dataclasses", "os", "pydantic_core"}, dict[int, str]()
    for node in outer_nodes(*notebook_variables()["_ih"]):  # IPython's history of inputs.
        if isinstance(node, ast.Import | ast.ImportFrom):
            homes |= {getattr(node, "module", None) or alias.name for alias in node.names}
    for home in sorted(homes & sys.modules.keys() - {"__main__"}):
        for name, value in vars(sys.modules[home]).items():
            is_unique = (
                callable(value) or type(value).__eq__ is object.__eq__ or value is os.environ
            )
            if is_unique and not issubclass(type(value), type | FunctionType | ModuleType):
                found.setdefault(id(value), f"{home}:{name}")
    return found


def dotted_name(node: ast.AST, imported: dict[int, str]) -> str:
    """Returns the full name of `variable.attribute`, if the variable holds something imported."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        owner = dotted_name(node.value, imported)
        return f"{owner}.{node.attr}" if owner and isinstance(node, ast.Attribute) else owner
    value = notebook_variables().get(getattr(node, "id", ""), node)
    path = value.__name__ if isinstance(value, ModuleType) else imported.get(id(value), "")
    return path.replace(":", ".")


def attributes_set_on_modules() -> Iterator[str]:
    """Yields each `module.attribute` that a cell has assigned since the last reload of a module."""
    imported = imported_objects()
    for node in outer_nodes(*notebook_variables()["_ih"]):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("reload"):
            return
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield dotted_name(node, imported)


def home_of_environment(gymnasium_id: str) -> str:
    """Returns the package that makes an environment, if Gymnasium's registry has this id."""
    spec = getattr(sys.modules.get("gymnasium"), "registry", {}).get(gymnasium_id)
    maker = spec and getattr(spec.entry_point, "func", spec.entry_point)
    return (getattr(maker, "__module__", maker) or "").replace(":", ".").partition(".")[0]
