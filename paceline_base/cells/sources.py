"""Finds the statement in a notebook's cells that made a class or a function, and what it reads."""

import __future__

import ast
import dis
import inspect
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def notebook_variables() -> dict[str, Any]:
    """Returns the variables of the notebook or IPython shell, or nothing if there is none."""
    variables = vars(sys.modules["__main__"])
    return variables if "get_ipython" in variables else {}


def is_from_a_cell(value: Any) -> bool:
    """Returns whether this is a class or a function, perhaps decorated, that a cell defined."""
    is_definition = callable(value) and isinstance(getattr(value, "__qualname__", None), str)
    is_in_main = is_definition and getattr(value, "__module__", None) == "__main__"
    return is_in_main and not inspect.ismethod(value) and bool(notebook_variables())


def _parsed(source: str) -> ast.Module:
    with suppress(SyntaxError, ValueError):  # The history also has the cells that failed.
        return ast.parse(source)
    return ast.Module([], [])


def _outer_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields what a cell runs itself, also under `if`, `for`, `with` and `try`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition | ast.expr):
            yield from _outer_statements(child)


def statements_newest_first() -> Iterator[ast.AST]:
    for cell in reversed(notebook_variables().get("_ih", [])):  # IPython's history of inputs.
        yield from reversed(list(_outer_statements(_parsed(cell))))


def _file_of(code: CodeType) -> ast.Module:
    return _parsed("".join(linecache.getlines(code.co_filename)))


def _first_line(node: Definition | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def function_source(code: CodeType) -> ast.AST | None:
    """Returns the `def` or the `lambda` that was compiled to this code, if its text is known."""
    found = [
        node
        for node in ast.walk(_file_of(code))
        if isinstance(node, Definition | ast.Lambda)
        and (getattr(node, "name", "<lambda>"), _first_line(node))
        == (code.co_name, code.co_firstlineno)
    ]
    if len(found) > 1:  # Several lambdas begin on that line. Some instruction spans the right body.
        spans = set(code.co_positions())
        bodies = {node.body: node for node in found if isinstance(node, ast.Lambda)}
        found = [
            node
            for body, node in bodies.items()
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans
        ]
    return found[0] if found else None


def definition_of(name: str, value: Any) -> Definition | None:
    """Returns the `class` or `def` statement that gave the variable `name` this value.

    A class without methods does not say where it is from, so for one the newest is returned.
    """
    parts = vars(value).values() if isinstance(value, type) else [value]
    for function in (inspect.unwrap(part) for part in parts if callable(part)):
        if isinstance(function, FunctionType) and function.__module__ == "__main__":
            if function.__globals__ is not notebook_variables():  # As after `%run`.
                return None
            line = function.__code__.co_firstlineno
            for node in _outer_statements(_file_of(function.__code__)):
                is_named = isinstance(node, Definition) and node.name == name
                if is_named and _first_line(node) <= line <= node.end_lineno:  # type: ignore[arg-type,attr-defined]
                    return node  # type: ignore[return-value]
    definitions = (node for node in statements_newest_first() if isinstance(node, Definition))
    return next((node for node in definitions if node.name == name), None)


@dataclass
class Uses:
    """The global variables that a statement uses."""

    when_defined: set[str] = field(default_factory=set)
    when_called: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)  # By a function, with `global`.


def uses_of(statement: str) -> Uses:
    uses, flags = Uses(), __future__.annotations.compiler_flag
    waiting = [compile(statement, "<cell>", "exec", flags, dont_inherit=True)]
    while waiting:
        code, own_names = waiting.pop(), set()
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(code):
            operation, name = instruction.opname, instruction.argval
            if operation == "STORE_NAME":
                own_names.add(name)
            elif operation == "LOAD_NAME" and name not in own_names:
                uses.when_defined.add(name)
            elif operation == "LOAD_GLOBAL":
                uses.when_called.add(name)
            elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                uses.assigned.add(name)
    for node in ast.walk(ast.parse(statement)):  # Dataclasses and settings read these annotations.
        for line in node.body if isinstance(node, ast.ClassDef) else ():
            parts = ast.walk(line.annotation) if isinstance(line, ast.AnnAssign) else ()
            uses.when_called |= {part.id for part in parts if isinstance(part, ast.Name)}
    uses.when_defined -= {"__name__", "__annotations__"}
    return uses
