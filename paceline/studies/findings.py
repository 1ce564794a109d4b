"""All that follows from a study's record: its points, its model's checks and its predictions."""

from dataclasses import dataclass

import numpy as np

from paceline.studies import wording
from paceline.studies.costs import Costs, Counts, fit_costs
from paceline.studies.model import (
    Check,
    Prediction,
    by_workload,
    check_by_leaving_out,
    predict_at,
    recommend,
)
from paceline.studies.record import Record
from paceline.studies.results import Point, summarise
from paceline.studies.samples import TargetRun

_FARTHEST_MULTIPLE = 4  # Of the most actors that were measured.
_PREDICTED_COUNTS = 24


@dataclass(frozen=True)
class Study:
    """A study's results.

    Attributes:
        points: Each measured point, with the columns of `study.csv`.
        verdict: What limits the runs, and how well the model predicts them, in words.
        target_runs: Every run to the target score, whether it reached the score or not.
        checks: Each point beside its prediction by a model that was fitted without it.
        predictions: The predicted rates on the study's machine, up to four times its most actors.
        recommendations: The predicted best counts on the study's machine, for each workload.
    """

    points: list[Point]
    verdict: str
    target_runs: list[TargetRun]
    checks: list[Check]
    predictions: list[Prediction]
    recommendations: list[Prediction]


def points_of(record: Record) -> list[Point]:
    is_simulated = record.identity["task"].startswith("simulated:")
    return summarise(record.samples, is_simulated, record.target_runs)


def gpus_of(costs: Costs) -> int:
    """Returns the GPUs, real or simulated, that a study is known to have had."""
    return 0 if costs.example.device == "cpu" else max(c.learners for c in costs.measured)


def _predicted_curves(costs: Costs) -> list[Prediction]:
    measured = {counts.actors for counts in costs.measured}
    spaced = np.geomspace(1, _FARTHEST_MULTIPLE * max(measured), _PREDICTED_COUNTS)
    return [
        predict_at(costs, Counts(actors, shards, learners), costs.example.cores)
        for shards, learners in sorted({(c.shards, c.learners) for c in costs.measured})
        for actors in sorted(measured | {round(count) for count in spaced.tolist()})
    ]


def findings_of(record: Record) -> Study:
    points, workloads = points_of(record), by_workload(record.samples).values()
    checks = [check for samples in workloads for check in check_by_leaving_out(samples)]
    fitted = [fit_costs(samples) for samples in workloads]
    advice = [recommend(costs, costs.example.cores, gpus_of(costs)) for costs in fitted]
    lines = [wording.verdict(points), *wording.target_lines(points, record.target_score)]
    lines += wording.machine_warnings(record.samples)
    if fitted:
        lines += [wording.check_line(checks), *map(wording.recommendation_line, advice)]
    predictions = [prediction for costs in fitted for prediction in _predicted_curves(costs)]
    return Study(points, "\n".join(lines), record.target_runs, checks, predictions, advice)
