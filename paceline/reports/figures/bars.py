"""Draws rows of estimates with their intervals, in one panel or in several side by side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from paceline.reports.figures.sheet import MOST_HEIGHT_INCHES, PrintFigure, Sheet, wrapped
from paceline.reports.style import Style
from paceline.reports.tables import Cell, Table

_STEPS = [1, 2, 2.5, 5, 10]
_NAME_SHARE = {"column": 0.45, "page": 0.25}  # The most of the width that the rows' names take.


@dataclass(frozen=True)
class Bar:
    """An estimate with its interval.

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
    table = Table(["panel", "row", "method", "value", "low", "high"])
    for bar in bars:
        ends: list[Cell] = [None, None] if bar.interval is None else bar.interval.tolist()
        table.rows.append([bar.panel, bar.row, style.name(bar.label), bar.value, *ends])
    return table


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
    titles, rows = (list(dict.fromkeys(getattr(b, key) for b in bars)) for key in ("panel", "row"))
    sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
    for bar in bars:
        sharing[bar.panel, bar.row] = style.in_order([*sharing[bar.panel, bar.row], bar.label])
    depth = max(map(len, sharing.values()))
    is_named = all(style.name(bar.label) in f"{bar.panel} {bar.row}" for bar in bars)
    legend = [] if is_named and depth == 1 else style.in_order(bar.label for bar in bars)
    width = style.file.widths.get(name, "column" if len(titles) < 3 else "page")
    sheet = Sheet(style, name, width, legend)
    names = {row: wrapped(row, sheet.inches * _NAME_SHARE[width]) for row in rows}
    lines = max(text.count("\n") + 1 for text in names.values())
    row_inches = sheet.em_inches * max(0.2 + 1.4 * lines, 0.5 + 0.55 * depth)
    panel_inches = sheet.inches * (1 - _NAME_SHARE[width]) / len(titles)
    title_lines = max(len(wrapped(title, panel_inches).splitlines()) for title in titles)
    label_lines = len(wrapped(x_label, panel_inches * len(titles)).splitlines())
    margin_inches = sheet.em_inches * (2.2 + 1.5 * (title_lines + label_lines))
    on_a_page = max(1, int((MOST_HEIGHT_INCHES - margin_inches - sheet.legend_inches) / row_inches))
    for part, start in enumerate(range(0, len(rows), on_a_page), 1):
        places = {row: place for place, row in enumerate(rows[start : start + on_a_page])}
        shown = [bar for bar in bars if bar.row in places]
        if part > 1:
            sheet = Sheet(style, f"{name}-part-{part}", width, legend)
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
            axes.xaxis.set_major_locator(MaxNLocator(5 if len(titles) == 1 else 3, steps=_STEPS))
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
