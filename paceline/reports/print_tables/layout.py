"""What the tables for print share: their digits, their width and their sections."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from paceline.reports import latex
from paceline.reports.findings import Findings
from paceline.reports.groups import Protocol
from paceline.reports.style import Style
from paceline.reports.tables import Table

_CHARACTERS_PER_INCH = 16.5  # In the small type of a ten-point paper.
_GAP_CHARACTERS = 2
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


def with_spread(text: str, spread: float, decimals: int, is_bold: bool) -> str:
    shown = rf"\mathbf{{{text}}}" if is_bold else text
    return f"${shown}$" if math.isnan(spread) else rf"${shown} \pm {number(spread, decimals)}$"


def is_wide(style: Style, name: str, characters: list[int]) -> bool:
    """Returns whether a table with columns of so many characters needs the page's whole width."""
    inches = (sum(characters) + _GAP_CHARACTERS * len(characters)) / _CHARACTERS_PER_INCH
    usual = "page" if inches > style.inches("column") else "column"
    return style.file.widths.get(name, usual) == "page"


def protocols_by_table(findings: Findings) -> list[list[Protocol]]:
    """Returns the protocols of each suite and workflow, which are sections of one table."""
    together: dict[tuple[str, str], list[Protocol]] = defaultdict(list)
    for protocol in findings.protocols:
        together[dict(protocol)["suite"], dict(protocol)["workflow"]].append(protocol)
    return list(together.values())


def section_head(title: str, columns: int, is_first: bool) -> str:
    line = latex.row([rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{latex.escape(title)}}}}}"])
    return line if is_first else "\\midrule\n" + line
