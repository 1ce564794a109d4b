"""`predict`: what a study's model expects at other counts, and on another machine."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from paceline.studies import wording
from paceline.studies.costs import Costs, Counts
from paceline.studies.design import MOST_POINTS
from paceline.studies.findings import advise, gpus_of
from paceline.studies.model import Check, Prediction, by_workload, predict_at, provision
from paceline.studies.record import Record
from paceline.studies.support import CheckedModel
from paceline_base.errors import InputError
from paceline_base.names import counted

MOST_PREDICTED = 100_000  # Of actors, shards, learners, cores or GPUs.


@dataclass(frozen=True)
class Forecast:
    """What a study's model predicts. Only the rates in its `checks` were measured.

    The lists leave out each prediction that the study does not support, and `text` says why.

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
        if not costs.knows("learner", count):
            raise InputError(
                f"This study has not measured what learners exchange at or near "
                f"{counted(count, 'learner')}. Run one with --vary learner.count=1,2 or more."
            )
        if example.batch_size % count:
            raise InputError(f"{count} learners cannot share a batch of {example.batch_size}.")
        if gpus is not None and example.device != "cpu" and count > gpus:
            raise InputError(f"{count} learners need a GPU each. Give --gpus {count}.")


def _caveats(costs: Costs, gpus: int | None) -> Iterator[str]:
    if len(costs.measured_numbers("shard")) == 1:
        yield (
            "This study measured one number of shards, and a recommendation keeps it. "
            "To weigh others, run a study with --shards 1,2,4."
        )
    if costs.example.device == "cpu":
        yield (
            f"This study's learner ran on the CPU with learner.threads="
            f"{costs.example.learner_threads}. The predictions keep that, and use no GPU."
        )
    elif gpus and gpus != gpus_of(costs) and not costs.knows("learner", gpus):
        yield (
            "The recommendation weighs only numbers of learners at or near those measured. "
            "To weigh others, run a study with --vary learner.count=1,2 or more."
        )


def _forecast(
    model: CheckedModel, grid: Sequence[tuple[int, ...]], cores: int | None, gpus: int | None
) -> Forecast:
    """Returns one workload's part of a forecast. The first line is about the grid's first point."""
    costs, lines = model.costs, list[str]()

    def supported(
        predictions: Iterable[Prediction], asked: Callable[[Prediction], str]
    ) -> Iterator[Prediction]:
        for prediction in predictions:
            if objection := model.objection(prediction):
                lines.append(
                    f"No prediction for {asked(prediction)} ({prediction.workload}). {objection}"
                )
            else:
                lines.append(wording.prediction_line(prediction))
                yield prediction

    cores = cores or costs.example.cores
    predictions = [
        *supported((predict_at(costs, Counts(*at), cores) for at in grid), wording.counts_text)
    ]
    pairs = sorted({(prediction.actors, prediction.learners) for prediction in predictions})
    lines += ["With as many shards and cores as those actors can use:"] * bool(pairs)
    roomy = (provision(costs, *pair) for pair in pairs)
    provisioned = [*supported(roomy, lambda prediction: counted(prediction.actors, "actor"))]
    advice, line = advise(model, cores, gpus or gpus_of(costs))
    return Forecast(predictions, provisioned, advice, model.checks, "\n".join([*lines, line]))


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

    Raises:
        InputError: Counts were given, and the study supports a prediction at none of them.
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
    for model in map(CheckedModel, workloads):
        _check_fit(model.costs, learners, gpus)
        measured = zip(*model.costs.measured, strict=True)
        axes = [sorted({*(own or was)}) for own, was in zip(asked.values(), measured, strict=True)]
        if (size := len(axes[0]) * len(axes[1]) * len(axes[2])) > MOST_POINTS:
            raise InputError(f"These counts make {size:,} points, and the limit is {MOST_POINTS}.")
        grids.append((model, [*product(*axes)] if any(asked.values()) else []))
    forecasts = [_forecast(model, grid, cores, gpus) for model, grid in grids]
    predictions = [prediction for own in forecasts for prediction in own.predictions]
    if any(asked.values()) and not predictions:
        raise InputError("\n".join(own.text.partition("\n")[0] for own in forecasts))
    checks = [check for own in forecasts for check in own.checks]
    lines = [own.text for own in forecasts]
    lines += [wording.check_line(checks), *wording.machine_warnings(record.samples)]
    lines += dict.fromkeys(line for model, _ in grids for line in _caveats(model.costs, gpus))
    provisioned = [prediction for own in forecasts for prediction in own.provisioned]
    advice = [prediction for own in forecasts for prediction in own.recommendations]
    return Forecast(predictions, provisioned, advice, checks, "\n".join(lines))
