"""A report's tables."""

from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from paceline.reports import statistics
from paceline.reports.comparison import Comparison
from paceline.reports.groups import (
    Group,
    Protocol,
    by_protocol,
    differing_keys,
    other_differences,
    protocol_of,
)
from paceline.reports.intervals import Bounds, Estimate, estimate
from paceline.reports.published import bounds_of, normalise, published_beside
from paceline.reports.runs import LATE_MARKS, Result
from paceline.reports.style import Style
from paceline.reports.tables import Cell, Table, known

_INTERVAL = ["95% low", "95% high"]
_RLIABLE = ["rliable low", "rliable high"]
_ALSO_DIFFERS = "also differs in"
_LATE = f"last {LATE_MARKS} marks"


def _cells(found: Estimate) -> list[Cell]:
    return [float(found.value), *known(found.interval)]


def _mean_cells(scores: np.ndarray, bounds: Bounds) -> list[Cell]:
    return _cells(estimate(statistics.mean, [scores], bounds=bounds))


def _normalised(group: Group, score: float) -> float | None:
    scaled = normalise(group.task, np.array(score), group.scale)
    return None if scaled is None else float(scaled)


def curve_mean(result: Result) -> float:
    """Returns the area under a run's curve, divided by its length."""
    marks, _, scores = result.curve.T
    return float(np.trapezoid(scores, marks) / np.ptp(marks) if len(marks) > 1 else scores[0])


def scores(groups: list[Group], names: dict[Protocol, str]) -> Table:
    columns = ["task", "protocol", "method", "measure", "seeds", "mean", *_INTERVAL, "normalised"]
    table = Table([*columns, "curve mean", _LATE, "seeds not counted", _ALSO_DIFFERS])
    rivals, beside = by_protocol(groups), {}
    for group in groups:
        first = (group.scored or group.results)[0]
        if first.workflow == "pretrain" or first.task.startswith("robot:"):
            continue
        lacking = ", ".join(f"{r.seed} {r.status}" for r in group.results if not r.is_scored)
        protocol, numbers, differences = None, list[Cell]([None] * 6), None
        if group.scored:
            protocol = names[protocol_of(first)]
            differences = other_differences([group], rivals[protocol_of(first)])
            area = float(np.mean([curve_mean(result) for result in group.scored]))
            late = float(np.mean([result.late_score for result in group.scored]))
            scaled = _normalised(group, float(group.scores.mean()))
            numbers = [*_mean_cells(group.scores, group.bounds), scaled, area, late]
            for name, score in published_beside(first):
                published = [score, None, None, _normalised(group, score), *[None] * 4]
                beside[group.task, protocol, name] = [first.measure, None, *published]
        row: list[Cell] = [group.task, protocol, group.label, first.measure, len(group.scored)]
        table.rows.append([*row, *numbers, lacking or None, differences])
    table.rows += [[*key, *cells] for key, cells in beside.items()]
    places = [*dict.fromkeys(group.task for group in groups)]
    table.rows.sort(key=lambda row: (places.index(str(row[0])), str(row[1])))
    return table


def tasks(groups: list[Group]) -> Table:
    """Tabulates the last mark's score on each task, for agents that learn several."""
    table = Table(["trained on", "method", "task", "measure", "seeds", "mean", *_INTERVAL])
    for group in (group for group in groups if group.scored):
        measure = group.scored[0].measure
        key = "eval_return" if measure == "return" else "eval_success"
        for task in group.scored[0].summary.get("eval_by_task", {}):
            seeds = np.array([run.summary["eval_by_task"][task][key] for run in group.scored])
            found = _mean_cells(seeds, bounds_of(task, measure, seeds))
            table.rows.append([group.task, group.label, task, measure, len(seeds), *found])
    return table


def held_out(groups: list[Group]) -> Table:
    """Tabulates the last loss on held-out episodes, for tasks with no simulator."""
    columns = ["task", "method", "seeds", "held-out loss", *_INTERVAL, "held-out episodes"]
    table = Table(columns)
    for group in groups:
        finished = [run.summary for run in group.finished]
        if runs := [run for run in finished if "held_out_loss" in run]:
            found = _mean_cells(np.array([run["held_out_loss"] for run in runs]), (0, np.inf))
            sets = {
                f"{run['held_out_episodes']} (set {run['held_out_sha256'][:8]})": None
                for run in runs
                if "held_out_sha256" in run
            }
            table.rows.append([group.task, group.label, len(runs), *found, ", ".join(sets) or None])
    return table


