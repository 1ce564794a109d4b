"""Turns a study's samples into its points and their table."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any

import numpy as np

from paceline.reports.intervals import band
from paceline.reports.tables import Cell, Table
from paceline.studies.design import ACTORS_KEY, SHARDS_KEY
from paceline.studies.samples import RESOURCES, Sample, TargetRun
from paceline.studies.setups import Setup, value_text

# The column of each cost of reaching the target score, and its field in a `TargetRun`.
TARGET_COSTS = {f"{cost}_to_target": cost for cost in ("seconds", "frames", "core_hours")}
# The column of each share of the time, and the stages that it sums.
STAGE_SHARES = {
    "actor_step_share": ("actor_step",),
    "actor_send_share": ("actor_send",),
    "actor_sync_share": ("actor_sync",),
    "actor_wait_share": ("actor_wait",),
    "shard_serve_share": ("shard_serve",),
    "learner_update_share": ("learner_update",),
    "learner_draw_share": ("learner_draw",),
    "learner_wait_share": ("learner_wait_batch", "learner_wait_steps"),
}
_WITH_INTERVALS = ("frames_per_second", "updates_per_second", "cpu_cores", *TARGET_COSTS)
_SIGNIFICANT_DIGITS = 4
_FRAMES_PER_MILLION, _SECONDS_PER_HOUR = 10**6, 3600


@dataclass(frozen=True)
class Point:
    """A point is one combination of settings. Its numbers are medians over the repeats.

    Attributes:
        efficiency: Frames a second for each actor, over the same at the fewest actors.
        unsettled: Whether the rate of any repeat was still changing. None: it was not measured.
        varied: The value of each varied setting.
        measures: Every further column of `study.csv`, such as `cpu_cores`.
        by_repeat: The repeats' own values of each measured column. A run that never reached the
            target score has infinite costs.
    """

    mode: str
    actors: int
    shards: int
    frames_per_second: float
    updates_per_second: float
    efficiency: float
    policy_lag: float
    bottleneck: str
    oversubscribed: bool
    frames_per_second_min: float
    frames_per_second_max: float
    repeats: int
    simulated: bool
    unsettled: bool | None = None
    varied: dict[str, Any] = field(default_factory=dict)
    measures: dict[str, float | None] = field(default_factory=dict)
    by_repeat: dict[str, list[float]] = field(default_factory=dict)

    @property
    def setup(self) -> Setup:
        return Setup(self.mode, self.shards, self.varied)

    @property
    def label(self) -> str:
        return self.setup.label_at(self.actors)

    def median(self, column: str) -> float | None:
        return _median(self.by_repeat.get(column, []))

    def interval(self, column: str) -> tuple[float, float] | None:
        return _interval(self.by_repeat.get(column, []))


def _median(values: Sequence[float]) -> float | None:
    """Returns None if there are no values, or if half or more of them are infinite."""
    return middle if values and math.isfinite(middle := median(values)) else None


def _interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Returns Student's 95% interval of the mean, if the values are finite and differ."""
    if not values or not np.isfinite(values).all():
        return None
    low, high = band(np.array(values, dtype=float), bounds=(0, np.inf)).tolist()
    return None if math.isnan(low) else (low, high)


def rounded(value: float | None) -> float | None:
    """Returns a measurement with four significant digits, or as a whole number if it is larger."""
    if value is None:
        return None
    is_large = value >= 10**_SIGNIFICANT_DIGITS
    return round(value) if is_large else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _measured(sample: Sample) -> dict[str, float | None]:
    values: dict[str, float | None] = {
        "frames_per_second": sample.frames_per_second,
        "updates_per_second": sample.updates_per_second,
        **{resource: sample.used(resource) for resource in RESOURCES},
        "gpu_busy": sample.gpu_busy,
    }
    if (cores := sample.used("cpu_cores")) is not None:
        hours = _FRAMES_PER_MILLION / sample.frames_per_second / _SECONDS_PER_HOUR
        values["core_hours_per_million_frames"] = cores * hours
        values["other_programs_cpu_cores"] = sample.other_cores
    values |= sample.quantiles
    processes = {"actor": sample.actors, "shard": sample.shards, "learner": sample.learners}
    for column, stages in STAGE_SHARES.items():
        spent = sum(sample.stage_seconds_per_second.get(stage, 0) for stage in stages)
        values[column] = spent / processes[column.partition("_")[0]]
    for resource in RESOURCES:
        values |= {f"{role}_{resource}": own[resource] for role, own in sample.usage.items()}
    return values


