"""The methods of one protocol, side by side over the tasks that they share."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from paceline.reports import statistics
from paceline.reports.groups import Group, Protocol, other_differences
from paceline.reports.intervals import Estimate, estimate, estimate_profile
from paceline.reports.published import SCALES, USER_SCALE, normalise

_THRESHOLDS = 121


@dataclass(frozen=True)
class Comparison:
    name: str
    scale: str
    tasks: list[str]
    left_out: list[str]  # Tasks that some method lacks, or that have no scale.
    runs: dict[str, int]  # This and the next two are by method.
    aggregates: dict[str, dict[str, Estimate]]
    profiles: dict[str, Estimate]
    thresholds: np.ndarray
    improvements: dict[tuple[str, str], Estimate]
    groups: dict[str, list[Group]]  # Each method's, on `tasks`.

    def also_differs_in(self, label: str) -> str | None:
        """Returns a method's values of the settings in which it differs from any of the others."""
        others = [group for other in self.groups if other != label for group in self.groups[other]]
        return other_differences(self.groups[label], others)


def protocol_names(protocols: list[Protocol]) -> dict[Protocol, str]:
    """Suite and budget, and whatever else tells those with the same ones apart."""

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


def compare(name: str, groups: list[Group]) -> Comparison | None:
    """Compares the groups' methods, or returns None if they share no task that has a scale."""
    scores = {(g.label, g.task): normalise(g.task, g.scores, g.scale) for g in groups}
    labels, every = (list(dict.fromkeys(column)) for column in zip(*scores, strict=True))
    known = {key: scaled for key, scaled in scores.items() if scaled is not None}
    if not (tasks := [task for task in every if all((label, task) in known for label in labels)]):
        return None
    methods = {label: [known[label, task] for task in tasks] for label in labels}
    values = np.concatenate([scaled for method in methods.values() for scaled in method])
    thresholds = np.linspace(min(values.min(), 0), max(values.max(), 1), _THRESHOLDS)
    shared = {
        label: [g for g in groups if g.label == label and g.task in tasks] for label in labels
    }
    return Comparison(
        name,
        USER_SCALE if any(g.scale for g in groups) else SCALES[tasks[0].partition(":")[0]],
        tasks,
        [task for task in every if task not in tasks],
        {label: sum(map(len, scaled)) for label, scaled in methods.items()},
        {
            label: {key: estimate(how, scaled) for key, how in statistics.AGGREGATES.items()}
            for label, scaled in methods.items()
        },
        {label: estimate_profile(scaled, thresholds) for label, scaled in methods.items()},
        thresholds,
        {
            (a, b): estimate(statistics.improvement, methods[a], methods[b])
            for a, b in combinations(labels, 2)
        },
        shared,
    )
