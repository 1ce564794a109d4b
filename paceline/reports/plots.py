"""A report's pictures, as PNG. A method has one colour in all of them."""

import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from paceline.reports import statistics
from paceline.reports.comparison import Comparison
from paceline.reports.groups import Group, differing_values
from paceline.reports.intervals import student_interval
from paceline.reports.reference import BAND_PERCENTILES, references_of
from paceline.reports.runs import MEASURE_BOUNDS
from paceline_services.records.figures import to_png

_PALETTE = matplotlib.color_sequences["tab10"] + matplotlib.color_sequences["Dark2"]
_DOTS_PER_INCH = 130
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
    keys = dict.fromkeys(key for group in groups for key in differing_values([group], groups))
    note = textwrap.shorten(f"The methods also differ in {', '.join(keys)}", _NOTE_CHARACTERS)
    return f"{title}\n{textwrap.fill(note, _NOTE_CHARACTERS // 2)}" if keys else title


def _title_of(comparison: Comparison) -> str:
    return _naming_differences(comparison.name, [*chain(*comparison.groups.values())])


class Plotter:
    def __init__(self, labels: list[str]) -> None:
        self._colours = {
            label: _PALETTE[n % len(_PALETTE)] for n, label in enumerate(sorted({*labels}))
        }

    def _finish(
        self, figure: Figure, title: str, labels: list[str], others: Sequence[Line2D] = ()
    ) -> bytes:
        figure.suptitle(_plain(title))
        for axes in figure.axes:
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        if labels:
            lines = [Line2D([], [], color=self._colours[label]) for label in labels] + [*others]
            names = [_plain(label) for label in labels] + [str(line.get_label()) for line in others]
            columns = max(1, min(len(names), 100 // (8 + max(map(len, names)))))
            figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
        return to_png(figure, _DOTS_PER_INCH)

    def curves(self, groups: list[Group]) -> bytes:
        """Plots the learning curves of groups that share one task and one unit."""
        figure = Figure(figsize=(10, 3.8 + 0.1 * len(groups)), layout="constrained")
        by_mark, by_time = figure.subplots(1, 2, sharey=True)
        for group in groups:
            self._draw_group(by_mark, group, column=0, divisor=1)
            self._draw_group(by_time, group, column=1, divisor=60)
        first = next(result for group in groups for result in group.results if len(result.curve))
        by_mark.set(xlabel=first.unit, ylabel=f"evaluation {first.measure}")
        by_mark.xaxis.set_major_formatter(EngFormatter(sep=""))
        by_time.set(xlabel="wall time, minutes")
        bands = _draw_published(by_mark, groups)
        title = _naming_differences(first.task, groups)
        return self._finish(figure, title, [group.label for group in groups], bands)

    def _draw_group(self, axes: Axes, group: Group, column: int, divisor: float) -> None:
        colour = self._colours[group.label]
        for result in group.results:
            places, style = result.curve[:, column] / divisor, ".-" if result.is_scored else ".--"
            axes.plot(places, result.curve[:, 2], style, color=colour, lw=0.8, alpha=0.55, ms=3)
        if not group.scored:
            return
        marks = group.scored[0].curve[:, 0]
        places, scores = (
            np.array([np.interp(marks, run.curve[:, 0], run.curve[:, n]) for run in group.scored])
            for n in (column, 2)
        )
        axes.plot(places.mean(0) / divisor, scores.mean(0), color=colour, lw=2.2)
        if len(scores) > 1:
            intervals = (student_interval(statistics.mean, [at_mark]) for at_mark in scores.T)
            band = np.array([[np.nan] * 2 if ends is None else ends for ends in intervals])
            band = band.clip(*MEASURE_BOUNDS[group.scored[0].measure])
            # Two seeds' band can be many times as high as the curves, which it must not flatten.
            limits = axes.dataLim.frozen()
            axes.fill_between(places.mean(0) / divisor, *band.T, color=colour, alpha=0.15, lw=0)
            axes.dataLim.set(limits)

    def aggregates(self, comparison: Comparison) -> bytes:
        labels = list(comparison.aggregates)
        figure = Figure(figsize=(10, 1.5 + 0.35 * len(labels)), layout="constrained")
        panels = figure.subplots(1, len(statistics.AGGREGATES), sharey=True)
        for axes, name in zip(panels, statistics.AGGREGATES, strict=True):
            for row, label in enumerate(labels):
                found = comparison.aggregates[label][name]
                if found.interval is not None:
                    axes.hlines(row, *found.interval, color=self._colours[label], lw=10, alpha=0.5)
                axes.plot(found.value, row, "|", color="black", ms=14, mew=2)
            axes.set(title=name, ylim=(len(labels) - 0.5, -0.5))
        panels[0].set_yticks(range(len(labels)), [_plain(label) for label in labels])
        figure.supxlabel(comparison.scale, fontsize="medium")
        return self._finish(figure, _title_of(comparison), [])

    def profiles(self, comparison: Comparison) -> bytes:
        figure = Figure(figsize=(10, 3.6 + 0.1 * len(comparison.profiles)), layout="constrained")
        axes, thresholds = figure.subplots(), comparison.thresholds
        for label, found in comparison.profiles.items():
            axes.plot(thresholds, found.value, color=self._colours[label], lw=2)
            if found.interval is not None:
                axes.fill_between(
                    thresholds, *found.interval, color=self._colours[label], alpha=0.15, lw=0
                )
        axes.set(xlabel=comparison.scale, ylabel="share of runs above it")
        return self._finish(figure, _title_of(comparison), list(comparison.profiles))
