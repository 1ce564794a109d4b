"""The page's picture of one task's curves, with every seed and the published runs."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from paceline.reports.groups import Group, differing_values, shared_marks
from paceline.reports.intervals import band
from paceline.reports.reference import BAND_PERCENTILES, references_of
from paceline.reports.style import Style
from paceline_services.records.figures import to_png

_DOTS_PER_INCH = 110
_LEGEND_ROW_INCHES = 0.22
_NOTE_CHARACTERS = 200
_PUBLISHED_MARKERS = "os^vD*"


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _draw_published(axes: Axes, groups: list[Group]) -> list[Line2D]:
    """Draws each published method's band, as far as our curves go, and returns their lines."""
    references = {found.name: found for group in groups for found in references_of(group)}
    last_frames = max(run.curve[-1, 0] for g in groups for run in g.results if len(run.curve))
    lines: list[Line2D] = []
    for name, reference in references.items():
        if not (marks := [frames for frames in reference.scores if frames <= last_frames]):
            continue
        scores = [np.percentile(reference.scores[frames], BAND_PERCENTILES) for frames in marks]
        low, median, high = np.transpose(scores)
        style: dict[str, Any] = {"color": "0.35", "zorder": 1}
        if len(marks) == 1:  # Just past the mark, so that several hide neither it nor each other.
            marks = [marks[0] + (len(lines) + 1) * int(last_frames) // 50]
            axes.vlines(marks, low, high, lw=7, alpha=0.25, **style)
        else:
            axes.fill_between(marks, low, high, lw=0, alpha=0.15, **style)
        label = f"{name}, {len(next(iter(reference.scores.values())))} runs"
        marker = _PUBLISHED_MARKERS[len(lines)]
        lines += axes.plot(marks, median, ":", marker=marker, ms=5, label=label, **style)
    return lines


def _naming_differences(title: str, groups: list[Group]) -> str:
    """Adds to a figure's title the settings in which its methods differ, beside their names."""
    keys = differing_values(groups, groups)
    note = textwrap.shorten(f"The methods also differ in {', '.join(keys)}", _NOTE_CHARACTERS)
    return f"{title}\n{textwrap.fill(note, _NOTE_CHARACTERS // 2)}" if keys else title


def _joined(curves: list[np.ndarray]) -> np.ndarray:
    """Returns curves as one with gaps, since matplotlib's time goes by the number of lines."""
    return np.concatenate([np.vstack([curve, [np.nan] * 3]) for curve in curves])


def _draw_group(axes: Axes, group: Group, colour: str, against_time: bool) -> None:
    column, divisor = (1, 60) if against_time else (0, 1)
    for is_scored, dashes in ((True, ".-"), (False, ".--")):
        if curves := [run.curve for run in group.results if run.is_scored == is_scored]:
            x, y = _joined(curves)[:, [column, 2]].T
            axes.plot(x / divisor, y, dashes, color=colour, lw=0.8, alpha=0.55, ms=3)
    if not group.scored:
        return
    marks = shared_marks([group])
    places = (group.seconds_at(marks).mean(-1) if against_time else marks) / divisor
    scores = group.scores_at(marks)
    axes.plot(places, scores.mean(-1), color=colour, lw=2.2)
    # Two seeds' band can be many times as high as the curves, which it must not flatten.
    limits, ends = axes.dataLim.frozen(), band(scores, bounds=group.bounds)
    axes.fill_between(places, *ends, color=colour, alpha=0.15, lw=0)
    axes.dataLim.set(limits)


def plot_curves(groups: list[Group], style: Style) -> bytes:
    """Returns a PNG of the learning curves of groups that share one task and one unit."""
    figure = Figure(layout="constrained")
    by_mark, by_time = figure.subplots(1, 2, sharey=True)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        for group in groups:
            _draw_group(axes, group, style.look(group.label).colour, axes is by_time)
    first = next(result for group in groups for result in group.results if len(result.curve))
    by_mark.set(xlabel=first.unit, ylabel=f"evaluation {first.measure}")
    by_mark.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set(xlabel="wall time, minutes")
    published = _draw_published(by_mark, groups)
    figure.suptitle(_plain(_naming_differences(style.given_task_name(first.task), groups)))
    labels = style.in_order(group.label for group in groups)
    lines = [Line2D([], [], color=style.look(label).colour) for label in labels] + published
    names = [_plain(style.name(label)) for label in labels] + [
        str(p.get_label()) for p in published
    ]
    columns = max(1, min(len(names), 100 // (8 + max(map(len, names)))))
    figure.set_size_inches(10, 3.8 + _LEGEND_ROW_INCHES * math.ceil(len(names) / columns))
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    return to_png(figure, _DOTS_PER_INCH)
