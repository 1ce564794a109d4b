"""Draws every curve that Paceline shows: in reports, studies, diagnoses, probes and notebooks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from paceline.reports.style import Look, Style
from paceline_services.records.figures import to_png

TICK_STEPS = [1, 2, 2.5, 5, 10]
_MARKERS_ON_A_LINE = 5
_MOST_VALUE_TICKS = 8
_LOGARITHMIC_RATIO = 8
_LEGEND_ROW_INCHES = 0.22
# How each kind of line departs from the look of its label, as arguments of matplotlib's `plot`.
_KINDS: dict[str, dict[str, Any]] = {
    "seed": {"marker": ".", "linewidth": 0.8, "markersize": 3, "alpha": 0.55},
    "unfinished seed": {"linestyle": "--", "marker": ".", "linewidth": 0.8, "markersize": 3},
    "episode": {"linestyle": "none", "marker": ".", "alpha": 0.3},
    "measured": {"linestyle": "-", "linewidth": 1},
    "measured alone": {"linestyle": "none"},
    "linear ideal": {"linestyle": ":", "marker": "", "linewidth": 0.8},
    "predicted": {"linestyle": "--", "marker": "", "linewidth": 0.9},
    "predicted, left out": {"linestyle": "none", "marker": "+", "markersize": 8, "mew": 0.8},
    "oversubscribed": {"linestyle": "none", "mfc": "white", "mew": 0.8, "zorder": 3},
    "not settled": {"linestyle": "none", "marker": "x", "markersize": 7, "mew": 0.6, "zorder": 4},
    "not reached": {"linestyle": "none", "marker": "2", "markersize": 8, "mew": 1.2},
}


@dataclass(frozen=True)
class Line:
    """A line holds the values of one method or metric in one panel.

    Attributes:
        label: The name that gives the line its colour, dashes and marker.
        ends: (2, points), the low and high ends of its band, which are NaN where it has none.
        runs: The number of runs behind the line, or behind each of its points.
        kind: Sets it apart from other lines of its label, as `seed` or `predicted` does.
    """

    label: str
    x: np.ndarray
    y: np.ndarray
    ends: np.ndarray | None = None
    runs: int | np.ndarray = 1
    kind: str = ""


@dataclass(frozen=True)
class Panel:
    """A panel is one pair of axes with its lines.

    Attributes:
        kind: `curve` has bands. `values` has a bar and a tick at each x, on a logarithmic axis if
            they are far apart. `points` has bars, and joins nothing.
        y_scale: `from zero` is linear too, and `percent` is that for shares.
    """

    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    kind: Literal["curve", "values", "points"] = "curve"
    y_scale: Literal["linear", "from zero", "percent", "log"] = "linear"


def _short(value: float, _: object = None) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 10_000 else f"{value:g}"


def _draw_line(axes: Axes, line: Line, look: Look, panel: Panel, place: int) -> None:
    options, y = look.line(panel.kind != "points") | _KINDS.get(line.kind, {}), line.y
    has_band = panel.kind == "curve" and len(line.x) > 1
    if has_band and not line.kind:  # Markers are staggered, so that those of two lines both show.
        step = math.ceil(len(line.x) / _MARKERS_ON_A_LINE)
        options["markevery"] = (len(line.x) - 1 - place * step // len(panel.lines)) % step, step
    if line.kind == "not reached":  # It has no value, so it stands above the panel.
        y = np.full(len(line.x), 1.04 + 0.1 * place / len(panel.lines))
        options |= {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.update_datalim([(x, 0) for x in line.x], updatey=False)
    axes.plot(line.x, y, **options)
    if line.ends is not None and has_band:
        axes.fill_between(line.x, *line.ends, color=look.colour, alpha=0.15, lw=0)
    elif line.ends is not None:
        axes.vlines(line.x, *line.ends, color=look.colour, lw=0.7, alpha=0.7)


def _tick_each_value(axes: Axes, lines: list[Line]) -> None:
    every = np.concatenate([line.x for line in lines])
    positive = every[every > 0]
    if every.min() >= 0 and len(positive) and positive.max() / positive.min() >= _LOGARITHMIC_RATIO:
        if every.min() > 0:
            axes.set_xscale("log")
        else:  # Zero stands one step to the left of the smallest other value.
            axes.set_xscale("symlog", linthresh=positive.min(), linscale=0.7)
    ticks = np.unique(
        np.hstack([every.max(), *(own.x for own in lines if own.kind != "predicted")])
    )
    axes.set_xticks(ticks[:: math.ceil(len(ticks) / _MOST_VALUE_TICKS)])
    axes.xaxis.set_minor_locator(NullLocator())


def _scale_y(axes: Axes, panel: Panel) -> None:
    """Fits the axis to the values. Two seeds' band can be many times as high, and is cut off."""
    y = np.hstack([[], *(line.y for line in panel.lines if line.kind != "linear ideal")])
    if not len(y := y[np.isfinite(y)]):
        return
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=TICK_STEPS))
    if panel.y_scale == "log" and y.min() > 0:
        axes.set(yscale="log", ylim=(y.min() / 1.6, y.max() * 2))
        locator = LogLocator(subs=[1] if y.max() / y.min() > 100 else [1, 2, 5], numticks=6)
        axes.yaxis.set(major_locator=locator, minor_locator=NullLocator())
    elif panel.y_scale != "linear":
        axes.set_ylim(0, float(np.clip(high, 1.08 * y.max(), 1.5 * y.max())) or 1)
    elif panel.kind == "curve" and (room := np.ptp(y) / 2):
        axes.set_ylim(max(low, y.min() - room), min(high, y.max() + room))
    if panel.y_scale == "percent":
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    elif panel.y_scale == "log" or np.abs(y).max() >= 10_000:
        axes.yaxis.set_major_formatter(_short if panel.y_scale == "log" else EngFormatter(sep=""))


