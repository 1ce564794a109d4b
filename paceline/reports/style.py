"""How a report names, orders and draws its methods and tasks, and the `--style` file that says."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from matplotlib.colors import is_color_like, to_hex
from pydantic import Field, field_validator

from paceline.reports.intervals import Spread
from paceline.reports.tables import Cell, Table
from paceline.settings.reading import parse_tree, read_text
from paceline.settings.resolve import UserSettings
from paceline_base.errors import InputError, prefixed_errors
from paceline_base.names import did_you_mean, fold_name
from paceline_base.section import Section

Width = Literal["column", "page"]
# Okabe and Ito's colours for the colour-blind, less their yellow, which is faint on white.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#000000", "#56b4e9", "#cc79a7")
# Dashes and markers tell methods apart in grey. The three lengths share no factor, so that
# their combinations do not repeat.
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.5, 1, 1, 1, 1, 1))
_MARKERS = "os^Dv<PX"
_MOST_LISTED = 12


class MethodStyle(Section):
    name: str | None = None
    colour: str | None = None

    @field_validator("name", mode="before")
    @classmethod
    def _number_as_text(cls, value: Any) -> Any:
        return _require_text(value)

    @field_validator("colour", mode="before")
    @classmethod
    def _known_colour(cls, value: Any) -> str:
        if value is None:
            raise ValueError('it is empty. Put a colour such as "#0072b2" in quotes')
        if not isinstance(value, str) or not is_color_like(value.lower()):
            raise ValueError('expected a name such as teal, or "#0072b2" in quotes')
        return to_hex(value.lower())


def _require_text(value: Any) -> Any:
    """Refuses a name that YAML read as a number, since `1.10` would be printed as 1.1."""
    if isinstance(value, int | float):
        raise ValueError("a name that looks like a number needs quotes")
    return value


class StyleFile(Section):
    """What a `--style` file may hold. `docs/reports.md` describes each key."""

    methods: dict[str, Any] = Field({})
    tasks: dict[str, str | None] = Field({})
    settings: dict[str, str] = Field({})
    widths: dict[str, Width] = Field({})
    column_inches: float = Field(3.25, ge=2, le=12)
    page_inches: float = Field(6.75, ge=2, le=20)
    panel_height_inches: float | None = Field(None, ge=0.7, le=8)
    font_points: float = Field(8, ge=5, le=20)
    font: Literal["sans", "serif"] = "sans"
    spread: Spread = "interval"

    @field_validator("methods", "tasks", mode="before")
    @classmethod
    def _list_as_order(cls, value: Any) -> Any:
        is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return dict.fromkeys(value) if is_list else value or {}


@dataclass(frozen=True)
class Look:
    """A look says how one method is drawn in every figure of a report."""

    colour: str
    dashes: tuple[float, ...]
    marker: str
    width_points: float = 1.2

    def line(self, is_joined: bool = True) -> dict[str, Any]:
        """Returns the arguments for matplotlib's `plot`."""
        dashes = (0, self.dashes) if is_joined else "none"
        shape = {"linestyle": dashes, "linewidth": self.width_points, "marker": self.marker}
        return {"color": self.colour, **shape}


def find_name(given: str, spellings: Mapping[str, str], what: str) -> str:
    """Returns the name that a user means, whatever its letter case. It raises if there is none.

    `spellings` maps each way of writing a name to that name.
    """
    alike = {
        name for spelling, name in spellings.items() if fold_name(spelling) == fold_name(given)
    }
    if given in spellings or len(alike) == 1:
        return spellings[given] if given in spellings else alike.pop()
    known = [*dict.fromkeys(spellings.values())]
    listed = ", ".join(known[:_MOST_LISTED]) + (" and more" if len(known) > _MOST_LISTED else "")
    hint = did_you_mean(given, spellings)
    raise InputError(f"{what} {given!r} is not in this report, which has {listed}.{hint}")


def in_blocks(labels: list[str], most: int) -> list[list[str]]:
    """Splits methods into the fewest blocks, of nearly equal size, of up to `most`."""
    size = math.ceil(len(labels) / math.ceil(len(labels) / most))
    return [labels[start : start + size] for start in range(0, len(labels), size)]


