"""Writes a class or a function from a notebook's cells as a module, with all that it uses.

No cell is run again. Definitions are copied, and variables are written with their present values.
A class or a changeable value gets a module of its own, so that all who use it share one.
"""

import ast
import importlib
from collections.abc import Callable, Iterable
from typing import Any

from paceline_base.cells.comparing import Comparison
from paceline_base.cells.sources import Definition, is_from_a_cell, notebook_variables, uses_of
from paceline_base.cells.statements import Statement, assignment, statement_for, unspoken_imports
from paceline_base.cells.store import add_module, unload_cell_modules
from paceline_base.cells.values import CannotCarryError
from paceline_base.errors import InputError

_HEADER = """# Paceline cell module, format 1. The file's name is its checksum, so do not edit it.
from __future__ import annotations"""


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, int | float | complex | str | bytes | range)


def _depth_first(names: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """Returns the names and all that they need. Each comes after its needs, except in a cycle."""
    begun: set[str] = set()
    ordered: list[str] = []

    def visit(name: str) -> None:
        if name not in begun:
            begun.add(name)
            for needed in sorted(needs(name)):
                visit(needed)
            ordered.append(name)

    for name in names:
        visit(name)
    return ordered


class _Writer:
    def __init__(self, root: str, value: Any) -> None:
        self._values = notebook_variables() | {root: value}
        self._statements: dict[str, Statement] = {}
        self._needs: dict[str, set[str]] = {}
        self._modules: dict[str, str] = {}  # By the variables that they define.
        self._read(root, user=None)

    def _refusal(self, name: str, user: str | None, problem: object) -> InputError:
        subject = f"the variable `{name}`, which {user} uses" if user else f"`{name}`"
        return InputError(f"A run cannot take along {subject}. It is {problem}.")

    def _read(self, name: str, user: str | None) -> None:
        try:
            statement = self._statements[name] = statement_for(name, self._values[name])
            if user or is_from_a_cell(self._values[name]):  # A registration may name its own id.
                statement.preamble |= set(unspoken_imports(statement))
        except CannotCarryError as problem:
            raise self._refusal(name, user, problem) from None
        uses = statement.uses
        read = uses.when_defined | uses.when_called
        if uses.assigned:
            raise InputError(
                f"{name} assigns the global variable `{min(uses.assigned)}`, of which each worker "
                "would have its own. Keep it in an attribute, or use a paceline.Callback."
            )
        if hidden := read & {"globals", "eval", "exec"} - self._values.keys():
            raise InputError(
                f"{name} calls `{min(hidden)}`, which hides what variables it needs from the "
                "notebook. Name them in the code, or move it to a .py file."
            )
        self._add_needs(name, read)

    def _add_needs(self, name: str, read: set[str]) -> None:
        needs = self._needs.setdefault(name, set())
        needs |= (read & self._values.keys()) - {"__name__"}
        for needed in sorted(needs):
            if needed not in self._statements:
                self._read(needed, user=name)

    def _is_shared(self, name: str) -> bool:
        """Returns whether two copies of the variable's value would not do for one."""
        value = self._values[name]
        is_function = is_from_a_cell(value) and not isinstance(value, type)
        return not (self._statements[name].is_import or is_function or _is_constant(value))

    def _reached_from(self, name: str) -> list[str]:
        return _depth_first([name], self._needs.__getitem__)

    def module_of(self, name: str) -> str:
        """Returns the name of the module that defines a variable, once written and checked."""
        if name not in self._modules:
            self._write(name)
            changes = self._later_changes(name)
            for owner, change in changes:
                self._statements[owner].text += f"\n{change.text}"
                self._statements[owner].preamble |= change.preamble
                self._add_needs(owner, change.uses.when_defined | change.uses.when_called)
            if changes:
                self._write(name)
            for owner, change in self._later_changes(name) if changes else ():
                raise self._stale(owner, change.text.partition(" ")[0], set())
        return self._modules[name]

    def _members(self, name: str) -> tuple[list[str], list[str]]:
        """Returns what a variable's module defines, in order, and what it imports from others."""
        cycle = sorted(n for n in self._reached_from(name) if name in self._reached_from(n))

        def is_member(other: str) -> bool:
            return other in cycle or not self._is_shared(other)

        reached = _depth_first(cycle, lambda n: self._needs[n] if is_member(n) else ())
        members = list(filter(is_member, reached))
        ordered = _depth_first(
            members, lambda n: self._statements[n].uses.when_defined.intersection(members)
        )
        return ordered, sorted(set(reached) - set(members))

    def _write(self, name: str) -> None:
        members, imported = self._members(name)
        statements = [self._statements[member] for member in members]
        imports = sorted(statement.text for statement in statements if statement.is_import)
        imports += [f"from {self.module_of(other)} import {other}" for other in imported]
        preamble = sorted({line for statement in statements for line in statement.preamble})
        body = [statement.text for statement in statements if not statement.is_import]
        parts = [_HEADER, "\n".join(imports), "\n".join(preamble), *body]
        module = add_module("\n\n".join(filter(None, parts)) + "\n")
        self._modules |= dict.fromkeys([name, *filter(self._is_shared, members)], module)

    def _later_changes(self, name: str) -> list[tuple[str, Statement]]:
        """Compares a module with the notebook. Returns the assignments that its classes lack."""
        try:
            module = importlib.import_module(self._modules[name])
        except Exception as error:
            raise InputError(
                f"The definition of {name} fails with the notebook's present variables "
                f"({type(error).__name__}: {error}). Run its cell again, after those that it needs."
            ) from error
        changes = []
        for member in self._members(name)[0]:
            live, copy = self._values[member], getattr(module, member)
            statement = self._statements[member]
            if isinstance(statement.definition, ast.ClassDef) and isinstance(copy, type):
                for part in Comparison().differing_parts(live, copy):
                    changes.append((member, self._change(member, statement.definition, part)))
            elif statement.definition and not Comparison().are_alike(live, copy):
                raise self._stale(member, member, statement.uses.when_defined)
        return changes

    def _change(self, name: str, definition: ast.ClassDef, part: str) -> Statement:
        """Returns the assignment of a class's attribute, unless a stale variable may explain it."""
        lines: list[ast.AST] = [line for line in definition.body if _binds(line, part)]
        if part == "__bases__":
            lines = [*definition.bases]
        read = {used for line in lines for used in uses_of(ast.unparse(line)).when_defined}
        kind, label = self._values[name], name if part == "__bases__" else f"{name}.{part}"
        is_method = any(isinstance(line, Definition) for line in lines)
        is_own = getattr(vars(kind).get(part), "__qualname__", "").startswith(f"{name}.")
        if part not in vars(kind) or self._variables_in(read) or (is_method and is_own):
            raise self._stale(name, label, read)
        try:
            return assignment(label, vars(kind)[part])
        except CannotCarryError as problem:
            raise self._refusal(label, None, problem) from None

    def _variables_in(self, read: set[str]) -> list[str]:
        """Returns the notebook's own variables among these, and those that their functions use."""
        known = [name for name in read if name in self._statements]
        reached = _depth_first(known, self._needs.__getitem__)
        return sorted(name for name in reached if not self._statements[name].is_import)

    def _stale(self, name: str, label: str, read: set[str]) -> InputError:
        variables = " or ".join(f"`{variable}`" for variable in self._variables_in(read))
        cause = f"{variables} has changed since the cell ran, or " if variables else ""
        return InputError(
            f"{label} is not what its cell would make now: {cause}it was changed afterwards. Run "
            f"the cell that defines {name} again, and make any change to it in that definition."
        )


def _binds(line: ast.stmt, name: str) -> bool:
    if isinstance(line, Definition):
        return line.name == name
    targets = (node for node in ast.walk(line) if isinstance(node, ast.Name))
    return any(node.id == name and isinstance(node.ctx, ast.Store) for node in targets)


def carry(value: Any, name: str) -> str:
    """Returns the `module:name` by which any process finds a copy of a notebook's value.

    Args:
        value: A class or a function from a cell, or a value that holds some.
        name: What to call the value, if it is not the class or the function of that name.
    """
    variables = notebook_variables()
    if getattr(value, "__qualname__", None) == name and variables.get(name) is not value:
        raise InputError(
            f"This {name} is an earlier definition, which the notebook has replaced since. Pass "
            f"the present {name}, or give each version a name of its own."
        )
    while variables.get(name, value) is not value:
        name += "_"
    try:
        return f"{_Writer(name, value).module_of(name)}:{name}"
    finally:
        unload_cell_modules()
