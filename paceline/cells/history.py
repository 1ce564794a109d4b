"""Reads what this notebook's cells have imported and assigned."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from paceline_base.cell_modules import is_cell_module
from paceline_base.errors import InputError

Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_first_seen: dict[int, tuple[object, str]] = {}  # Each imported module's spec and checksum.


def variables() -> dict[str, Any]:
    """Returns the variables of the notebook or IPython shell, or nothing if there is none."""
    return found if "get_ipython" in (found := vars(sys.modules["__main__"])) else {}


def is_from_a_cell(value: Any) -> bool:
    return getattr(value, "__module__", None) == "__main__" and bool(variables())


def outer_nodes(*cells: str) -> Iterator[Any]:
    """Yields the syntax of these cells from last to first, without the insides of definitions."""
    for cell in reversed(cells):
        with suppress(SyntaxError, ValueError):  # The history also has the cells that failed.
            waiting: list[ast.AST] = [ast.parse(cell)]
            while waiting:
                yield (node := waiting.pop())
                waiting += () if isinstance(node, Definition) else ast.iter_child_nodes(node)


def imported_objects() -> dict[int, str]:
    """Maps the id of each imported object for which no copy would do to its `module:name`."""
    homes, found = {"dataclasses", "os", "pydantic_core"}, dict[int, str]()
    for node in outer_nodes(*variables()["_ih"]):  # `_ih` is IPython's history of inputs.
        if isinstance(node, ast.Import | ast.ImportFrom):
            homes |= {getattr(node, "module", None) or alias.name for alias in node.names}
    for home in sorted(homes & sys.modules.keys() - {"__main__"}):
        for name, one in vars(sys.modules[home]).items():
            is_unique = callable(one) or type(one).__eq__ is object.__eq__ or one is os.environ
            if is_unique and not issubclass(type(one), type | FunctionType | ModuleType):
                found.setdefault(id(one), f"{home}:{name}")
    return found


def dotted_name(node: ast.AST, imported: dict[int, str]) -> str:
    """Returns the full name of `variable.attribute`, if the variable holds something imported."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        owner = dotted_name(node.value, imported)
        return f"{owner}.{node.attr}" if owner and isinstance(node, ast.Attribute) else owner
    value = variables().get(getattr(node, "id", ""), node)
    path = value.__name__ if isinstance(value, ModuleType) else imported.get(id(value), "")
    return path.replace(":", ".")


def home_of_environment(gymnasium_id: str) -> str:
    """Returns the package that makes an environment, if Gymnasium's registry has this id."""
    spec = getattr(sys.modules.get("gymnasium"), "registry", {}).get(gymnasium_id)
    maker = spec and getattr(spec.entry_point, "func", spec.entry_point)
    return (getattr(maker, "__module__", maker) or "").replace(":", ".").partition(".")[0]


def refuse_outdated_imports(checksums: dict[str, str]) -> None:
    """Refuses a module that differs in this notebook from its file, which workers will import."""
    imported, assigned = imported_objects(), []
    for node in outer_nodes(*variables()["_ih"]):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("reload"):
            break
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            assigned.append(dotted_name(node, imported))
    for name in (name for name in checksums if name in sys.modules and not is_cell_module(name)):
        spec, fix = sys.modules[name].__spec__, f"call importlib.reload({name})."
        for own in (own for own in assigned if own.startswith(f"{name}.")):
            raise InputError(
                f"A cell sets {own}, which workers miss. Set it in its file, and {fix}"
            )
        _, then = _first_seen.setdefault(id(spec), (spec, checksums[name]))  # A reload renews it.
        if then != checksums[name] and "IPython.extensions.autoreload" not in sys.modules:
            raise InputError(f"{name} has been edited since this notebook imported it, so {fix}")