def _with_numbers_in_order(label: str) -> list[Any]:
    """Returns a key by which `batch-64` sorts before `batch-256`."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-?\d+)?)", label)
    return [(float(part), part) if place % 2 else part for place, part in enumerate(parts)]


def _plain_task_name(task: str) -> str:
    suite, _, name = task.partition(":")
    if suite in ("dmc", "metaworld") and "," not in name:
        return name.replace("_", " ").replace("-", " ").title()
    if suite == "atari" and "," not in name:
        return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return task if "," in task or suite == "set" else task.rpartition(":")[2]


def _canonical_keys(tree: dict[str, Any]) -> dict[str, Any]:
    keys = [key.lower().replace("-", "_").replace("color", "colour") for key in tree]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"duplicate key {twice[0]}. Keep one of the two.")
    return dict(zip(keys, tree.values(), strict=True))


class Style:
    """The names, the order and the looks of a report's methods and tasks.

    Attributes:
        file: The `--style` file's values, or the defaults.
        warnings: What the file names and the report lacks.
    """

    def __init__(self, labels: Iterable[str], tasks: Iterable[str], path: Path | None = None):
        labels, tasks = sorted({*labels}, key=_with_numbers_in_order), sorted({*tasks})
        self.warnings: list[str] = []
        tree = parse_tree(read_text(path), str(path)) if path else {}
        with prefixed_errors(f"{path}: "):
            self.file = UserSettings().validate("", StyleFile, _canonical_keys(tree))
            self._methods = {
                self._match(label, labels, "The style's method"): _method_style(label, given)
                for label, given in self.file.methods.items()
            }
            listed = {
                self._match(task, tasks, "The style's task"): name
                for task, name in self.file.tasks.items()
            }
            self._given_task_names = listed
            _require_distinct({label: self.name(label) for label in labels})
            plain = [_plain_task_name(task) for task in tasks]
            self._task_names = dict.fromkeys(listed, "") | {
                task: listed.get(task) or (name if plain.count(name) == 1 else task)
                for task, name in zip(tasks, plain, strict=True)
            }
            _require_distinct({task: self._task_names[task] for task in tasks})
        # A listed method that this report lacks keeps its place, so that several reports agree.
        self._places = {
            label: n for n, label in enumerate(dict.fromkeys([*self._methods, *labels]))
        }

    def _match(self, given: str, known: list[str], what: str) -> str:
        """Returns the name meant. An unknown one is no error, since a style serves many reports."""
        try:
            return find_name(given, {name: name for name in known}, what)
        except InputError as error:
            self.warnings.append(str(error))
            return given

    def name(self, label: str) -> str:
        return self._methods.get(label, MethodStyle()).name or label

    def task_name(self, task: str) -> str:
        return self._task_names.get(task) or task

    def given_task_name(self, task: str) -> str:
        """Returns the style file's name for a task, or else the name by which commands know it."""
        return self._given_task_names.get(task) or task

    def renamed(self, table: Table) -> Table:
        """Returns a table of the page with the style file's names for its methods and tasks."""
        namers: dict[str, Callable[[str], str]] = dict.fromkeys(("method", "over"), self.name)
        namers |= dict.fromkeys(("task", "trained on"), self.given_task_name)
        rows: list[list[Cell]] = [
            [
                namers[column](str(cell)) if column in namers else cell
                for column, cell in zip(table.columns, row, strict=True)
            ]
            for row in table.rows
        ]
        return Table(table.columns, rows)

    def setting_name(self, key: str) -> str:
        return self.file.settings.get(key, key)

    def in_order(self, labels: Iterable[str]) -> list[str]:
        return sorted(dict.fromkeys(labels), key=self._place)

    def tasks_in_order(self, tasks: Iterable[str]) -> list[str]:
        wanted = set(tasks)
        return [task for task in self._task_names if task in wanted]

    def _place(self, label: str) -> int:
        """Returns a label's place. One that is no method, such as a swept series, gets the next."""
        return self._places.setdefault(label, len(self._places))

    def look(self, label: str) -> Look:
        place, chosen = self._place(label), {own.colour for own in self._methods.values()}
        free = [colour for colour in COLOURS if colour not in chosen] or COLOURS
        turn = place - sum(bool(own.colour) for own in [*self._methods.values()][:place])
        colour = self._methods.get(label, MethodStyle()).colour or free[turn % len(free)]
        return Look(colour, _DASHES[place % len(_DASHES)], _MARKERS[place % len(_MARKERS)])

    def inches(self, width: Width) -> float:
        return self.file.column_inches if width == "column" else self.file.page_inches


def _method_style(label: str, given: Any) -> MethodStyle:
    values = _canonical_keys(given) if isinstance(given, dict) else {"name": given}
    return UserSettings().validate(f"methods.{label}.", MethodStyle, values)


def _require_distinct(names: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for key, name in names.items():
        if owners.setdefault(name, key) != key:
            raise InputError(f"{owners[name]} and {key} would both be named {name!r}. Rename one.")
