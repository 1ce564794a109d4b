"""The methods of one protocol, side by side over the tasks that they share."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from paceline.reports import statistics
from paceline.reports.groups import Group, Protocol, other_differences, scaled_bounds
from paceline.reports.intervals import Bounds, Estimate, estimate, estimate_profile
from paceline.reports.published import SCALES, USER_SCALE, normalise

_THRESHOLDS = 121
_MOST_PAIRED = 8  # Methods, which make 28 pairs.


@dataclass(frozen=True)
class Comparison:
    """Several methods' scores on one scale. Its statistics are computed when first asked for.

    Attributes:
        name: The protocol's name.
        left_out: The tasks that some method lacks, or that have no scale.
        groups: By method, its group on each of `tasks`.
        scores: By method, the seeds' normalised last scores on each of `tasks`.
    """

    name: str
    tasks: list[str]
    left_out: list[str]
    groups: dict[str, list[Group]]
    scores: dict[str, list[np.ndarray]]

    @property
    def all_groups(self) -> list[Group]:
        return [group for groups in self.groups.values() for group in groups]

    @cached_property
    def scale(self) -> str:
        return scale_name(self.all_groups)

    @cached_property
    def bounds(self) -> Bounds:
        return scaled_bounds(self.all_groups)

    @cached_property
    def runs(self) -> dict[str, int]:
        return {label: sum(map(len, scaled)) for label, scaled in self.scores.items()}

    @cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        return {
            label: {
                key: estimate(how, scaled, bounds=self.bounds)
                for key, how in statistics.AGGREGATES.items()
            }
            for label, scaled in self.scores.items()
        }

    @cached_property
    def thresholds(self) -> np.ndarray:
        values = np.concatenate([scaled for method in self.scores.values() for scaled in method])
        return np.linspace(min(values.min(), 0), max(values.max(), 1), _THRESHOLDS)

    @cached_property
    def profiles(self) -> dict[str, Estimate]:
        return {label: estimate_profile(own, self.thresholds) for label, own in self.scores.items()}

    @cached_property
    def leader(self) -> str | None:
        """The method with the highest IQM, if the methods are too many to compare every pair."""
        if len(self.groups) <= _MOST_PAIRED:
            return None
        return max(self.groups, key=lambda label: float(self.aggregates[label]["IQM"].value))

    def improvement(self, label: str, other: str) -> Estimate:
        """Estimates the chance that a run of one method beats a run of the other."""
        return estimate(statistics.improvement, self.scores[label], self.scores[other])

    def scores_at(self, label: str, marks: np.ndarray) -> list[np.ndarray]:
        """Returns a method's normalised (marks, seeds) scores on each task."""
        scaled = (normalise(g.task, g.scores_at(marks), g.scale) for g in self.groups[label])
        return cast(list[np.ndarray], list(scaled))

    def also_differs_in(self, label: str) -> str | None:
        """Returns a method's values of the settings in which it differs from any of the others."""
        others = [group for other in self.groups if other != label for group in self.groups[other]]
        return other_differences(self.groups[label], others)


def protocol_names(protocols: list[Protocol]) -> dict[Protocol, str]:
    """Names each protocol by its suite and budget, and by what else tells it from the others."""

    def base(facts: dict[str, str]) -> str:
        unit = "frames" if facts["workflow"] == "train" else "updates"
        return f"{facts['suite']}, {facts['workflow']}, {facts[unit]} {unit}"

    names = {}
    for protocol in protocols:
        facts = dict(protocol)
        rivals = [dict(other) for other in protocols if base(dict(other)) == base(facts)]
        telling = [f"{k}={v}" for k, v in protocol if any(r.get(k) != v for r in rivals)]
        names[protocol] = ", ".join([base(facts), *telling])
    return names


def scale_name(groups: list[Group]) -> str:
    """Returns in words the scale on which one suite's groups are aggregated."""
    return USER_SCALE if any(g.scale for g in groups) else SCALES[groups[0].task.partition(":")[0]]


def compare(name: str, groups: list[Group]) -> Comparison | None:
    """Compares the groups' methods, or returns None if they share no task that has a scale."""
    scores = {(g.label, g.task): normalise(g.task, g.scores, g.scale) for g in groups}
    labels, every = (list(dict.fromkeys(column)) for column in zip(*scores, strict=True))
    known = {key: scaled for key, scaled in scores.items() if scaled is not None}
    if not (tasks := [task for task in every if all((label, task) in known for label in labels)]):
        return None
    by_name = {(group.label, group.task): group for group in groups}
    return Comparison(
        name,
        tasks,
        [task for task in every if task not in tasks],
        {label: [by_name[label, task] for task in tasks] for label in labels},
        {label: [known[label, task] for task in tasks] for label in labels},
    )
