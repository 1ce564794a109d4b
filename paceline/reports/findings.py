"""The runs of a report, sorted into what its figures, tables and text are made from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from paceline.reports.baseline import Gain, gains_over_baseline
from paceline.reports.comparison import Comparison, compare, protocol_names
from paceline.reports.generalisation import Gap
from paceline.reports.groups import Group, Protocol, by_protocol
from paceline.reports.runs import Result
from paceline.reports.style import Style
from paceline_base.errors import InputError


@dataclass(frozen=True)
class Findings:
    """The groups of a report's runs, and how to show them.

    Attributes:
        groups: Each method's seeds on each task, whether or not they have scores.
        probes: What each `probe.json` among the runs holds.
        baseline: The label of the method that `--baseline` names.
        gaps: What the stored evaluations under other tasks and settings found.
    """

    groups: list[Group]
    style: Style
    probes: list[dict[str, Any]] = field(default_factory=list)
    baseline: str | None = None
    gaps: list[Gap] = field(default_factory=list)

    @cached_property
    def scored(self) -> list[Group]:
        return [group for group in self.groups if group.scored]

    @cached_property
    def protocols(self) -> dict[Protocol, list[Group]]:
        return by_protocol(self.groups)

    @cached_property
    def protocol_names(self) -> dict[Protocol, str]:
        return protocol_names(list(self.protocols))

    @cached_property
    def comparisons(self) -> dict[Protocol, Comparison]:
        """The comparison of each protocol that has several groups, and a task to aggregate."""
        return {
            protocol: found
            for protocol, groups in self.protocols.items()
            if len(groups) > 1 and (found := compare(self.protocol_names[protocol], groups))
        }

    @cached_property
    def gains(self) -> list[Gain]:
        """The gains of all methods over the baseline. There are none if no baseline was named."""
        return [
            gain
            for key, groups in self.protocols.items()
            if self.baseline
            for gain in gains_over_baseline(
                self.baseline, groups, self.comparisons.get(key), self.style
            )
        ]

    def at(self, mark: int) -> "Findings":
        """Returns the findings as they stood at a mark. It raises if a counted run lacks it."""
        groups = [
            replace(group, results=[_cut_at(run, mark) for run in group.results])
            for group in self.groups
        ]
        return replace(self, groups=groups)


def _cut_at(run: Result, mark: int) -> Result:
    if not run.is_scored:
        return replace(run, cut_at=mark)
    marks = run.curve[:, 0].astype(int)
    if mark not in marks:
        nearest = sorted(marks[np.abs(marks - mark).argsort()[:2]])
        raise InputError(
            f"{run.path} has no evaluation at {mark:,} {run.unit}. Its nearest are at "
            f"{' and '.join(f'{own:,}' for own in nearest)}. Give --at a mark that every run has, "
            "or leave that run out."
        )
    return replace(run, curve=run.curve[marks <= mark], cut_at=mark)