def inherited(groups: list[Group]) -> Table:
    """Tabulates what each method's first weights had learned from, as a mean over its seeds."""
    table = Table(["task", "method", "frames", "data steps", "updates"])
    for group in groups:
        amounts = [run.summary.get("inherited", {}) for run in group.results]
        if started := [own for own in amounts if any(own.values())]:
            known = [[own[key] for key in ("frames", "data_steps", "updates")] for own in started]
            means = np.mean(known, axis=0).round().astype(int).tolist()
            if any(own.get("is_lower_bound") for own in started):  # Such as imported weights.
                means = [f"at least {mean:,}" if mean else "unknown" for mean in means]
            table.rows.append([group.task, group.label, *means])
    return table


def aggregates(comparisons: list[Comparison]) -> Table:
    columns = ["protocol", "scale", "method", "tasks", "runs", "statistic", "value"]
    table = Table([*columns, *_INTERVAL, *_RLIABLE, _ALSO_DIFFERS])
    for comparison in comparisons:
        for label, by_name in comparison.aggregates.items():
            row: list[Cell] = [comparison.name, comparison.scale, label]
            row += [len(comparison.tasks), comparison.runs[label]]
            differences = comparison.also_differs_in(label)
            table.rows += [
                [*row, name, *_cells(found), *known(found.rliable_interval), differences]
                for name, found in by_name.items()
            ]
    return table


def improvements(comparisons: list[Comparison], baseline: str | None) -> Table:
    columns = ["protocol", "method", "over", "probability"]
    table = Table([*columns, *_INTERVAL, *_RLIABLE, _ALSO_DIFFERS])
    for comparison in comparisons:
        pairs = list(combinations(comparison.groups, 2))
        if leader := comparison.leader:
            rival = baseline if baseline in comparison.groups else leader
            pairs = [(label, rival) for label in comparison.groups if label != rival]
        for label, other in pairs:
            found = comparison.improvement(label, other)
            differences = other_differences(comparison.groups[label], comparison.groups[other])
            numbers = [*_cells(found), *known(found.rliable_interval)]
            table.rows.append([comparison.name, label, other, *numbers, differences])
    return table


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


def settings(groups: list[Group], style: Style) -> Table:
    """Tabulates which runs have which value, for each setting that is not the same everywhere."""
    table = Table(["setting", "value", "used by"])
    results = [result for group in groups for result in group.results]
    for key in differing_keys(results, with_incidental=True):
        if key.removeprefix("encoder/") in ("seed", "task", "data.tasks"):
            continue
        users: dict[str, list[tuple[str, str]]] = {}
        for group in groups:
            for value in {str(r.settings[key]) for r in group.results if key in r.settings}:
                users.setdefault(value, []).append((style.name(group.label), group.task))
        tasks_of = Counter(style.name(group.label) for group in groups)
        for value, pairs in sorted(users.items()) if len(users) > 1 else ():
            counts = Counter(label for label, _ in pairs)
            names = (
                a if counts[a] == tasks_of[a] else f"{a} on {style.given_task_name(b)}"
                for a, b in pairs
            )
            table.rows.append([key, value, "; ".join(dict.fromkeys(names))])
    return table


def stages(groups: list[Group]) -> Table:
    """Tabulates the seconds in each stage, as a mean over the seeds that recorded any."""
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
    table = Table(["encoder", "task", "measure", "trained", "random", "scored on"])
    for probe in found:
        run = str(Path(probe["encoder"]).parent).removeprefix(f"{root}/")
        episodes = "unseen episodes"
        if not probe["is_unseen_by_encoder"]:
            episodes = "episodes that the encoder may have learned from"
        table.rows += [
            [run, probe["task"], name, probe[name], baseline, episodes]
            for name, baseline in probe["random"].items()
        ]
    return table
