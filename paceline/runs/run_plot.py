"""Draws the figure of `Run.plot`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paceline_base.errors import InputError
from paceline_base.names import did_you_mean
from paceline_services.records.directory import Status
from paceline_services.records.figures import to_png

_PANELS_IN_A_ROW = 3
_PANEL_INCHES = (3.6, 2.6)
_SCORE_TITLES = {
    "episode_return": "evaluation return",
    "success": "evaluation success",
    "held_out_loss": "held-out loss",
}


class NotebookFigure(Figure):
    """A figure that shows as a cell's result. pyplot does not know it, so it shows only once."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def _draw_scores(axes: Axes, frames: np.ndarray, scores: np.ndarray) -> None:
    """Draws each episode as a dot, and a line through each mark's mean."""
    scores, marks = np.nan_to_num(scores), np.unique(frames)  # A success not reported is a failure.
    axes.scatter(frames, scores, s=9, alpha=0.3)
    axes.plot(marks, [scores[frames == mark].mean() for mark in marks], marker=".")


def plot_run(
    status: Status,
    evaluations: Mapping[str, np.ndarray],
    metrics: Mapping[str, np.ndarray],
    chosen: Sequence[str],
) -> Figure:
    for name in chosen:
        if not isinstance(name, str) or name not in metrics:
            hint = did_you_mean(str(name), {known: known for known in metrics})
            raise InputError(f"This run has no metric {name!r}.{hint} It has {', '.join(metrics)}.")
    scored = (name for name in _SCORE_TITLES if np.isfinite(evaluations.get(name, ())).any())
    scores = [] if chosen else list(scored)
    names = list(chosen) or [name for name in metrics if name.startswith("loss/")]
    count = max(len(scores) + len(names), 1)
    columns = min(count, _PANELS_IN_A_ROW)
    rows = math.ceil(count / columns)
    width, height = _PANEL_INCHES
    figure = NotebookFigure(figsize=(width * columns, height * rows), layout="constrained")
    figure.suptitle(status.get("task", ""), parse_math=False)
    for number, name in enumerate([*scores, *names] or ["nothing recorded yet"], 1):
        axes = figure.add_subplot(rows, columns, number, sharex=next(iter(figure.axes), None))
        if number <= len(scores):
            _draw_scores(axes, evaluations["frame"], evaluations[name])
        elif name in metrics:
            is_known = ~np.isnan(metrics[name])
            axes.plot(metrics["frame"][is_known], metrics[name][is_known], marker=".", markersize=3)
        axes.set_title(_SCORE_TITLES[name] if name in scores else name, parse_math=False)
        axes.set_xlabel(status.get("curve_unit", "frames"), parse_math=False)
        axes.locator_params(axis="x", nbins=5)
        axes.grid(alpha=0.25)
    return figure
