"""The tables and figures of the study whose model the manual checks."""

from functools import cache

from figures.markers import RESULTS, Rows, span, table
from paceline.studies.findings import Study, findings_of
from paceline.studies.predicting import predict
from paceline.studies.record import Record
from paceline.studies.wording import check_line, machine_warnings

_FOLDER = RESULTS / "studies" / "two-axes"


@cache
def _study() -> Study:
    record = Record.open(_FOLDER)
    if warnings := [*machine_warnings(record.samples)]:
        raise ValueError(f"The manual cannot show {_FOLDER}. {' '.join(warnings)}")
    return findings_of(record)


def _envs() -> dict[str, int]:
    return {point.setup.workload: point.varied["actor.envs"] for point in _study().points}


@table
def checked_study() -> Rows:
    for point, check in zip(_study().points, _study().checks, strict=True):
        interval = span(point.interval("frames_per_second") or ())
        measured = f"{point.frames_per_second:,.0f} ({interval})" + " *" * bool(point.unsettled)
        cores, predicted = f"{point.median('cpu_cores'):.2f}", check.prediction
        rate = f"{predicted.frames_per_second:,.0f}"
        counts = point.varied["actor.envs"], point.actors
        yield *counts, measured, cores, rate, f"{check.error:+.0%}", predicted.bottleneck


@table
def predicted_fleets() -> Rows:
    for run in predict(_FOLDER, actors=[128, 400, 1000]).provisioned:
        rate = f"{run.frames_per_second / 1e6:.2g}M"
        traffic = f"{run.network_bytes_per_second / 1e6:,.0f} MB/s"
        counts = _envs()[run.workload], f"{run.actors:,}"
        yield *counts, rate, run.bottleneck, run.shards, f"{run.cores:,.0f}", traffic


def figures() -> dict[str, object]:
    return {"study_check": check_line(_study().checks)}
