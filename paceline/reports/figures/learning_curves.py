"""The learning curves: a panel for each task, and the aggregate against frames and against time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.reports import statistics
from paceline.reports.caveats import caveats, left_out
from paceline.reports.comparison import Comparison
from paceline.reports.curves import Line, Panel
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, shared_marks
from paceline.reports.intervals import Spread, band, estimate
from paceline.reports.phrases import SPREADS, seeds_of, tasks_and_seeds

_MOST_AGGREGATE_MARKS = 21  # Each costs a jackknife over all runs.
_MOST_MINUTES = 180  # Longer runs are drawn in hours.


def _mean_curve(group: Group, spread: Spread) -> Line:
    marks = shared_marks([group])
    scores = group.scores_at(marks)
    ends = band(scores, spread, group.bounds)
    return Line(group.label, marks, scores.mean(-1), ends, len(group.scored))


def curves(findings: Findings) -> Iterator[PrintFigure]:
    """Yields a grid of learning curves for the runs in frames, and one for those in updates."""
    style, spread = findings.style, findings.style.file.spread
    for number, unit in enumerate(sorted({g.scored[0].unit for g in findings.scored}), 1):
        groups = [group for group in findings.scored if group.scored[0].unit == unit]
        panels = []
        for task in style.tasks_in_order(group.task for group in groups):
            own = {group.label: group for group in groups if group.task == task}
            lines = [_mean_curve(own[label], spread) for label in style.in_order(own)]
            measure = next(iter(own.values())).scored[0].measure.capitalize()
            panels.append(Panel(style.task_name(task), unit.capitalize(), measure, lines))
        caption = (
            f"Evaluation scores during training. Each line is the mean of {seeds_of(groups)}, and "
            f"its band is {SPREADS[spread]}.{caveats(findings, groups)}"
        )
        yield from line_figures(style, numbered("curves", number), panels, caption)


def _iqm_curve(comparison: Comparison, label: str) -> Line:
    marks = shared_marks(comparison.groups[label])
    step = -(-(len(marks) - 1) // (_MOST_AGGREGATE_MARKS - 1)) or 1
    marks = np.union1d(marks[::step], marks[-1:])
    scores = comparison.scores_at(label, marks)
    at_marks = ([of_task[place] for of_task in scores] for place in range(len(marks)))
    ends = np.column_stack(
        [estimate(statistics.iqm, own, bounds=comparison.bounds).ends for own in at_marks]
    )
    return Line(label, marks, statistics.iqm(scores), ends, comparison.runs[label])


def aggregate_curves(findings: Findings) -> Iterator[PrintFigure]:
    """Yields each protocol's IQM against frames or updates, and against wall time."""
    style = findings.style
    for number, comparison in enumerate(findings.comparisons.values(), 1):
        lines = [_iqm_curve(comparison, label) for label in style.in_order(comparison.groups)]
        groups, y_label = comparison.all_groups, f"IQM of {comparison.scale}"
        unit = groups[0].scored[0].unit
        caption = (
            f"The interquartile mean over {tasks_and_seeds(groups)}, and its 95% interval, "
            f"against {{}}.{left_out(findings, [comparison])}{caveats(findings, groups)}"
        )
        panel = Panel("", unit.capitalize(), y_label, lines)
        name = numbered("aggregate-frames", number)
        yield from line_figures(style, name, [panel], caption.replace("{}", unit, 1))
        seconds = [
            statistics.mean([group.seconds_at(line.x) for group in comparison.groups[line.label]])
            for line in lines
        ]
        is_long = max(own.max() for own in seconds) > 60 * _MOST_MINUTES
        divisor, word = (3600, "hours") if is_long else (60, "minutes")
        timed = [replace(line, x=own / divisor) for line, own in zip(lines, seconds, strict=True)]
        caption = caption.replace("{}", "the mean wall time at which runs reached each mark", 1)
        if len({run.machine for group in groups for run in group.scored}) > 1:
            caption += " The runs had different hardware, so their times are not comparable."
        panel = Panel("", f"Wall time ({word})", y_label, timed)
        yield from line_figures(style, numbered("aggregate-time", number), [panel], caption)
