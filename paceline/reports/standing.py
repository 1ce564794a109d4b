"""The tables that put our runs among published ones."""

from collections import defaultdict

import numpy as np

from paceline.reports import statistics
from paceline.reports.groups import Protocol, protocol_of
from paceline.reports.reference import BAND_PERCENTILES, Reference
from paceline.reports.tables import Cell, Table

_SIGNIFICANCE = 0.05
_COLUMNS = (
    "task",
    "method",
    "published",
    "frames",
    "our runs",
    "our mean",
    "their runs",
    "their 5%",
    "their median",
    "their 95%",
)


def _why_no_verdict(reference: Reference) -> str | None:
    """Returns why our runs are no attempt to reproduce these, or None if they are one."""
    if differences := reference.differences():
        return "another agent" if "agent.name" in differences else "other settings"
    if any(run.curve[-1, 0] != reference.shared_frames for run in reference.group.scored):
        return "not the last mark"
    return None


def _judged(references: list[Reference]) -> list[Cell]:
    """Returns our mean percentile among the published runs, its p-value, and the verdict."""
    ours, theirs = zip(*(reference.both_sides() for reference in references), strict=True)
    percentile = 100 * float(statistics.improvement(ours, theirs))
    if reason := next(filter(None, map(_why_no_verdict, references)), None):
        return [percentile, None, f"none: {reason}"]
    p_value, least = statistics.rank_test(ours, theirs)
    if least >= _SIGNIFICANCE:
        return [percentile, p_value, "too few runs to tell"]
    side = "above them" if percentile > 50 else "below them"
    return [percentile, p_value, side if p_value < _SIGNIFICANCE else "consistent"]


def _differences(references: list[Reference]) -> str | None:
    keys = dict.fromkeys(key for reference in references for key in reference.differences())
    return ", ".join(keys) or None


def _side_by_side(reference: Reference) -> list[Cell]:
    """Returns the cells of `_COLUMNS`, at the last mark that both sides have."""
    group, (ours, theirs) = reference.group, reference.both_sides()
    row: list[Cell] = [group.task, group.label, reference.name, reference.shared_frames]
    row += [len(ours), float(ours.mean()), len(theirs)]
    return row + np.percentile(theirs, BAND_PERCENTILES).tolist()


def without_verdict(references: list[Reference]) -> Table:
    """Returns a row for each of these methods and tasks, which says how the protocols differ."""
    table = Table([*_COLUMNS, "the protocols differ"])
    for reference in (reference for reference in references if reference.shared_frames):
        differences = "; ".join(reference.protocol_differences()) or None
        table.rows.append([*_side_by_side(reference), differences])
    return table


def standing(references: list[Reference]) -> Table:
    """Returns a table with a row for each task, and one for all of a method's tasks together."""
    table = Table([*_COLUMNS, "our percentile", "p", "verdict", "our settings differ in"])
    together: dict[tuple[str, str, Protocol], list[Reference]] = defaultdict(list)
    for reference in (reference for reference in references if reference.shared_frames):
        group, row = reference.group, _side_by_side(reference)
        table.rows.append([*row, *_judged([reference]), _differences([reference])])
        together[group.label, reference.name, protocol_of(group.scored[0])].append(reference)
    for (label, name, _), several in together.items():
        if len(several) > 1:
            our_runs, their_runs = np.sum(
                [[*map(len, r.both_sides())] for r in several], 0
            ).tolist()
            row = [f"all {len(several)} tasks", label, name, None, our_runs, None, their_runs]
            table.rows.append([*row, *[None] * 3, *_judged(several), _differences(several)])
    return table
