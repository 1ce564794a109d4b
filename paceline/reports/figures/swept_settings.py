"""A score against a swept setting, for each number in which otherwise equal methods differ."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline.reports import statistics
from paceline.reports.caveats import faults
from paceline.reports.comparison import scale_name
from paceline.reports.curves import Line, Panel
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure
from paceline.reports.findings import Findings
from paceline.reports.groups import (
    Group,
    agent_label,
    by_task,
    differing_keys,
    protocol_of,
    scaled_bounds,
)
from paceline.reports.intervals import Spread, band, estimate
from paceline.reports.phrases import (
    SPREADS,
    budget_of,
    capitalised,
    listed,
    seeds_of,
)
from paceline.reports.published import normalise
from paceline.reports.setting_names import name_of

Series = dict[float, Group]  # One task's groups that differ in one setting, by its value.


@dataclass
class _SweptSetting:
    """A swept setting has a series of groups on each task.

    Attributes:
        series: By task, and then by the series' name.
        followers: The other settings that change along a series, as a ratio may with a batch size.
    """

    series: dict[str, dict[str, Series]] = field(default_factory=lambda: defaultdict(dict))
    followers: dict[str, None] = field(default_factory=dict)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _value(group: Group, key: str) -> Any:
    return group.scored[0].settings.get(key)


def _alike_but_for_numbers(groups: list[Group]) -> Iterator[list[Group]]:
    alike: dict[str, list[Group]] = defaultdict(list)
    for of_task in by_task(groups).values():
        keys = differing_keys([group.scored[0] for group in of_task])
        for group in of_task:
            words = ["a number" if _is_number(value := _value(group, k)) else value for k in keys]
            alike[repr([group.task, group.scored[0].stage, words])].append(group)
    return (own for own in alike.values() if len(own) > 1)


def _series_name(groups: list[Group], key: str, others: list[str]) -> str:
    """Returns what the groups' labels share, or else names their agent and objective."""
    stems = {re.sub(rf"[+ ]?{re.escape(key)}[-=][^+ ]*", "", g.label).strip("+/") for g in groups}
    if len(stems) == 1 and (stem := stems.pop()):
        return stem
    first = groups[0].scored[0]
    name = "/".join(filter(None, (first.stage, agent_label(first))))
    return " ".join([name, *(f"{other}={_value(groups[0], other)}" for other in others)])


def find_swept_settings(groups: list[Group]) -> dict[str, _SweptSetting]:
    found: dict[str, _SweptSetting] = defaultdict(_SweptSetting)
    for alike in _alike_but_for_numbers(groups):
        keys = differing_keys([group.scored[0] for group in alike])
        for key in keys:
            values = {_value(group, key) for group in alike}
            others = [
                other
                for other in keys
                if len({(_value(g, key), _value(g, other)) for g in alike}) > len(values)
            ]
            members: dict[str, list[Group]] = defaultdict(list)
            for group in alike:
                members[repr([_value(group, other) for other in others])].append(group)
            for own in members.values():
                # Two methods with the very same settings would need one point twice.
                if 1 < len(own) == len(series := {_value(group, key): group for group in own}):
                    of_task = found[key].series[own[0].task]
                    name = _series_name(own, key, others)
                    of_task[own[0].label if name in of_task else name] = dict(
                        sorted(series.items())
                    )
                    found[key].followers |= {k: None for k in keys if k not in (key, *others)}
    return found


def _task_line(name: str, series: Series, spread: Spread) -> Line:
    groups = list(series.values())
    ends = np.column_stack([band(group.scores, spread, group.bounds) for group in groups])
    means, runs = zip(*((group.scores.mean(), len(group.scored)) for group in groups), strict=True)
    return Line(name, np.array([*series]), np.array(means), ends, np.array(runs))


def _aggregate_lines(of_tasks: dict[str, dict[str, Series]]) -> list[Line]:
    """Returns each series' IQM over the tasks, or nothing unless all have the same points, a
    scale, and at each point one protocol."""
    shapes = [{name: [*series] for name, series in own.items()} for own in of_tasks.values()]
    if len(shapes) < 2 or any(shape != shapes[0] for shape in shapes):
        return []
    lines = []
    for name, values in shapes[0].items():
        estimates, runs = [], []
        for value in values:
            groups = [own[name][value] for own in of_tasks.values()]
            scores = [normalise(group.task, group.scores, group.scale) for group in groups]
            protocols = {protocol_of(group.scored[0]) for group in groups}
            if len(protocols) > 1 or any(scaled is None for scaled in scores):
                return []
            known = [scaled for scaled in scores if scaled is not None]
            estimates.append(estimate(statistics.iqm, known, bounds=scaled_bounds(groups)))
            runs.append(sum(len(group.scored) for group in groups))
        ends = [found.ends for found in estimates]
        iqms = np.array([found.value for found in estimates])
        lines.append(Line(name, np.array(values), iqms, np.array(ends).T, np.array(runs)))
    return lines


def swept_settings(findings: Findings) -> Iterator[PrintFigure]:
    """Yields `setting-KEY`. Where that is an aggregate, `setting-KEY-tasks` has each task."""
    style, spread = findings.style, findings.style.file.spread
    for key, swept in find_swept_settings(findings.scored).items():
        name, x_label = "setting-" + re.sub(r"[^\w.]+", "-", key), name_of(key, style)
        groups = [g for own in swept.series.values() for s in own.values() for g in s.values()]
        after = budget_of(groups)
        followers = [name_of(other, style) for other in swept.followers]
        note = f" With it change {listed(followers)}." if followers else ""
        note += faults(findings, groups)
        if lines := _aggregate_lines(swept.series):
            caption = (
                f"The interquartile mean after {after} against {x_label}, over "
                f"{len(swept.series)} tasks with {seeds_of(groups)} each, with 95% intervals.{note}"
            )
            panel = Panel("", capitalised(x_label), f"IQM of {scale_name(groups)}", lines, "values")
            yield from line_figures(style, name, [panel], caption)
            name += "-tasks"
        panels = []
        for task in style.tasks_in_order(swept.series):
            lines = [_task_line(*named, spread) for named in swept.series[task].items()]
            measure = next(group for group in groups if group.task == task).scored[0].measure
            labels = style.task_name(task), capitalised(x_label), capitalised(measure)
            panels.append(Panel(*labels, lines, "values"))
        caption = (
            f"The score after {after} against {x_label}. Each point is the mean of "
            f"{seeds_of(groups)}, and its bar is {SPREADS[spread]}.{note}"
        )
        yield from line_figures(style, name, panels, caption)
