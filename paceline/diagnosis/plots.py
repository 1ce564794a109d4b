"""The plots of a run's training. Every run draws them as it ends, so they are kept cheap."""

from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from paceline.diagnosis.checks.values import REAL_RETURNS
from paceline.diagnosis.history import History, Series
from paceline_services.records.agent_view import agent_view_path
from paceline_services.records.figures import to_png

_COLUMNS = 4
_PANEL_INCHES = (2.7, 2.1)
_MOST_POINTS = 300
_MOST_MARKED_POINTS = 12
_MOST_LOSS_PANELS = 20  # Any further losses share the last.
_LOG_ABOVE_RATIO = 100
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # Okabe and Ito's.
_LINE_STYLES = ("-", "--", ":", "-.")


class _Panel(NamedTuple):
    title: str
    lines: dict[str, str]  # The label of each metric.
    kind: Literal["any", "share", "count"] = "any"


def _panels(run: History) -> list[_Panel]:
    """Returns the panels for which the run has a metric, each with the lines that it has."""
    losses = run.names("loss/")
    alone, rest = losses[: _MOST_LOSS_PANELS - 1], losses[_MOST_LOSS_PANELS - 1 :]
    norms = {f"gradient_norm/{name}": name for name in run.names("gradient_norm/")}
    returns = {name: f"return, {where}" for name, where in REAL_RETURNS.items()}
    panels = [
        *(_Panel(f"Loss: {n}", {f"loss/{n}": "loss", f"chance/{n}": "chance"}) for n in alone),
        _Panel("Other losses", {f"loss/{name}": name for name in rest}),
        _Panel("Value and discounted return", {"q_value": "value"} | returns),
        _Panel("Gradient norm", norms or {"gradient_norm": "agent"}),
        *(
            _Panel(title, {name: "stored states", f"eval_{name}": "evaluation"}, "share")
            for title, name in (
                ("Share of saturated actions", "saturated_action_share"),
                ("Share of the commonest action", "commonest_action_share"),
            )
        ),
        _Panel(
            "Share of dormant units",
            {"dormant_share": "all layers", "worst_layer_dormant_share": "worst layer"},
            "share",
        ),
        _Panel("Feature rank", {"feature_rank": "rank", "feature_rank_limit": "possible"}, "count"),
        _Panel("Policy lag, in updates", {"policy_lag_updates": "lag"}, "count"),
    ]
    drawn = (
        panel._replace(lines={n: label for n, label in panel.lines.items() if n in run.series})
        for panel in panels
    )
    return [panel for panel in drawn if panel.lines]


def _thinned(series: Series) -> Series:
    """Averages neighbouring rows of a long run, so that a line has a bounded number of points."""
    starts = np.arange(0, len(series.values), -(-len(series.values) // _MOST_POINTS))
    counts = np.diff(starts, append=len(series.values))
    return Series(*(np.add.reduceat(column, starts) / counts for column in series))


def _draw(axes: Axes, panel: _Panel, run: History) -> None:
    lines = [_thinned(run.series[name]) for name in panel.lines]
    for number, line in enumerate(lines):
        axes.plot(
            *line,
            color=_COLOURS[number % len(_COLOURS)],
            linestyle=_LINE_STYLES[number % len(_LINE_STYLES)],
            linewidth=1.2,
            marker="o" if len(line.values) <= _MOST_MARKED_POINTS else "",
            markersize=2.5,
        )
    values = np.concatenate([line.values for line in lines])
    if panel.kind == "count":
        top = max(values.max(), 1)
        axes.set_ylim(-0.04 * top, 1.08 * top)
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    elif panel.kind == "share":
        axes.set_ylim(-0.04, 1.04)
        axes.set_yticks([0, 0.5, 1])
    elif 0 < _LOG_ABOVE_RATIO * values.min() < values.max():
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.4g}"))
    axes.set_xlim(0, 1.03 * run.series["frame"].values[-1])
    axes.set_xlabel(run.result.unit, fontsize=8)
    axes.xaxis.set_label_coords(0.5, -0.14)
    axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=EngFormatter(sep=""))
    axes.tick_params(labelsize=8, length=2)
    # A given height spares matplotlib from measuring the axes to place the title.
    axes.set_title(panel.title, fontsize=9, y=1.0, parse_math=False)
    if len(lines) > 1 or panel.title.startswith(("Value", "Gradient", "Other")):
        legend = axes.legend(axes.lines, panel.lines.values(), fontsize=7, framealpha=0.6)
        for text in legend.get_texts():
            text.set_parse_math(False)


def _draw_panels(panels: list[_Panel], run: History) -> bytes:
    rows, (width, height) = -(-len(panels) // _COLUMNS), _PANEL_INCHES
    figure = Figure(figsize=(_COLUMNS * width, rows * height))
    for number, panel in enumerate(panels):
        row, column = divmod(number, _COLUMNS)
        # Fixed places, since a layout engine would draw the figure twice.
        place = (
            (column + 0.2) / _COLUMNS,
            (rows - row - 0.81) / rows,
            0.76 / _COLUMNS,
            0.68 / rows,
        )
        _draw(figure.add_axes(place), panel, run)
    return to_png(figure, 90)


def training_plots(run: History) -> dict[str, tuple[str, bytes]]:
    """Returns the caption and the PNG of each plot that the run has the records for, by name."""
    plots = {}
    if panels := _panels(run):
        caption = f"What the learner and the actors measured, against {run.result.unit}."
        plots["training-metrics"] = caption, _draw_panels(panels, run)
    if (view := agent_view_path(run.directory)).is_file():
        caption = (
            "What the agent sees: the newest frames of stored states, and their augmentations."
        )
        plots["training-inputs"] = caption, view.read_bytes()
    return plots
