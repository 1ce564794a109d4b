"""Draws the figure of `Run.plot`, and a run's `curve.png`."""

from collections.abc import Mapping, Sequence

import numpy as np

from paceline.reports.curves import Line, Panel, ScreenFigure, screen_figure
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean
from paceline_services.records.directory import Status

_SCORE_TITLES = {
    "episode_return": "evaluation return",
    "success": "evaluation success",
    "held_out_loss": "held-out loss",
}


def _score_lines(frames: np.ndarray, scores: np.ndarray) -> list[Line]:
    """Returns a line through each mark's mean, and a dot for each episode."""
    scores, marks = np.nan_to_num(scores), np.unique(frames)  # A success not reported is a failure.
    means = np.array([scores[frames == mark].mean() for mark in marks])
    return [Line("", marks, means), Line("", frames, scores, kind="episode")]


def plot_run(
    status: Status,
    evaluations: Mapping[str, np.ndarray],
    metrics: Mapping[str, np.ndarray],
    chosen: Sequence[str] = (),
) -> ScreenFigure:
    """Returns a panel for each chosen metric, or by default for each score and each loss."""
    for name in chosen:
        if not isinstance(name, str) or name not in metrics:
            hint = did_you_mean(str(name), {known: known for known in metrics})
            raise InputError(f"This run has no metric {name!r}.{hint} It has {', '.join(metrics)}.")
    lines = {
        title: _score_lines(evaluations["frame"], evaluations[name])
        for name, title in _SCORE_TITLES.items()
        if not chosen and np.isfinite(evaluations.get(name, ())).any()
    }
    for name in chosen or [name for name in metrics if name.startswith("loss/")]:
        is_known = ~np.isnan(metrics[name])
        lines[name] = [Line("", metrics["frame"][is_known], metrics[name][is_known])]
    unit, lines = status.get("curve_unit", "frames"), lines or {"nothing recorded yet": []}
    panels = [Panel(title, unit, "", own) for title, own in lines.items()]
    inches = (3.6, 2.6) if len(panels) > 1 else (6.4, 3.8)
    return screen_figure(panels, status.get("task", ""), 3, inches)
