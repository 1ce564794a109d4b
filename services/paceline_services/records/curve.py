"""The learning curve as a picture."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from paceline_services.records.evaluations import EvalRow
from paceline_services.records.figures import to_png


def mean_returns(rows: Sequence[EvalRow]) -> dict[int, float]:
    by_frame = groupby(rows, lambda row: row.frame)
    return {frame: fmean(row.episode_return for row in at_frame) for frame, at_frame in by_frame}


def draw_curve(rows: Sequence[EvalRow], title: str, unit: str) -> bytes:
    from matplotlib.figure import Figure  # Slow to import, and needed once.

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    means = mean_returns(rows)
    frames, returns = [row.frame for row in rows], [row.episode_return for row in rows]
    axes.scatter(frames, returns, s=9, alpha=0.35, label="episodes")
    axes.plot(list(means), list(means.values()), label="mean")
    axes.set(xlabel=unit, ylabel="evaluation return")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25)
    axes.legend()
    return to_png(figure)
