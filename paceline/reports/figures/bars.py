"""Draws rows of estimates with their intervals, in one panel or in several side by side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from matplotlib.ticker import MaxNLocator

from paceline.reports.curves import TICK_STEPS
from paceline.reports.figures.sheet import (
    MANY_METHODS,
    MOST_HEIGHT_INCHES,
    PrintFigure,
    Sheet,
    legend_blocks,
    part_name,
    wrapped,
)
from paceline.reports.style import Style, Width
from paceline.reports.tables import Table, known

_NAME_SHARE = {"column": 0.45, "page": 0.25}  # The most of the width that the rows' names take.


@dataclass(frozen=True)
class Bar:
    """A bar shows one estimate with its interval.

    Attributes:
        panel: The title of its panel, which may be empty.
        row: The name beside it. Several bars of different methods may share a row.
        label: The label of the method that gives it its look.
        interval: Its low and high ends, if it has any.
    """

    panel: str
    row: str
    label: str
    value: float
    interval: np.ndarray | None


def _data(bars: list[Bar], style: Style) -> Table:
    rows = [[b.panel, b.row, style.name(b.label), b.value, *known(b.interval)] for b in bars]
    return Table(["panel", "row", "method", "value", "low", "high"], rows)


def bar_figures(
    style: Style,
    name: str,
    bars: list[Bar],
    x_label: str,
    caption: str,
    level: float | None = None,
) -> Iterator[PrintFigure]:
    """Yields a figure of these bars, and then `NAME-part-2` and so on if a page is too small.

    `level` is where a vertical line marks that there is no difference.
    """
    labels, is_named = style.in_order(bar.label for bar in bars), _is_named(style, bars)
    is_small = len({bar.panel for bar in bars}) < 3 and len(labels) <= MANY_METHODS
    width = style.file.widths.get(name, "column" if is_small else "page")
    names = (part_name(name, part) for part in count(1))
    for block in [labels] if is_named else legend_blocks(style, name, width, labels):
        own = [bar for bar in bars if bar.label in block]
        yield from _pages(style, names, width, own, x_label, caption, level)


def _is_named(style: Style, bars: list[Bar]) -> bool:
    """Returns whether each bar's panel and row name its method, so that no legend is needed."""
    is_alone = len({(bar.panel, bar.row) for bar in bars}) == len(bars)
    return is_alone and all(style.name(bar.label) in f"{bar.panel} {bar.row}" for bar in bars)


def _pages(
    style: Style,
    file_names: Iterator[str],
    width: Width,
    bars: list[Bar],
    x_label: str,
    caption: str,
    level: float | None,
) -> Iterator[PrintFigure]:
    titles, rows = (list(dict.fromkeys(getattr(b, key) for b in bars)) for key in ("panel", "row"))
    sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
    for bar in bars:
        sharing[bar.panel, bar.row] = style.in_order([*sharing[bar.panel, bar.row], bar.label])
    depth = max(map(len, sharing.values()))
    legend = [] if _is_named(style, bars) else style.in_order(bar.label for bar in bars)
    sheet = Sheet(style, next(file_names), width, legend)
    name_share = _NAME_SHARE["column" if len(rows) > MANY_METHODS and not legend else width]
    names = {row: wrapped(row, sheet.inches * name_share) for row in rows}
    lines = max(text.count("\n") + 1 for text in names.values())
    row_inches = sheet.em_inches * max(0.2 + 1.4 * lines, 0.5 + 0.55 * depth)
    panel_inches = sheet.inches * (1 - name_share) / len(titles)
    title_lines = max(len(wrapped(title, panel_inches).splitlines()) for title in titles)
    label_lines = len(wrapped(x_label, panel_inches * len(titles)).splitlines())
    margin_inches = sheet.em_inches * (2.2 + 1.5 * (title_lines + label_lines))
    on_a_page = max(1, int((MOST_HEIGHT_INCHES - margin_inches - sheet.legend_inches) / row_inches))
    for start in range(0, len(rows), on_a_page):
        places = {row: place for place, row in enumerate(rows[start : start + on_a_page])}
        shown = [bar for bar in bars if bar.row in places]
        if start:
            sheet = Sheet(style, next(file_names), width, legend)
        figure = sheet.figure(len(places) * row_inches + margin_inches)
        is_one_scale = level is not None  # Differences can be compared across panels.
        panels = figure.subplots(1, len(titles), sharex=is_one_scale, sharey=True, squeeze=False)[0]
        for bar in shown:
            axes, look = panels[titles.index(bar.panel)], style.look(bar.label)
            beside = sharing[bar.panel, bar.row]
            y = places[bar.row] + (beside.index(bar.label) - (len(beside) - 1) / 2) / (depth + 1)
            if bar.interval is not None:
                axes.hlines(
                    y, *bar.interval, color=look.colour, lw=5 if depth == 1 else 1, alpha=0.5
                )
            axes.plot(bar.value, y, look.marker, color=look.colour, ms=5 if depth == 1 else 3.5)
        for axes, title in zip(panels, titles, strict=True):
            axes.set_title(wrapped(title, panel_inches))
            axes.xaxis.set_major_locator(
                MaxNLocator(5 if len(titles) == 1 else 3, steps=TICK_STEPS)
            )
            axes.yaxis.grid(False)
            axes.tick_params(axis="y", length=0)
            if level is not None:
                axes.axvline(level, color="0.4", lw=0.6, zorder=1)
        panels[0].set_yticks(range(len(places)), [names[row] for row in places])
        panels[0].set_ylim(len(places) - 0.5, -0.5)
        if len(titles) == 1:
            panels[0].set_xlabel(wrapped(x_label, panel_inches))
        else:  # Not `supxlabel`, which would lie over the legend.
            panels[len(titles) // 2].set_xlabel(x_label, x=0.5 * (len(titles) % 2))
        yield sheet.finish(figure, caption, _data(shown, style), has_lines=False)
