"""Finds each method's gain over a baseline, and the frames that it needs to match the baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from paceline.reports import statistics
from paceline.reports.comparison import Comparison
from paceline.reports.groups import Group, Protocol, protocol_of, shared_marks
from paceline.reports.intervals import Bounds, Statistic, difference_interval
from paceline.reports.published import widest
from paceline.reports.significance import is_better
from paceline.reports.style import Style

_ROUNDING = 1e-9
ScoresAt = Callable[[np.ndarray], list[np.ndarray]]  # From marks to each task's (marks, seeds).


@dataclass(frozen=True)
class Gain:
    """A gain compares one method with the baseline, on a task or over all of a protocol's tasks.

    Attributes:
        task: The task, or None for the IQM of the normalised scores.
        interval: The 95% interval of `score - baseline_score`, if the seeds support one.
        is_significant: Whether either side is shown to be better than the other.
        mark_to_match: The first mark from which the method's curve stays at or above the
            baseline's last score. It is None if the method ends below that.
        baseline_mark: The first mark from which the baseline's own curve does.
    """

    protocol: Protocol
    task: str | None
    label: str
    score: float
    baseline_score: float
    interval: np.ndarray | None
    is_significant: bool
    mark_to_match: int | None
    baseline_mark: int | None

    @property
    def difference(self) -> float:
        return self.score - self.baseline_score


def _mark_to_match(marks: np.ndarray, curve: np.ndarray, level: float) -> int | None:
    """Returns the mark from which a curve stays at the level. To touch it may be luck."""
    below = np.flatnonzero(curve < level - _ROUNDING * abs(level))
    start = below[-1] + 1 if len(below) else 0
    return int(marks[start]) if start < len(marks) else None


def _gain(
    names: tuple[Protocol, str | None, str],
    statistic: Statistic,
    bounds: Bounds,
    *sides: tuple[list[Group], ScoresAt],
) -> Gain:
    marks = [shared_marks(groups) for groups, _ in sides]
    scores = [scores_at(own) for own, (_, scores_at) in zip(marks, sides, strict=True)]
    ours, theirs = curves = [statistic(own) for own in scores]
    our_last, their_last = ([task[-1] for task in own] for own in scores)
    interval = difference_interval(statistic, our_last, their_last, bounds)
    is_shown = is_better(statistic, our_last, their_last) or is_better(
        statistic, their_last, our_last
    )
    matches = [_mark_to_match(*pair, theirs[-1]) for pair in zip(marks, curves, strict=True)]
    return Gain(
        *names, float(ours[-1]), float(theirs[-1]), interval, bool(is_shown), matches[0], matches[1]
    )


def _side(group: Group) -> tuple[list[Group], ScoresAt]:
    return [group], lambda marks: [group.scores_at(marks)]


def gains_over_baseline(
    baseline: str, groups: list[Group], comparison: Comparison | None, style: Style
) -> Iterator[Gain]:
    """Compares each method of one protocol with the baseline, wherever they share a task."""
    by_name, protocol = {(g.task, g.label): g for g in groups}, protocol_of(groups[0].scored[0])
    labels = style.in_order(group.label for group in groups if group.label != baseline)
    for task in style.tasks_in_order(group.task for group in groups if group.label == baseline):
        theirs = by_name[task, baseline]
        for ours in (by_name[task, label] for label in labels if (task, label) in by_name):
            names, bounds = (protocol, task, ours.label), widest([ours.bounds, theirs.bounds])
            yield _gain(names, statistics.mean, bounds, _side(ours), _side(theirs))
    if comparison and baseline in comparison.groups:
        for label in labels:
            sides = (
                (comparison.groups[m], partial(comparison.scores_at, m)) for m in (label, baseline)
            )
            yield _gain((protocol, None, label), statistics.iqm, comparison.bounds, *sides)
