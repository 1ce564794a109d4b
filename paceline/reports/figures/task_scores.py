"""Draws each method's last score on each task, side by side, as ablations are usually shown."""

from collections.abc import Iterator

import numpy as np

from paceline.reports.caveats import caveats, left_out
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.intervals import band
from paceline.reports.phrases import (
    SPREADS,
    budget_of,
    capitalised,
    seeds_of,
)

_MOST_BARS = 60  # More are easier to read in the table of results.


def task_scores(findings: Findings) -> Iterator[PrintFigure]:
    style, spread = findings.style, findings.style.file.spread
    for number, comparison in enumerate(findings.comparisons.values(), 1):
        if len(groups := comparison.all_groups) > _MOST_BARS:
            continue
        bars, tasks = [], style.tasks_in_order(comparison.tasks)
        for task in tasks:
            for label in style.in_order(comparison.groups):
                scores = comparison.scores[label][comparison.tasks.index(task)]
                ends = band(scores, spread, comparison.bounds)
                interval = None if np.isnan(ends).any() else ends
                name = style.task_name(task)
                panel, row = ("", name) if len(tasks) > 1 else (name, style.name(label))
                bars.append(Bar(panel, row, label, float(scores.mean()), interval))
        caption = (
            f"The score after {budget_of(groups)}. Each point "
            f"is the mean of {seeds_of(groups)}, and its bar is {SPREADS[spread]}."
            f"{left_out(findings, [comparison])}{caveats(findings, groups)}"
        )
        name, scale = numbered("task-scores", number), capitalised(comparison.scale)
        yield from bar_figures(style, name, bars, scale, caption)
