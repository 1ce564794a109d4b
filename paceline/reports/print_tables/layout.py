"""What the tables for print share: their digits, their width and their sections."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from paceline.reports import latex
from paceline.reports.findings import Findings
from paceline.reports.groups import Protocol
from paceline.reports.phrases import capitalised, span
from paceline.reports.setting_names import name_of
from paceline.reports.style import Style, in_blocks
from paceline.reports.tables import Table

_CHARACTERS_PER_INCH = 16.5  # In the small type of a ten-point paper.
_GAP_CHARACTERS = 2
_MOST_SHRINKING = 1.2
_TITLE_CHARACTERS = 16
_ROUNDING = 1e-6
NO_VALUE = "--"


@dataclass
class PrintTable(Table):
    """A table whose LaTeX is laid out for a paper. Its other forms have a row for each cell."""

    caption: str = ""
    tex: str = ""

    def latex(self) -> str:
        return self.tex


def decimals_for(values: Iterable[float]) -> int:
    """Returns the decimals that show the largest of a row's values to three digits."""
    largest = max(map(abs, values), default=0)
    return min(max(0, 2 - math.floor(math.log10(largest))), 6) if largest else 0


def number(value: float, decimals: int, signed: bool = False) -> str:
    """Returns a number for LaTeX's mathematics."""
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace(",", "{,}")


def sides(value: float, ends: np.ndarray) -> tuple[float, float]:
    """Returns how far an interval reaches below and above its value. Both are NaN if it is."""
    return float(value - ends[0]), float(ends[1] - value)


def with_spread(text: str, reach: tuple[float, float], decimals: int, is_bold: bool) -> str:
    """Returns a number with its interval's `sides`, which differ if a bound has cut one."""
    shown = rf"\mathbf{{{text}}}" if is_bold else text
    if math.isnan(reach[0]):
        return f"${shown}$"
    below, above = (number(side, decimals) for side in reach)
    if math.isclose(*reach, rel_tol=_ROUNDING) or below == above:
        return rf"${shown} \pm {above}$"
    return f"${shown}^{{+{above}}}_{{-{below}}}$"


def cut_note(reaches: Iterable[tuple[float, float]]) -> str:
    """Returns a caption's sentence, which starts with a space, if any interval has been cut."""
    if all(math.isnan(own[0]) or math.isclose(*own, rel_tol=_ROUNDING) for own in reaches):
        return ""
    return " An interval that ends at the lowest or highest possible value shows both its sides."


def _title_lines(name: str) -> list[str]:
    if len(name) <= 2 * _TITLE_CHARACTERS:
        return [name]
    return textwrap.wrap(name, _TITLE_CHARACTERS, break_long_words=False, break_on_hyphens=False)


def column_title(name: str) -> str:
    """Returns a method's name as LaTeX, in several lines if it is long."""
    stacked = r"\\".join(map(latex.escape, lines := _title_lines(name)))
    return rf"\shortstack{{{stacked}}}" if len(lines) > 1 else stacked


def method_blocks(style: Style, labels: list[str], cell_characters: int) -> list[list[str]]:
    """Splits a table's methods into blocks that are still legible at the page's width."""
    lines = (line for label in labels for line in _title_lines(style.name(label)))
    characters = max(cell_characters, *map(len, lines)) + _GAP_CHARACTERS
    room = style.inches("page") * _CHARACTERS_PER_INCH * _MOST_SHRINKING
    return in_blocks(labels, max(1, int(room / characters)))


def as_float(
    style: Style, name: str, caption: str, tabulars: list[latex.Tabular], characters: list[int]
) -> str:
    """Returns a whole float, of a page's width if columns of so many `characters` need that."""
    inches = (sum(characters) + _GAP_CHARACTERS * len(characters)) / _CHARACTERS_PER_INCH
    usual = "page" if inches > style.inches("column") else "column"
    return latex.floating_table(
        name, caption, tabulars, style.file.widths.get(name, usual) == "page"
    )


def protocols_by_table(findings: Findings) -> list[list[Protocol]]:
    """Returns the protocols of each suite and workflow, which are sections of one table."""
    together: dict[tuple[str, str], list[Protocol]] = defaultdict(list)
    for protocol in findings.protocols:
        together[dict(protocol)["suite"], dict(protocol)["workflow"]].append(protocol)
    return list(together.values())


def _protocol_title(protocol: Protocol, beside: Iterable[Protocol], style: Style) -> str:
    """Returns in words what sets a protocol apart from the others of its table."""
    words, others = [], [dict(other) for other in beside]
    for key, value in protocol:
        if value != "None" and any(other.get(key) != value for other in others):
            shown = {"True": "yes", "False": "no"}.get(value, value)
            is_budget = key in ("frames", "updates")
            words.append(
                span([int(value)], key) if is_budget else f"{name_of(key, style)}: {shown}"
            )
    return capitalised("; ".join(words) or "default settings")


def section_head(title: str, columns: int, is_first: bool) -> str:
    line = latex.row([rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{latex.escape(title)}}}}}"])
    return line if is_first else "\\midrule\n" + line


def in_sections(rows: dict[Protocol, list[str]], columns: int, style: Style) -> list[str]:
    """Returns the lines of a table's body, with a title over each protocol if it has several."""
    body: list[str] = []
    for protocol, lines in rows.items():
        if len(rows) > 1:
            body.append(section_head(_protocol_title(protocol, rows, style), columns, not body))
        body += lines
    return body