def _by_repeat(samples: list[Sample], runs: list[TargetRun]) -> dict[str, list[float]]:
    columns: dict[str, list[float]] = defaultdict(list)
    for sample in samples:
        for column, value in _measured(sample).items():
            columns[column] += [] if value is None else [value]
    for run in runs:
        for column, cost in TARGET_COSTS.items():
            columns[column].append(getattr(run, cost) if run.reached else math.inf)
    return dict(columns)


def _measures(by_repeat: dict[str, list[float]], runs: list[TargetRun]) -> dict[str, float | None]:
    measures: dict[str, float | None] = {}
    for column, values in by_repeat.items():
        if column not in Point.__annotations__:
            measures[column] = rounded(_median(values))
        if column in _WITH_INTERVALS:
            low, high = _interval(values) or (None, None)
            measures |= {f"{column}_low": rounded(low), f"{column}_high": rounded(high)}
    if runs:
        measures["target_runs"] = len(runs)
        measures["target_runs_reached"] = sum(run.reached for run in runs)
    return measures


def summarise(
    samples: Iterable[Sample], simulated: bool, target_runs: Iterable[TargetRun] = ()
) -> list[Point]:
    """Returns the points in the order of their settings, each from all of its repeats."""
    groups: dict[tuple[Setup, int], list[Sample]] = defaultdict(list)
    runs_at: dict[tuple[Setup, int], list[TargetRun]] = defaultdict(list)
    for sample in sorted(samples, key=lambda one: (one.setup.order, one.actors, one.repeat)):
        groups[sample.setup, sample.actors].append(sample)
    for run in target_runs:
        runs_at[run.setup, run.actors].append(run)
    points, first_rates = [], dict[Setup, float]()
    for (setup, actors), repeats in groups.items():
        by_repeat = _by_repeat(repeats, runs := runs_at[setup, actors])
        rates = by_repeat["frames_per_second"]
        for_each = median(rates) / actors
        settled = [sample.settled for sample in repeats if sample.settled is not None]
        task = setup.varied.get("task")
        points.append(
            Point(
                mode=setup.mode,
                actors=actors,
                shards=setup.shards,
                frames_per_second=round(median(rates), 1),
                updates_per_second=round(median(by_repeat["updates_per_second"]), 2),
                efficiency=round(for_each / first_rates.setdefault(setup, for_each), 3),
                policy_lag=round(median(s.policy_lag for s in repeats), 1),
                bottleneck=Counter(s.bottleneck for s in repeats).most_common(1)[0][0],
                oversubscribed=any(sample.is_oversubscribed for sample in repeats),
                frames_per_second_min=round(min(rates), 1),
                frames_per_second_max=round(max(rates), 1),
                repeats=len(repeats),
                simulated=task.startswith("simulated:") if task else simulated,
                unsettled=not all(settled) if settled else None,
                varied=setup.varied,
                measures=_measures(by_repeat, runs),
                by_repeat=by_repeat,
            )
        )
    return points


def value_cell(value: Any) -> Cell:
    """Returns a setting's value for a table, where a number stays a number."""
    return value if type(value) in (int, float) else value_text(value)


def points_table(points: list[Point], keys: Sequence[str]) -> Table:
    """Returns the table of `study.csv`. `keys` are the varied settings."""
    rows = []
    for point in points:
        row = asdict(point)
        settings = row.pop("varied") | {ACTORS_KEY: point.actors, SHARDS_KEY: point.shards}
        del row["by_repeat"], row["measures"]
        rows.append(row | {key: value_cell(settings[key]) for key in keys} | point.measures)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return Table(columns, [[row.get(column) for column in columns] for row in rows])
