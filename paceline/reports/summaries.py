"""A report's tables."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from paceline.reports import statistics
from paceline.reports.comparison import Comparison
from paceline.reports.groups import Group, Protocol, differing_keys, protocol_of
from paceline.reports.published import normalise, published_beside
from paceline.reports.runs import LATE_MARKS, Result
from paceline.reports.statistics import Estimate, estimate
from paceline.reports.tables import Cell, Table

_INTERVAL = ["95% low", "95% high"]
_LATE = f"last {LATE_MARKS} marks"


def _cells(found: Estimate) -> list[Cell]:
    return [
        float(found.value),
        *([None] * 2 if found.interval is None else found.interval.tolist()),
    ]


def _normalised(group: Group, score: float) -> float | None:
    scaled = normalise(group.task, np.array(score), group.scale)
    return None if scaled is None else float(scaled)


def _area(result: Result) -> float:
    """The curve's mean height."""
    marks, _, scores = result.curve.T
    return float(np.trapezoid(scores, marks) / np.ptp(marks) if len(marks) > 1 else scores[0])


def scores(groups: list[Group], names: dict[Protocol, str]) -> Table:
    columns = ["task", "protocol", "method", "measure", "seeds", "mean", *_INTERVAL]
    table, beside = Table([*columns, "normalised", "curve mean", _LATE, "seeds not counted"]), {}
    for group in groups:
        first = (group.scored or group.results)[0]
        if first.workflow == "pretrain" or first.task.startswith("robot:"):
            continue
        lacking = ", ".join(f"{r.seed} {r.status}" for r in group.results if not r.is_scored)
        protocol, numbers = None, list[Cell]([None] * 6)
        if group.scored:
            protocol, found = names[protocol_of(first)], estimate(statistics.mean, [group.scores])
            area = float(np.mean([_area(result) for result in group.scored]))
            late = float(np.mean([result.late_score for result in group.scored]))
            numbers = [*_cells(found), _normalised(group, float(found.value)), area, late]
            for name, score in published_beside(first):
                published = [score, None, None, _normalised(group, score), None, None, None]
                beside[group.task, protocol, name] = [first.measure, None, *published]
        row: list[Cell] = [group.task, protocol, group.label, first.measure, len(group.scored)]
        table.rows.append([*row, *numbers, lacking or None])
    table.rows += [[*key, *cells] for key, cells in beside.items()]
    table.rows.sort(key=lambda row: (str(row[0]), str(row[1])))
    return table


def tasks(groups: list[Group]) -> Table:
    """The last mark's score on each task, for agents that learn several."""
    table = Table(["trained on", "method", "task", "measure", "seeds", "mean", *_INTERVAL])
    for group in (group for group in groups if group.scored):
        measure = group.scored[0].measure
        key = "eval_return" if measure == "return" else "eval_success"
        for task in group.scored[0].summary.get("eval_by_task", {}):
            seeds = np.array([run.summary["eval_by_task"][task][key] for run in group.scored])
            found = _cells(estimate(statistics.mean, [seeds]))
            table.rows.append([group.task, group.label, task, measure, len(seeds), *found])
    return table


def held_out(groups: list[Group]) -> Table:
    """The last loss on held-out episodes, for tasks with no simulator."""
    table = Table(["task", "method", "seeds", "held-out loss", *_INTERVAL])
    for group in groups:
        finished = [run.summary for run in group.results if run.status == "finished"]
        if losses := [run["held_out_loss"] for run in finished if "held_out_loss" in run]:
            found = _cells(estimate(statistics.mean, [np.array(losses)]))
            table.rows.append([group.task, group.label, len(losses), *found])
    return table


def aggregates(comparisons: list[Comparison]) -> Table:
    return Table(
        ["protocol", "scale", "method", "tasks", "runs", "statistic", "value", *_INTERVAL],
        [
            [
                comparison.name,
                comparison.scale,
                label,
                len(comparison.tasks),
                comparison.runs[label],
                name,
                *_cells(found),
            ]
            for comparison in comparisons
            for label, by_name in comparison.aggregates.items()
            for name, found in by_name.items()
        ],
    )


def improvements(comparisons: list[Comparison]) -> Table:
    return Table(
        ["protocol", "method", "over", "probability", *_INTERVAL],
        [
            [c.name, *pair, *_cells(found)]
            for c in comparisons
            for pair, found in c.improvements.items()
        ],
    )


def runs(groups: list[Group], root: Path) -> Table:
    figures = ["frames", "updates", "wall_seconds", "samples_per_insert", "pacing", "restarts"]
    figures += ["bottleneck", "feature_rank"]
    names = [name.replace("_", " ") for name in figures]
    table = Table(["task", "method", "seed", "status", "score", *names, _LATE, "folder", "error"])
    for group in groups:
        for result in group.results:
            score = float(result.curve[-1, 2]) if result.is_scored else None
            row: list[Cell] = [result.task, group.label, result.seed, result.status, score]
            folder = str(result.path.relative_to(root))
            late = result.late_score if result.is_scored else None
            table.rows.append([*row, *map(result.summary.get, figures), late, folder, result.cause])
    return table


def settings(groups: list[Group]) -> Table:
    """For each key that is not the same everywhere, who has which value."""
    table = Table(["setting", "value", "used by"])
    results = [result for group in groups for result in group.results]
    for key in differing_keys(results, with_incidental=True):
        if key.removeprefix("encoder/") in ("seed", "task", "data.tasks"):
            continue
        users: dict[str, list[tuple[str, str]]] = {}
        for group in groups:
            for value in {str(r.settings[key]) for r in group.results if key in r.settings}:
                users.setdefault(value, []).append((group.label, group.task))
        tasks_of = Counter(group.label for group in groups)
        for value, pairs in sorted(users.items()) if len(users) > 1 else ():
            counts = Counter(label for label, _ in pairs)
            names = (a if counts[a] == tasks_of[a] else f"{a} on {b}" for a, b in pairs)
            table.rows.append([key, value, "; ".join(dict.fromkeys(names))])
    return table


def stages(groups: list[Group]) -> Table:
    """Seconds, as a mean over the seeds that have any."""
    timed: dict[tuple[str, str], list[dict[str, float]]] = {}
    for group in groups:
        for result in group.results:
            if seconds := result.summary.get("stage_seconds"):
                timed.setdefault((group.task, group.label), []).append(seconds)
    names = sorted({name for seeds in timed.values() for seconds in seeds for name in seconds})
    return Table(
        ["task", "method", *(name.replace("_", " ") for name in names)],
        [
            [*key, *(float(np.mean([seconds.get(n, 0) for seconds in seeds])) for n in names)]
            for key, seeds in timed.items()
        ],
    )


def probes(found: list[dict[str, Any]], root: Path) -> Table:
    table = Table(["encoder", "task", "measure", "trained", "random"])
    for probe in found:
        run = str(Path(probe["encoder"]).parent).removeprefix(f"{root}/")
        table.rows += [[run, probe["task"], k, probe[k], v] for k, v in probe["random"].items()]
    return table