def draw_panel(axes: Axes, panel: Panel, look_of: Callable[[str], Look], x_ticks: int) -> None:
    """Draws a panel's lines and sets its scales. Its title and labels are left to the caller."""
    for place, line in enumerate(panel.lines):
        _draw_line(axes, line, look_of(line.label), panel, place)
    axes.xaxis.set_major_locator(MaxNLocator(x_ticks, steps=TICK_STEPS))
    if panel.kind == "values":
        _tick_each_value(axes, panel.lines)
    axes.xaxis.set_major_formatter(_short)
    _scale_y(axes, panel)


def keys_to_kinds(panels: Sequence[Panel]) -> list[Line2D]:
    """Returns the entries of a legend that explains the kinds of line in these panels."""
    used = {line.kind for panel in panels for line in panel.lines} - {"measured", "measured alone"}
    grey: dict[str, Any] = {"color": "0.3", "marker": "o"}
    return [Line2D([], [], label=kind, **grey | _KINDS[kind]) for kind in _KINDS if kind in used]


class ScreenFigure(Figure):
    """A figure that shows as a cell's result. pyplot does not know it, so it shows only once."""

    def png(self) -> bytes:
        return to_png(self, 90)

    _repr_png_ = png


@matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "lines.markersize": 5})
def screen_figure(
    panels: Sequence[Panel],
    title: str = "",
    most_columns: int = 4,
    panel_inches: tuple[float, float] = (2.7, 2.1),
    looks: Mapping[str, Look] | None = None,
) -> ScreenFigure:
    """Returns a grid of panels for a page or a notebook.

    With `looks`, by label, one legend below names them all. Otherwise each panel names its own.
    """
    columns = min(len(panels), most_columns)
    rows, names = math.ceil(len(panels) / columns), [*(looks or ())]
    width = columns * panel_inches[0]
    in_a_row = max(1, int(12 * width) // (8 + max(map(len, names), default=0)))
    below = _LEGEND_ROW_INCHES * math.ceil(len(names) / in_a_row)
    above = _LEGEND_ROW_INCHES * len(title.splitlines())
    figure = ScreenFigure((width, height := rows * panel_inches[1] + above + below))
    figure.suptitle(title, y=1 - 0.05 / height)
    for number, panel in enumerate(panels):
        # Places are fixed, since a layout engine would draw the figure twice, as each run ends.
        row, column = divmod(number, columns)
        left = column * panel_inches[0] + (margin := 0.75 if panel.y_label else 0.55)
        bottom = below + (rows - row - 1) * panel_inches[1] + 0.45
        inches = left, bottom, panel_inches[0] - margin - 0.15, panel_inches[1] - 0.75
        axes = figure.add_axes(tuple(np.divide(inches, [width, height] * 2)))
        draw_panel(axes, panel, looks.__getitem__ if looks else Style([], []).look, 4)
        alike = (line.x for own in panels if own.x_label == panel.x_label for line in own.lines)
        last = np.nanmax(np.hstack([0, *alike])) or 1
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xlim=(-0.02 * last, 1.03 * last))
        axes.set_title(panel.title, fontsize=9, y=1)
        axes.tick_params(labelsize=8, length=2)
        axes.grid(alpha=0.25)
        pairs = zip(axes.lines, panel.lines, strict=True)
        if not looks and (named := {own.label: drawn for drawn, own in pairs if own.label}):
            axes.legend(named.values(), named, fontsize=7, framealpha=0.6)
    if looks:
        keys = [Line2D([], [], **look.line()) for look in looks.values()]
        figure.legend(keys, names, loc="lower center", ncols=in_a_row, frameon=False)
    return figure
