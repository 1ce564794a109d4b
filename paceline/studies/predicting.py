"""`predict`: what a study's model expects at other counts, and on another machine."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from paceline.studies import wording
from paceline.studies.costs import Costs, Counts, fit_costs
from paceline.studies.design import MOST_POINTS
from paceline.studies.findings import gpus_of
from paceline.studies.model import (
    Check,
    Prediction,
    by_workload,
    check_by_leaving_out,
    predict_at,
    provision,
    recommend,
)
from paceline.studies.record import Record
from paceline_base.errors import InputError
from paceline_base.names import counted

MOST_PREDICTED = 100_000  # Of actors, shards, learners, cores or GPUs.


@dataclass(frozen=True)
class Forecast:
    """What a study's model predicts. Only the rates in its `checks` were measured.

    Attributes:
        predictions: The runs at the counts that were asked for, on the machine.
        provisioned: The same actors and learners, with all the shards and cores that they can use.
        recommendations: The best counts on the machine, for each of the study's workloads.
        checks: Each measured point beside its prediction by a model that was fitted without it.
        text: All of this in words, with what the model cannot know.
    """

    predictions: list[Prediction]
    provisioned: list[Prediction]
    recommendations: list[Prediction]
    checks: list[Check]
    text: str


def _check_numbers(numbers: dict[str, Sequence[int | None]]) -> None:
    for flag, values in numbers.items():
        least = int(flag != "--gpus")
        if any(n is not None and n not in range(least, MOST_PREDICTED + 1) for n in values):
            raise InputError(f"{flag} takes whole numbers from {least} to {MOST_PREDICTED:,}.")


def _check_fit(costs: Costs, learners: Sequence[int], gpus: int | None) -> None:
    example = costs.example
    if gpus == 0 and example.device != "cpu":
        raise InputError(
            "This study timed its updates on a GPU, real or simulated, and says nothing of a "
            "machine without one. Run a study with learner.device=cpu."
        )
    for count in learners:
        if not costs.knows(count):
            raise InputError(
                f"This study has not measured what learners exchange, so it cannot predict "
                f"{counted(count, 'learner')}. Run one with --vary learner.count=1,2."
            )
        if example.batch_size % count:
            raise InputError(f"{count} learners cannot share a batch of {example.batch_size}.")
        if gpus is not None and example.device != "cpu" and count > gpus:
            raise InputError(f"{count} learners need a GPU each. Give --gpus {count}.")


def _caveats(costs: Costs, gpus: int | None) -> Iterator[str]:
    for role in ("shard", "store"):
        if role in costs.cpu_cores and not costs.cpu_cores[role].prices["steps"]:
            yield (
                f"What a step costs the {role} was too small to measure "
                f"({costs.example.setup.workload}), so the model never lets the {role} limit. "
                "A study with more actors or longer --seconds would show it."
            )
    if costs.example.device == "cpu":
        yield (
            f"This study's learner ran on the CPU with learner.threads="
            f"{costs.example.learner_threads}. The predictions keep that, and use no GPU."
        )
    elif gpus and gpus != gpus_of(costs) and not costs.knows(gpus):
        yield (
            "This study measured one number of learners, and the recommendation keeps it. "
            "To weigh others, run a study with --vary learner.count=1,2."
        )


def predict(
    study: str | os.PathLike[str],
    *,
    actors: Sequence[int] = (),
    shards: Sequence[int] = (),
    learners: Sequence[int] = (),
    cores: int | None = None,
    gpus: int | None = None,
) -> Forecast:
    """Predicts rates from a study's measurements and recommends counts, as `paceline predict` does.

    Args:
        study: A study's folder. It need not have finished.
        actors: The numbers of actors to predict. By default they are those that were measured.
        shards: The numbers of shards to predict, likewise.
        learners: The numbers of learners to predict, likewise.
        cores: The cores of the machine or cluster. By default they are the study's.
        gpus: Its GPUs, each of which can take a learner. By default they are the study's.

    Returns:
        The forecast. Without any counts it has only `recommendations` and `checks`.
    """
    asked = {"--actors": actors, "--shards": shards, "--learners": learners}
    _check_numbers({**asked, "--cores": [cores], "--gpus": [gpus]})
    record = Record.open(study)
    if not (workloads := by_workload(record.samples).values()):
        raise InputError(
            f"{study} has no measurement with CPU times, which the model needs. Run the study, "
            "in a new folder if it is from an earlier release."
        )
    grids = []
    for costs in map(fit_costs, workloads):
        _check_fit(costs, learners, gpus)
        measured = zip(*costs.measured, strict=True)
        axes = [sorted({*(own or was)}) for own, was in zip(asked.values(), measured, strict=True)]
        if (size := len(axes[0]) * len(axes[1]) * len(axes[2])) > MOST_POINTS:
            raise InputError(f"These counts make {size:,} points, and the limit is {MOST_POINTS}.")
        grids.append((costs, [*product(*axes)] if any(asked.values()) else []))
    checks = [check for samples in workloads for check in check_by_leaving_out(samples)]
    predictions, provisioned, advice, caveats = [], [], [], list[str]()
    for costs, grid in grids:
        own_cores = cores or costs.example.cores
        predictions += [predict_at(costs, Counts(*counts), own_cores) for counts in grid]
        provisioned += [provision(costs, *pair) for pair in sorted({(a, n) for a, _, n in grid})]
        advice.append(recommend(costs, own_cores, gpus or gpus_of(costs)))
        caveats += _caveats(costs, gpus)
    lines = [*map(wording.prediction_line, predictions)]
    lines += ["With as many shards and cores as those actors can use:"] * bool(provisioned)
    lines += [*map(wording.prediction_line, provisioned), *map(wording.recommendation_line, advice)]
    lines += [wording.check_line(checks), *wording.machine_warnings(record.samples)]
    text = "\n".join([*lines, *dict.fromkeys(caveats)])
    return Forecast(predictions, provisioned, advice, checks, text)
