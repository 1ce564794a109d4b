"""A table as CSV, Markdown and LaTeX. Text in it stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from paceline.reports import latex

Cell = str | int | float | None


def show(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.{1 if abs(cell) >= 10 else 3}f}"
    return "" if cell is None else " ".join(str(cell).split())


def known(values: Iterable[float] | None) -> list[Cell]:
    """Returns numbers as cells, which are empty for NaN. None is an interval that has no ends."""
    return [None] * 2 if values is None else [None if math.isnan(v) else float(v) for v in values]


def _inert(cell: Cell) -> Cell:
    """Quotes a text that starts as a formula does, which a spreadsheet would run."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


@dataclass
class Table:
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [not any(isinstance(cell, str) for cell in column) for column in columns]

    def csv(self) -> str:
        """Returns the table as CSV, with every digit of its numbers."""
        text = io.StringIO()
        rows = ([_inert(cell) for cell in row] for row in [list[Cell](self.columns), *self.rows])
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def markdown(self) -> str:
        head, *body = (
            [re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", show(cell)) for cell in row]
            for row in [list[Cell](self.columns), *self.rows]
        )
        rule = ["---:" if is_number else "---" for is_number in self.numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body])

    def latex(self) -> str:
        """Returns the table as a bare `tabular`."""
        head, *body = (
            latex.row(latex.escape(show(cell)) for cell in row)
            for row in [list[Cell](self.columns), *self.rows]
        )
        alignment = "".join("r" if is_number else "l" for is_number in self.numeric)
        return latex.Tabular(alignment, [head], body).latex() + "\n"
