"""Lays panels of lines out for print, as a grid with one legend."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from paceline.reports.curves import Panel, draw_panel, keys_to_kinds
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
from paceline.reports.tables import Cell, Table, known

_PANEL_EMS = 12  # The least width of a panel with its tick labels.
_VALUES_PANEL_EMS = 18  # A tick at each of several values needs more.


def _data(panels: list[Panel], style: Style) -> Table:
    table = Table(["panel", "method", "x is", "x", "y is", "y", "low", "high", "runs"])
    for panel in panels:
        for line in panel.lines:
            runs = np.broadcast_to(line.runs, line.x.shape).tolist()
            ends = np.full((2, len(line.x)), np.nan) if line.ends is None else line.ends
            points = np.column_stack([line.x, line.y, *ends]).tolist()
            for (x, y, *own), seeds in zip(points, runs, strict=True):
                row: list[Cell] = [panel.title, style.name(line.label), panel.x_label, x]
                table.rows.append([*row, panel.y_label, y, *known(own), seeds])
    return table


def line_figures(
    style: Style, name: str, panels: list[Panel], caption: str, is_wide: bool = False
) -> Iterator[PrintFigure]:
    """Yields a figure of these panels, and then `NAME-part-2` and so on if a page is too small for
    the panels or the methods."""
    labels = style.in_order(line.label for panel in panels for line in panel.lines)
    is_small = not is_wide and len(panels) < 3 and len(labels) <= MANY_METHODS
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
        keys = keys_to_kinds(shown)
        figure = sheet.figure(rows * height + (3 if keys else 1.5) * sheet.em_inches)
        grid = figure.add_gridspec(rows, columns)
        is_x_shared = len({panel.x_label for panel in shown}) == 1
        is_y_shared = len({panel.y_label for panel in shown}) == 1
        for place, panel in enumerate(shown):
            axes = figure.add_subplot(grid[divmod(place, columns)])
            draw_panel(axes, panel, style.look, max(3, int(panel_inches / sheet.em_inches / 4.5)))
            text_room = panel_inches - 2 * sheet.em_inches
            axes.set_title(wrapped(panel.title, text_room), y=1)
            if not is_x_shared or place + columns >= len(shown):
                axes.set_xlabel(wrapped(panel.x_label, text_room))
            if not is_y_shared or place % columns == 0:
                axes.set_ylabel(wrapped(panel.y_label, height - 2 * sheet.em_inches))
        if keys:
            in_a_row = 2 if sheet.width == "column" else len(keys)
            figure.legend(
                handles=keys, loc="outside upper center", ncols=in_a_row, fontsize="small"
            )
        has_lines = any(p.kind != "points" and not p.lines[0].kind for p in shown)
        yield sheet.finish(figure, caption, _data(shown, style), has_lines)
