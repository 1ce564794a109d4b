"""Draws panels of lines with bands, as a grid with one legend."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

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
from paceline.reports.tables import Cell, Table

_PANEL_EMS = 12  # The least width of a panel with its tick labels.
_VALUES_PANEL_EMS = 18  # A tick at each of several values needs more.
_MARKERS_ON_A_LINE = 5
_MOST_VALUE_TICKS = 8
_LOGARITHMIC_RATIO = 8


@dataclass(frozen=True)
class Line:
    """One method's values in one panel.

    Attributes:
        label: The method's label, which gives the line its look and its name.
        ends: (2, points), the low and high ends of its band. They are NaN where there is none.
        runs: The number of runs behind the line, or behind each of its points.
    """

    label: str
    x: np.ndarray
    y: np.ndarray
    ends: np.ndarray
    runs: int | np.ndarray


@dataclass(frozen=True)
class Panel:
    """One pair of axes.

    Attributes:
        kind: `curve` has bands. `values` has a bar and a tick at each x, on a logarithmic axis if
            they are far apart. `points` has bars, and joins nothing.
    """

    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    kind: str = "curve"


def _short(value: float, _: object = None) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 10_000 else f"{value:g}"


def _mark_values(axes: Axes, values: np.ndarray) -> None:
    positive = values[values > 0]
    if (
        values.min() >= 0
        and len(positive)
        and positive.max() / positive.min() >= _LOGARITHMIC_RATIO
    ):
        if values.min() > 0:
            axes.set_xscale("log")
        else:  # Zero stands one step to the left of the smallest other value.
            axes.set_xscale("symlog", linthresh=positive.min(), linscale=0.7)
    axes.set_xticks(values[:: math.ceil(len(values) / _MOST_VALUE_TICKS)])
    axes.xaxis.set_minor_locator(NullLocator())


def _draw(axes: Axes, panel: Panel, style: Style, panel_ems: float) -> None:
    for place, line in enumerate(panel.lines):
        look = style.look(line.label)
        if panel.kind == "curve":
            step = math.ceil(len(line.x) / _MARKERS_ON_A_LINE)
            start = (len(line.x) - 1 - place * step // len(panel.lines)) % step
            axes.plot(line.x, line.y, markevery=(start, step), **look.line())
            axes.fill_between(line.x, *line.ends, color=look.colour, alpha=0.15, lw=0)
        else:
            axes.plot(line.x, line.y, **look.line(panel.kind != "points"))
            axes.vlines(line.x, *line.ends, color=look.colour, lw=0.7, alpha=0.7)
    x, y = (np.concatenate([getattr(line, axis) for line in panel.lines]) for axis in "xy")
    ticks = max(3, int(panel_ems / 4.5))
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if panel.kind == "values":
        _mark_values(axes, np.unique(x))
    axes.xaxis.set_major_formatter(_short)
    if np.abs(y).max() >= 10_000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    if panel.kind == "curve" and (room := np.ptp(y) / 2):
        # Two seeds' band can be many times as high as the curves, which it must not flatten.
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, y.min() - room), min(high, y.max() + room))


def _data(panels: list[Panel], style: Style) -> Table:
    table = Table(["panel", "method", "x is", "x", "y is", "y", "low", "high", "runs"])
    for panel in panels:
        for line in panel.lines:
            runs = np.broadcast_to(line.runs, line.x.shape).tolist()
            points = np.column_stack([line.x, line.y, *line.ends]).tolist()
            for (x, y, *ends), seeds in zip(points, runs, strict=True):
                row: list[Cell] = [panel.title, style.name(line.label), panel.x_label, x]
                known = [None if math.isnan(end) else end for end in ends]
                table.rows.append([*row, panel.y_label, y, *known, seeds])
    return table


def line_figures(
    style: Style, name: str, panels: list[Panel], caption: str
) -> Iterator[PrintFigure]:
    """Yields a figure of these panels, and then `NAME-part-2` and so on if a page is too small for
    the panels or the methods."""
    labels = style.in_order(line.label for panel in panels for line in panel.lines)
    is_small = len(panels) < 3 and len(labels) <= MANY_METHODS
    width = style.file.widths.get(name, "column" if is_small else "page")
    names = (part_name(name, part) for part in count(1))
    for block in legend_blocks(style, name, width, labels):
        own = (replace(p, lines=[line for line in p.lines if line.label in block]) for p in panels)
        yield from _pages(style, names, width, [panel for panel in own if panel.lines], caption)


def _pages(
    style: Style, names: Iterator[str], width: Width, panels: list[Panel], caption: str
) -> Iterator[PrintFigure]:
    labels = style.in_order(line.label for panel in panels for line in panel.lines)
    sheet = Sheet(style, next(names), width, labels)
    least_ems = _VALUES_PANEL_EMS if panels[0].kind == "values" else _PANEL_EMS
    most_columns = max(1, int(sheet.inches / sheet.em_inches / least_ems))
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most_columns))
    panel_inches = sheet.inches / columns
    height = style.file.panel_height_inches or min(0.84 * panel_inches, 2.0)
    on_a_page = columns * max(1, int((MOST_HEIGHT_INCHES - sheet.legend_inches) / height))
    for start in range(0, len(panels), on_a_page):
        shown = panels[start : start + on_a_page]
        if start:
            sheet = Sheet(style, next(names), width, labels)
        rows = math.ceil(len(shown) / columns)
        figure = sheet.figure(rows * height + 1.5 * sheet.em_inches)
        grid = figure.add_gridspec(rows, columns)
        is_x_shared = len({panel.x_label for panel in shown}) == 1
        is_y_shared = len({panel.y_label for panel in shown}) == 1
        for place, panel in enumerate(shown):
            axes = figure.add_subplot(grid[divmod(place, columns)])
            _draw(axes, panel, style, panel_inches / sheet.em_inches)
            text_room = panel_inches - 2 * sheet.em_inches
            axes.set_title(wrapped(panel.title, text_room), y=1)
            if not is_x_shared or place + columns >= len(shown):
                axes.set_xlabel(wrapped(panel.x_label, text_room))
            if not is_y_shared or place % columns == 0:
                axes.set_ylabel(wrapped(panel.y_label, height - 2 * sheet.em_inches))
        has_lines = any(panel.kind != "points" for panel in shown)
        yield sheet.finish(figure, caption, _data(shown, style), has_lines)
