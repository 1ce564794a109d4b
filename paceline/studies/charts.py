"""Draws panels in which measurements, linear ideals and predictions cannot be mistaken."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from paceline.reports.figures.sheet import PrintFigure, Sheet, wrapped
from paceline.reports.style import Style
from paceline.reports.tables import Cell, Table

Kind = Literal["measured", "linear ideal", "predicted", "predicted, left out"]
_MOST_COLUMNS = 4
_MOST_TICKS = 8
_LOGARITHMIC_RATIO = 8
_TALLEST_PANEL_INCHES = 2.3
_LOOKS: dict[str, dict[str, Any]] = {
    "linear ideal": {"linestyle": ":", "linewidth": 0.8},
    "predicted": {"linestyle": "--", "linewidth": 0.9},
    "predicted, left out": {"linestyle": "none", "marker": "+", "markersize": 8, "mew": 0.8},
    "oversubscribed": {"linestyle": "none", "marker": "o", "mfc": "white", "mew": 0.8},
    "not settled": {"linestyle": "none", "marker": "x", "markersize": 7, "mew": 0.6},
    "not reached": {"linestyle": "none", "marker": "2", "markersize": 8, "mew": 1.2},
}


@dataclass(frozen=True)
class Dot:
    """A dot is one value in a panel.

    Attributes:
        series: The label that gives it its colour and its line.
        y: Its value. It is None for a target score that was not reached.
    """

    series: str
    kind: Kind
    x: float
    y: float | None
    interval: tuple[float, float] | None = None
    oversubscribed: bool | None = None
    unsettled: bool | None = None


@dataclass(frozen=True)
class Chart:
    """A chart is one pair of axes. Its measured dots are joined, unless it has predictions."""

    y_label: str
    dots: list[Dot]
    is_logarithmic: bool = False
    is_share: bool = False


def _draw_measured(axes: Axes, dots: list[Dot], style: Style, is_joined: bool, row: int) -> None:
    """Draws one series. Its dots without a value stand above the panel, in that `row`."""
    look = style.look(dots[0].series)
    if is_joined:
        heights = [math.nan if dot.y is None else dot.y for dot in dots]
        axes.plot([dot.x for dot in dots], heights, color=look.colour, linewidth=1)
    for dot in dots:
        if dot.y is None:
            above: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(dot.x, 1.04 + 0.05 * row, color=look.colour, **_LOOKS["not reached"] | above)
            continue
        if dot.interval:
            axes.vlines(dot.x, *dot.interval, color=look.colour, lw=0.7, alpha=0.7)
        fill = "white" if dot.oversubscribed else look.colour
        axes.plot(dot.x, dot.y, look.marker, color=look.colour, mfc=fill, mew=0.8, zorder=3)
        if dot.unsettled:
            axes.plot(dot.x, dot.y, color=look.colour, zorder=4, **_LOOKS["not settled"])


def _set_scales(axes: Axes, chart: Chart) -> None:
    places = sorted({dot.x for dot in chart.dots})
    ticks = sorted({dot.x for dot in chart.dots if dot.kind == "measured"} | {places[-1]})
    heights = [dot.y for dot in chart.dots if dot.y is not None and dot.kind != "linear ideal"]
    is_wide = places[0] > 0 and places[-1] / places[0] >= _LOGARITHMIC_RATIO
    axes.update_datalim([(place, 0) for place in places], updatey=False)
    if is_wide:
        axes.set_xscale("log")
    axes.autoscale_view()
    axes.set_xticks(ticks[:: math.ceil(len(ticks) / _MOST_TICKS)])
    if chart.is_logarithmic and is_wide and min(heights, default=0) > 0:
        axes.set_yscale("log")
        is_tall = max(heights) / min(heights) > 100
        axes.yaxis.set_major_locator(LogLocator(subs=[1] if is_tall else [1, 2, 5]))
        axes.set_ylim(min(heights) / 1.6, max(heights) * 2)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        # Two repeats' interval can be many times as high as the values, which it must not flatten.
        top = min(axes.get_ylim()[1], 1.5 * max(heights)) if any(heights) else 1
        axes.set_ylim(0, max(top, 1.08 * max(heights, default=0)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(lambda n, _: EngFormatter(sep="")(n) if n >= 1000 else f"{n:g}")
    if chart.is_share:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _draw(axes: Axes, chart: Chart, style: Style) -> None:
    is_joined = all(dot.kind != "predicted" for dot in chart.dots)
    unreached = style.in_order(dot.series for dot in chart.dots if dot.y is None)
    for series, kind in dict.fromkeys((dot.series, dot.kind) for dot in chart.dots):
        own = [dot for dot in chart.dots if (dot.series, dot.kind) == (series, kind)]
        own.sort(key=lambda dot: dot.x)
        if kind == "measured":
            _draw_measured(
                axes, own, style, is_joined, unreached.index(series) if series in unreached else 0
            )
        else:
            x, y = zip(*((dot.x, dot.y) for dot in own), strict=True)
            axes.plot(x, y, color=style.look(series).colour, **_LOOKS[kind])
    _set_scales(axes, chart)


def _explain_marks(figure: Figure, dots: list[Dot], columns: int) -> None:
    used: set[str] = {dot.kind for dot in dots}
    used |= {"oversubscribed" for dot in dots if dot.oversubscribed}
    used |= {"not settled" for dot in dots if dot.unsettled}
    used |= {"not reached" for dot in dots if dot.y is None}
    if keys := [Line2D([], [], color="0.3", label=n, **v) for n, v in _LOOKS.items() if n in used]:
        figure.legend(handles=keys, loc="outside upper center", ncols=columns, fontsize="small")


def chart_figure(
    style: Style, name: str, x_label: str, charts: Sequence[Chart], caption: str
) -> PrintFigure:
    dots = [dot for chart in charts for dot in chart.dots]
    width: Literal["column", "page"] = "column" if len(charts) == 1 else "page"
    sheet = Sheet(style, name, width, style.in_order(dot.series for dot in dots))
    rows = math.ceil(len(charts) / _MOST_COLUMNS)
    columns = math.ceil(len(charts) / rows)
    height = min(0.9 * sheet.inches / columns, _TALLEST_PANEL_INCHES)
    figure = sheet.figure(rows * height + 3 * sheet.em_inches)
    columns_of_data = ["y is", "series", "kind", "x is", "x", "y", "low", "high"]
    data = Table([*columns_of_data, "oversubscribed", "unsettled"])
    for place, chart in enumerate(charts):
        axes = figure.add_subplot(rows, columns, place + 1)
        _draw(axes, chart, style)
        axes.set_ylabel(wrapped(chart.y_label, height - 2 * sheet.em_inches))
        if place + columns >= len(charts):
            axes.set_xlabel(wrapped(x_label, sheet.inches / columns))
        for dot in chart.dots:
            kind = "not reached" if dot.y is None else dot.kind
            row: list[Cell] = [chart.y_label, dot.series, kind, x_label, dot.x, dot.y]
            data.rows.append(
                [*row, *(dot.interval or (None, None)), dot.oversubscribed, dot.unsettled]
            )
    _explain_marks(figure, dots, columns=2 if width == "column" else len(_LOOKS))
    return sheet.finish(figure, caption, data, has_lines=False)
