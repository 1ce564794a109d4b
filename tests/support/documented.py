"""Checks that a page of the manual states a figure, however its lines are wrapped."""

from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"


@cache
def text_of(page):
    return " ".join((ROOT / page).read_text().replace("**", "").replace("\n>", "\n").split())


def assert_stated(text, page="docs/results.md"):
    assert text in text_of(page), text


def assert_row(*cells, page="docs/results.md"):
    """A table's row, or some of its cells that stand side by side."""
    assert_stated(f"| {' | '.join(cells)} |", page)


def each(values, form=",.0f"):
    return ", ".join(format(value, form) for value in values)
