"""Fills in the places that a page of the manual marks as computed.

`<!-- table: NAME -->` stands before a table, whose rows below the header are replaced.
`<!--NAME-->text<!---->` surrounds one figure within a sentence.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[2] / "results"
Rows = Iterable[Sequence[object]]
TABLES: dict[str, Callable[[], Rows]] = {}

_TABLE = re.compile(r"(<!-- table: (\w+) -->\n\n\|.*\n\|.*\n)(?:\|.*\n)*")
_FIGURE = re.compile(r"(<!--(\w+)-->).*?<!---->")


def table(rows_of: Callable[[], Rows]) -> Callable[[], Rows]:
    """Registers a function as the source of the table that has its name."""
    TABLES[rows_of.__name__] = rows_of
    return rows_of


def filled(page: str, figures: Mapping[str, object]) -> str:
    def with_rows(match: re.Match[str]) -> str:
        return match[1] + "".join(f"| {' | '.join(map(str, r))} |\n" for r in TABLES[match[2]]())

    page = _TABLE.sub(with_rows, page)
    return _FIGURE.sub(lambda match: f"{match[1]}{figures[match[2]]}<!---->", page)


def each(values: Iterable[float], form: str = ",.0f") -> str:
    return ", ".join(format(value, form) for value in values)


def span(edges: Iterable[float], form: str = ",.0f") -> str:
    return " to ".join(dict.fromkeys(format(edge, form) for edge in edges))
