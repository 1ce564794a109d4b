"""All that follows from a study's record: its points, its model's checks and its predictions."""

from dataclasses import dataclass

import numpy as np

from paceline.studies import wording
from paceline.studies.costs import FARTHEST_MULTIPLE, Costs, Counts
from paceline.studies.model import Check, Prediction, by_workload, predict_at, recommend
from paceline.studies.record import Record
from paceline.studies.results import Point, summarise
from paceline.studies.samples import TargetRun
from paceline.studies.support import CheckedModel
from paceline_base.names import counted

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
            Both lists leave out what the study does not support.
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
    measured = costs.measured_numbers("actor")
    spaced = np.geomspace(1, FARTHEST_MULTIPLE * max(measured), _PREDICTED_COUNTS)
    return [
        predict_at(costs, Counts(actors, shards, learners), costs.example.cores)
        for shards, learners in sorted({(c.shards, c.learners) for c in costs.measured})
        for actors in sorted(measured | {round(count) for count in spaced.tolist()})
    ]


def advise(model: CheckedModel, cores: int, gpus: int) -> tuple[list[Prediction], str]:
    """Returns the best counts, unless the study cannot tell them, and a line that says either."""
    best = recommend(model.costs, cores, gpus)
    if objection := model.objection(best):
        return [], f"No recommendation for {counted(cores, 'core')} ({best.workload}). {objection}"
    return [best], wording.recommendation_line(best)


def findings_of(record: Record) -> Study:
    points, models = points_of(record), [*map(CheckedModel, by_workload(record.samples).values())]
    checks = [check for model in models for check in model.checks]
    lines = [wording.verdict(points), *wording.target_lines(points, record.target_score)]
    lines += [
        *wording.machine_warnings(record.samples),
        *[wording.check_line(checks)] * bool(models),
    ]
    predictions, advice = [], []
    for model in models:
        predictions += model.supported(_predicted_curves(model.costs))
        best, line = advise(model, model.costs.example.cores, gpus_of(model.costs))
        advice += best
        lines.append(line)
    return Study(points, "\n".join(lines), record.target_runs, checks, predictions, advice)
