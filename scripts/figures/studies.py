"""The table of the scaling study, and the check of the model that predicts from studies."""

import json
import shlex
from collections.abc import Iterable
from functools import cache

from figures.markers import RESULTS, Rows, span, table
from paceline.studies.design import ENDLESS_SETTINGS, OWN_SETTINGS
from paceline.studies.findings import findings_of, points_of
from paceline.studies.record import Record
from paceline.studies.wording import check_line, machine_warnings, machines_of


@cache
def _record(name: str) -> Record:
    record = Record.open(RESULTS / "studies" / name)
    if warnings := [*machine_warnings(record.samples)]:
        raise ValueError(f"The manual cannot show {record.folder}. {' '.join(warnings)}")
    return record


def _as_typed(values: Iterable[object]) -> str:
    return ",".join(dict.fromkeys(v if isinstance(v, str) else json.dumps(v) for v in values))


def _command(record: Record) -> str:
    """Returns the command that makes this study again."""
    points, (settle_seconds, seconds) = points_of(record), record.identity["seconds"]
    words = ["paceline", "study", record.identity["task"]]
    for flag, column in (("--actors", "actors"), ("--shards", "shards"), ("--modes", "mode")):
        words += [flag, _as_typed(getattr(point, column) for point in points)]
    for key in record.keys:
        words += ["--vary", f"{key}={_as_typed(point.varied[key] for point in points)}"]
    words += ["--repeats", str(points[0].repeats), "--seconds", f"{seconds:g}"]
    words += ["--settle-seconds", f"{settle_seconds:g}", "--out", "studies/scaling"]
    for key, value in record.identity["settings"].items():
        if key == "preset":
            words += ["--preset", value]
        elif key not in ENDLESS_SETTINGS | OWN_SETTINGS:
            words.append(f"{key}={_as_typed([value])}")
    return shlex.join(words)


@table
def scaling_study() -> Rows:
    for point in points_of(_record("scaling")):
        extremes = span((point.frames_per_second_min, point.frames_per_second_max))
        frames = f"{point.frames_per_second:,.0f} ({extremes})"
        updates = f"{point.updates_per_second:,.1f}"
        yield point.setup.label, point.actors, frames, updates, point.bottleneck


def figures() -> dict[str, object]:
    scaling = _record("scaling")
    return {
        "study_machine": "".join(f" ({machine})" for machine in machines_of(scaling.samples)),
        "study_command": f"`{_command(scaling)}`",
        "study_check": check_line(findings_of(_record("two-axes")).checks),
    }
