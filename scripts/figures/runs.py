"""Opens the kept runs, and writes their scores as cells of a table."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from figures.markers import RESULTS, each, span
from paceline.reports import statistics
from paceline.reports.groups import Group, group_results
from paceline.reports.intervals import UNBOUNDED, Bounds, Estimate, estimate
from paceline.reports.runs import Result, find_results


@cache
def groups_in(folder: str) -> list[Group]:
    return group_results(find_results([RESULTS / folder])[0])


def group(folder: str, label: str, task: str = "") -> Group:
    (found,) = [g for g in groups_in(folder) if g.label == label and g.task.endswith(task)]
    return found


def read_json(pattern: str) -> list[Any]:
    return [json.loads(file.read_text()) for file in sorted(RESULTS.glob(pattern))]


def metrics(pattern: str, name: str) -> list[float]:
    """Returns every value of a metric in the runs whose folders match."""
    files = sorted(RESULTS.glob(f"{pattern}/metrics.jsonl"))
    rows = (json.loads(line) for file in files for line in file.read_text().splitlines())
    return [row[name] for row in rows if row.get(name) is not None]


def mean(values: Any, form: str = ",.0f") -> str:
    return format(np.mean(values), form)


def each_and_mean(values: Any, form: str = ",.0f") -> str:
    return f"{each(values, form)}: **{mean(values, form)}**"


def late_scores(runs: Sequence[Result]) -> list[float]:
    return [run.late_score for run in runs]


def in_words(found: Estimate, form: str) -> str:
    interval = f" ({span(found.interval, form)})" if found.interval is not None else ""
    return f"{found.value:{form}}{interval}"


def mean_over_seeds(*by_task: Any, bounds: Bounds = UNBOUNDED) -> Estimate:
    return estimate(statistics.mean, [np.array(scores) for scores in by_task], bounds=bounds)
