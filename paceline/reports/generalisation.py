"""The gap between policies' scores as they were trained, and under other tasks or settings.

These scores come from `paceline eval --out`, and enter no other table.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paceline.reports import statistics
from paceline.reports.groups import Group, Protocol, protocol_of
from paceline.reports.intervals import Bounds, estimate, of_differences
from paceline.reports.published import bounds_of, normalise, normalised_bounds, widest
from paceline.reports.runs import Result
from paceline.reports.tables import Cell, Table, known
from paceline.trained.conditions import describe
from paceline_actors.tasks import is_scored_by_success
from paceline_services.records.evaluation_file import (
    EVALUATION_FILE,
    StoredEvaluation,
    read_evaluation,
)

NORMALISED = "normalised score"


@dataclass(frozen=True)
class EvaluationSetup:
    """What evaluations must share to be seeds of one measurement."""

    condition: str
    episodes: int
    weights: str  # `last` or `best`.


@dataclass(frozen=True)
class Gap:
    """Holds one method's scores under one setup, on a task or over several.

    Attributes:
        task: The task of training, or a name for several.
        pairs: For each task, a row for each run: its score as trained, and under the condition.
        scaled: The same on the tasks' normalised scales, if they have any.
        bounds: The lowest and the highest score that `pairs` can hold.
        scaled_bounds: The same for `scaled`.
        lacking_seeds: The seeds of the method's finished runs that have no such evaluation.
    """

    task: str
    label: str
    setup: EvaluationSetup
    measure: str
    pairs: list[np.ndarray]
    scaled: list[np.ndarray] | None
    bounds: Bounds
    scaled_bounds: Bounds
    lacking_seeds: Sequence[int] = ()


def mean_and_interval(scores: list[np.ndarray], bounds: Bounds) -> tuple[float, np.ndarray | None]:
    """Returns the mean over tasks of the seeds' mean, with its 95% interval if seeds give one."""
    found = estimate(statistics.mean, scores, bounds=bounds)
    return float(found.value), found.interval


def mean_difference(pairs: list[np.ndarray], bounds: Bounds) -> tuple[float, np.ndarray | None]:
    """Returns the mean of each run's second score less its first, with its 95% interval."""
    return mean_and_interval([own[:, 1] - own[:, 0] for own in pairs], of_differences(bounds))


def _evaluation_folders(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        for folder, children, files in os.walk(path.resolve()):
            children[:] = sorted(c for c in children if c[0] != "." and c != "checkpoints")
            if EVALUATION_FILE in files:
                yield Path(folder)


def _run_of(folder: Path, found: StoredEvaluation, alike: list[Result]) -> Result | None:
    """Returns the run that was evaluated, out of those with its weights. It may have moved."""
    place = (folder / found.run).resolve()
    alike = [run for run in alike if run.task == found.as_trained.task]
    # A run that is being extended is read from the `finished` folder within it.
    there = [run for run in alike if run.path.resolve().is_relative_to(place)]
    return there[0] if there else alike[0] if len(alike) == 1 else None


def _gap(group: Group, setup: EvaluationSetup, by_seed: dict[int, StoredEvaluation]) -> Gap:
    found = [by_seed[seed] for seed in sorted(by_seed)]
    other_task = found[0].task
    by_success = is_scored_by_success(group.task) and is_scored_by_success(other_task)
    score = "eval_success" if by_success else "eval_return"
    pairs = np.array([[getattr(side, score) for side in (one.as_trained, one)] for one in found])
    own = normalise(group.task, pairs[:, 0], group.scale)
    other = normalise(other_task, pairs[:, 1], group.scale if other_task == group.task else None)
    has_scales = (
        own is not None and other is not None and (other_task == group.task or not group.scale)
    )
    scaled = [np.c_[own, other]] if has_scales else None
    lacking = [run.seed for run in group.scored if run.seed not in by_seed]
    measure = "success rate" if by_success else "return"
    bounds = {task: bounds_of(task, measure, pairs) for task in (group.task, other_task)}
    scaled_bounds = widest(normalised_bounds(*own, group.scale) for own in bounds.items())
    scores = [pairs], scaled, widest(bounds.values()), scaled_bounds
    return Gap(group.task, group.label, setup, measure, *scores, lacking)


def _over_tasks(gaps: list[tuple[Group, Gap]]) -> Iterator[Gap]:
    """Yields a method's mean over tasks, if it has all of a setup's tasks under one protocol."""
    tasks: dict[EvaluationSetup, set[str]] = defaultdict(set)
    together: dict[tuple[EvaluationSetup, str, Protocol], list[Gap]] = defaultdict(list)
    for group, gap in gaps:
        tasks[gap.setup].add(gap.task)
        together[gap.setup, gap.label, protocol_of(group.scored[0])].append(gap)
    for (setup, label, _), own in together.items():
        scaled = [of_task for gap in own for of_task in gap.scaled or []]
        if len(scaled) == len(tasks[setup]) > 1:
            name, bounds = f"all {len(scaled)} tasks", widest(gap.scaled_bounds for gap in own)
            yield Gap(name, label, setup, NORMALISED, scaled, scaled, bounds, bounds)


def find_gaps(paths: Sequence[Path], groups: list[Group]) -> tuple[list[Gap], list[str]]:
    """Returns the gaps of the evaluations that are stored under `paths`, and a warning for each
    evaluation that is left out."""
    by_weights, places = defaultdict(list), {}
    for place, group in enumerate(groups):
        for result in (run for run in group.scored if run.summary.get("weights_sha256")):
            by_weights[result.summary["weights_sha256"]].append(result)
            places[result.path] = place
    seeds: dict[tuple[int, EvaluationSetup], dict[int, StoredEvaluation]] = defaultdict(dict)
    warnings = []
    for folder in dict.fromkeys(_evaluation_folders(paths)):
        found = read_evaluation(folder)
        if found.eval_return is None:  # With no simulator, nothing can have been changed.
            continue
        if (run := _run_of(folder, found, by_weights[found.weights_sha256])) is None:
            warnings.append(
                f"The evaluation in {folder} is left out, since it is not of the final weights of "
                "a finished run in this report. Add that run, or evaluate it again."
            )
            continue
        weights = "best" if found.best else "last"
        setup = EvaluationSetup(describe(found.condition) or "unchanged", found.episodes, weights)
        if seeds[places[run.path], setup].setdefault(run.seed, found) is not found:
            warnings.append(f"The evaluation in {folder} repeats another, and is counted once.")
    in_order = sorted(seeds, key=lambda key: (key[0], key[1].condition))
    gaps = [(groups[n], _gap(groups[n], setup, seeds[n, setup])) for n, setup in in_order]
    return [*(gap for _, gap in gaps), *_over_tasks(gaps)], warnings


def gap_table(gaps: list[Gap]) -> Table:
    """Returns a row for each gap. Its interval is of each run's own difference."""
    columns = ["task", "method", "evaluated under", "weights", "measure", "episodes", "runs"]
    columns += ["as trained", "changed", "difference", "95% low", "95% high"]
    table = Table([*columns, "seeds not evaluated"])
    for gap in gaps:
        setup, (difference, interval) = gap.setup, mean_difference(gap.pairs, gap.bounds)
        row: list[Cell] = [gap.task, gap.label, setup.condition, setup.weights, gap.measure]
        row += [setup.episodes, sum(map(len, gap.pairs))]
        row += np.mean([of_task.mean(0) for of_task in gap.pairs], 0).tolist()
        row += [difference, *known(interval)]
        table.rows.append([*row, ", ".join(map(str, gap.lacking_seeds)) or None])
    return table
