"""Writes a study's results into its folder: its tables, its figures and its page."""

from collections.abc import Sequence
from dataclasses import asdict

from paceline.reports.folder import PAGE, ReportFolder
from paceline.reports.rendering import render_page
from paceline.reports.tables import Cell, Table, show
from paceline.studies.figures import draw_figures
from paceline.studies.findings import Study, findings_of
from paceline.studies.model import Check, Prediction
from paceline.studies.record import Record
from paceline.studies.results import Point, points_table, rounded
from paceline.studies.samples import RESOURCES, TargetRun
from paceline.studies.wording import machines_of
from paceline_services.system.files import write_atomically

_GIVEN_FIELDS = ("workload", "actors", "shards", "learners", "cores", "times_measured_actors")
_MEGA = 10**6


def _table_of(rows: Sequence[dict[str, Cell]]) -> Table:
    return Table([*rows[0]] if rows else [], [[*row.values()] for row in rows])


def _predicted_cells(prediction: Prediction) -> dict[str, Cell]:
    """Returns a prediction's fields, with `predicted_` before each that the model computed."""
    return {
        name if name in _GIVEN_FIELDS else f"predicted_{name}": (
            rounded(value) if isinstance(value, float) else value
        )
        for name, value in asdict(prediction).items()
    }


def _check_cells(check: Check) -> dict[str, Cell]:
    cells = _predicted_cells(check.prediction)
    return {name: cells[name] for name in ("workload", "actors", "shards", "learners")} | {
        "measured_frames_per_second": rounded(check.frames_per_second),
        "predicted_frames_per_second": cells["predicted_frames_per_second"],
        "error": round(check.error, 4),
        "measured_bottleneck": check.bottleneck,
        "predicted_bottleneck": check.prediction.bottleneck,
    }


def _point_cells(point: Point) -> dict[str, Cell]:
    interval = point.interval("frames_per_second")
    marks = ["oversubscribed"] * point.oversubscribed + ["not settled"] * bool(point.unsettled)
    return {
        "point": point.label,
        "frames/s": point.frames_per_second,
        "95% interval": " to ".join(map(show, interval or ())),
        "updates/s": point.updates_per_second,
        "efficiency": point.efficiency,
        "bottleneck": point.bottleneck,
        "repeats": point.repeats,
        "marks": ", ".join(marks),
    }


def _role_rows(point: Point, roles: Sequence[str]) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    for role in ("total", *roles):
        prefix = "" if role == "total" else f"{role}_"
        cores, memory, network = (point.median(f"{prefix}{name}") for name in RESOURCES)
        if cores is not None and memory is not None and network is not None:
            row: dict[str, Cell] = {"point": point.label, "role": role, "CPU cores": cores}
            rows.append(row | {"memory, MB": memory / _MEGA, "network, MB/s": network / _MEGA})
    return rows


def _target_cells(run: TargetRun) -> dict[str, Cell]:
    return {
        "point": run.setup.label_at(run.actors),
        "repeat": run.repeat,
        "outcome": "reached" if run.reached else "not reached",
        "seconds": run.seconds,
        "frames": run.frames,
        "core_hours": rounded(run.core_hours),
        "best_score": run.best_score,
    }


def _tables(record: Record, found: Study) -> dict[str, Table]:
    roles = sorted({role for sample in record.samples for role in sample.usage})
    runs = sorted(found.target_runs, key=lambda run: (run.setup.order, run.actors, run.repeat))
    rows = {
        "points": [*map(_point_cells, found.points)],
        "roles": [row for point in found.points for row in _role_rows(point, roles)],
        "target-runs": [*map(_target_cells, runs)],
        "checks": [*map(_check_cells, found.checks)],
        "predictions": [*map(_predicted_cells, found.predictions)],
        "recommendations": [*map(_predicted_cells, found.recommendations)],
    }
    return {name: _table_of(own) for name, own in rows.items() if own}


def write_results(record: Record) -> Study:
    found = findings_of(record)
    figures, tables = draw_figures(found, record.samples), _tables(record, found)
    settle_seconds, seconds = record.identity["seconds"]
    machines = machines_of(record.samples)
    page = render_page(
        "studies/page.html",
        title=f"A study of {record.identity['task']}",
        subtitle="; ".join(
            [f"Each point is measured for {seconds:g} s, after {settle_seconds:g} s", *machines]
        ),
        verdict=found.verdict.splitlines(),
        figures=figures,
        tables=tables,
    )
    files: dict[str, str | bytes] = {
        f"tables/{name}.csv": own.csv() for name, own in tables.items()
    }
    for figure in figures.values():
        files |= figure.files()
    ReportFolder(record.folder).replace_with(files | {PAGE: page})
    write_atomically(record.folder / "verdict.txt", f"{found.verdict}\n".encode(errors="replace"))
    write_atomically(record.folder / "study.png", figures["rates"].png)
    table = points_table(found.points, record.keys).csv()
    write_atomically(record.folder / "study.csv", table.encode(errors="replace"))
    return found
