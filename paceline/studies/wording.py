"""A study's results and its model's predictions in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from paceline.studies.model import TARGET_ERROR, Check, Prediction
from paceline.studies.results import TARGET_COSTS, Point
from paceline.studies.samples import Sample, TargetRun
from paceline.studies.setups import Setup
from paceline_base.names import counted

_LIMITS = {
    "actors": "the actors limit",
    "learner": "the learner limits",
    "replay": "replay limits",
    "evaluator": "the evaluator limits",
    "cores": "the cores limit",
    "inference": "the inference server limits",
    "store": "the store of weights and allowances limits",
}


def by_setup(points: Sequence[Point]) -> dict[Setup, list[Point]]:
    series = defaultdict(list)
    for point in points:
        series[point.setup].append(point)
    return dict(series)


def _series_line(setup: Setup, series: list[Point]) -> str:
    last = series[-1]
    others = [point for point in series if point.bottleneck != last.bottleneck]
    where = f" beyond {counted(others[-1].actors, 'actor')}" if others else " at every count"
    rate = f"At {counted(last.actors, 'actor')}: {last.frames_per_second:,.0f} frames/s"
    if len(series) == 1:
        return f"{setup.label}: {_LIMITS[last.bottleneck]}. {rate}."
    return (
        f"{setup.label}: {_LIMITS[last.bottleneck]}{where}. {rate}, "
        f"{last.efficiency:.0%} efficiency."
    )


def verdict(points: list[Point]) -> str:
    lines = [_series_line(setup, series) for setup, series in by_setup(points).items()]
    if crowded := [point.actors for point in points if point.oversubscribed]:
        is_from_there_on = len(crowded) == sum(point.actors >= min(crowded) for point in points)
        where = f"At {len(crowded)} of {len(points)} points"
        where = f"From {counted(min(crowded), 'actor')} on" if is_from_there_on else where
        lines.append(f"{where}, the cores are oversubscribed.")
    if unsettled := sum(bool(point.unsettled) for point in points):
        lines.append(
            f"At {unsettled} of {len(points)} points, a repeat's rate had not settled. Longer "
            "--seconds and --settle-seconds give steadier rates."
        )
    if any(point.simulated for point in points):
        lines.append(
            "The environment is simulated: it sleeps, so its actors need little of a core."
        )
    return "\n".join(lines)


def machines_of(samples: Sequence[Sample]) -> list[str]:
    return sorted({f"{s.machine}, {counted(s.cores, 'core')}" for s in samples if s.machine})


def machine_warnings(samples: Sequence[Sample]) -> Iterator[str]:
    if contended := sum(sample.is_contended for sample in samples):
        yield (
            f"Other programs filled the machine during {contended} of {len(samples)} measurements, "
            "so those rates are too low. Run the study again in a new folder, on an idle machine."
        )
    if len(machines := machines_of(samples)) > 1:
        yield f"These measurements mix machines or versions: {'; '.join(machines)}."
    if len({(s.setup, s.learner_threads) for s in samples}) > len({s.setup for s in samples}):
        yield (
            "The learner's threads differ within a series, since the study was continued with more "
            "actors or other cores. Run it again in a new folder."
        )


def _costs_text(seconds: float, frames: float, core_hours: float) -> str:
    return f"{seconds:,.0f} s, {frames:,.0f} frames and {core_hours:.3g} core-hours"


def target_lines(points: Sequence[Point], target_score: float | None) -> Iterator[str]:
    for point in points:
        if runs := point.measures.get("target_runs"):
            reached = f"{point.measures['target_runs_reached']} of {counted(int(runs), 'run')}"
            costs = [cost for name in TARGET_COSTS if (cost := point.median(name)) is not None]
            ending = f", at a median of {_costs_text(*costs)}" if costs else ": not reached"
            yield f"{point.label}: {reached} got to a score of {target_score:g}{ending}."


def sample_line(sample: Sample) -> str:
    marks = [
        *["oversubscribed"] * sample.is_oversubscribed,
        *["not settled"] * (sample.settled is False),
    ]
    return (
        f"{sample.setup.label_at(sample.actors)}, repeat {sample.repeat + 1}: "
        f"{sample.frames_per_second:,.0f} frames/s, {sample.updates_per_second:,.1f} updates/s, "
        f"limited by {sample.bottleneck}{''.join(f', {mark}' for mark in marks)}"
    )


def target_run_line(run: TargetRun) -> str:
    outcome = "reached the target after" if run.reached else "did not reach the target in"
    return (
        f"{run.setup.label_at(run.actors)}, repeat {run.repeat + 1}: {outcome} "
        f"{_costs_text(run.seconds, run.frames, run.core_hours)}"
    )


def check_line(checks: Sequence[Check]) -> str:
    if not checks:
        return "The model is unchecked: that takes two numbers of actors or of shards."
    errors = [abs(check.error) for check in checks]
    missed = sum(error > TARGET_ERROR for error in errors)
    return (
        f"With each of {len(errors)} points left out of its fit in turn, the model's predictions "
        f"are off by {fmean(errors):.1%} on average and by {max(errors):.1%} at most. "
        f"{missed or 'None'} of them {'miss' if missed > 1 else 'misses'} the target of "
        f"{TARGET_ERROR:.0%}."
    )


def counts_text(prediction: Prediction) -> str:
    actors, shards = counted(prediction.actors, "actor"), counted(prediction.shards, "shard")
    return f"{actors}, {shards} and {counted(prediction.learners, 'learner')}"


def _outcome_text(prediction: Prediction) -> str:
    multiple = prediction.times_measured_actors
    beyond = f" That is {multiple:,.1f} times the most actors measured." * (multiple > 1)
    return (
        f"{prediction.frames_per_second:,.0f} frames/s and {prediction.updates_per_second:,.1f} "
        f"updates/s, where {_LIMITS[prediction.bottleneck]}. It uses {prediction.cpu_cores:,.1f} "
        f"cores, {prediction.actor_memory_bytes / 1e9:,.1f} GB for actors and "
        f"{prediction.network_bytes_per_second / 1e6:,.1f} MB/s.{beyond}"
    )


def prediction_line(prediction: Prediction) -> str:
    return (
        f"Predicted for {counts_text(prediction)} on {counted(int(prediction.cores), 'core')} "
        f"({prediction.workload}): {_outcome_text(prediction)}"
    )


def recommendation_line(prediction: Prediction) -> str:
    return (
        f"Predicted best on {counted(int(prediction.cores), 'core')} ({prediction.workload}): "
        f"{counts_text(prediction)}, for {_outcome_text(prediction)}"
    )
