"""The page's picture of one task's curves, with every seed and the published runs."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.reports.curves import Line, Panel, screen_figure
from paceline.reports.groups import Group, differing_values, shared_marks
from paceline.reports.intervals import band
from paceline.reports.reference import BAND_PERCENTILES, references_of
from paceline.reports.style import Look, Style

_NOTE_CHARACTERS = 200
_PUBLISHED_MARKERS = "os^vD*"


def _published_lines(groups: list[Group]) -> Iterator[Line]:
    """Yields each published method's median and band, as far as our curves go."""
    references = {found.name: found for group in groups for found in references_of(group)}
    last_frames = max(run.curve[-1, 0] for g in groups for run in g.results if len(run.curve))
    for place, (name, reference) in enumerate(references.items(), 1):
        if marks := [frames for frames in reference.scores if frames <= last_frames]:
            scores = [reference.scores[frames] for frames in marks]
            low, median, high = np.transpose([np.percentile(s, BAND_PERCENTILES) for s in scores])
            # A lone point stands just past its mark, so that it hides neither ours nor another.
            x = np.array(marks) + (len(marks) == 1) * place * last_frames / 50
            yield Line(f"{name}, {len(scores[0])} runs", x, median, np.array([low, high]))


def _own_lines(group: Group, name: str, against_time: bool) -> Iterator[Line]:
    column, divisor = (1, 60) if against_time else (0, 1)
    for is_scored, kind in ((True, "seed"), (False, "unfinished seed")):
        if curves := [run.curve for run in group.results if run.is_scored == is_scored]:
            # Seeds are one line with gaps, since matplotlib's time goes by the number of lines.
            joined = np.concatenate([np.vstack([curve, [np.nan] * 3]) for curve in curves])
            yield Line(name, joined[:, column] / divisor, joined[:, 2], kind=kind)
    if group.scored:
        scores = group.scores_at(marks := shared_marks([group]))
        x = (group.seconds_at(marks).mean(-1) if against_time else marks) / divisor
        yield Line(name, x, scores.mean(-1), band(scores, bounds=group.bounds))


def plot_curves(groups: list[Group], style: Style) -> bytes:
    """Returns a PNG of the learning curves of groups that share one task and one unit."""
    first = next(result for group in groups for result in group.results if len(result.curve))
    by_mark, by_time = (
        [line for g in groups for line in _own_lines(g, style.name(g.label), against_time)]
        for against_time in (False, True)
    )
    published = list(_published_lines(groups))
    looks = {
        style.name(g.label): replace(style.look(g.label), dashes=(), width_points=2.2)
        for g in groups
    }
    for line, marker in zip(published, _PUBLISHED_MARKERS, strict=False):
        looks[line.label] = Look("0.35", (1, 1.6), marker)
    title, y_label = style.given_task_name(first.task), f"evaluation {first.measure}"
    if keys := differing_values(groups, groups):
        note = textwrap.shorten(f"The methods also differ in {', '.join(keys)}", _NOTE_CHARACTERS)
        title += f"\n{textwrap.fill(note, _NOTE_CHARACTERS // 2)}"
    panels = [
        Panel("", first.unit, y_label, by_mark + published),
        Panel("", "wall time, minutes", y_label, by_time),
    ]
    return screen_figure(panels, title, panel_inches=(5.5, 3.8), looks=looks).png()
