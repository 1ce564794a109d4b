"""How far a study has come, for `paceline status`."""

import os
from typing import Any

from paceline.studies import wording
from paceline.studies.record import STUDY_FORMAT, Record
from paceline_services.records.directory import RunDirectory

_LATEST_LINES = 5


def study_status(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns a study's state, what it has measured of what it plans, and its latest results."""
    is_running = RunDirectory(folder).driver_pid() is not None
    record = Record.open(folder)
    left = len(record.missing(record.samples))
    targets_left = 0 if record.target_score is None else len(record.missing(record.target_runs))
    # Format 1 kept no plan, so only its table shows that a study came to its end.
    is_complete = not (left or targets_left) and (record.folder / "study.csv").exists()
    latest = [*map(wording.sample_line, record.samples)]
    latest += map(wording.target_run_line, record.target_runs)
    return {
        "format": STUDY_FORMAT,
        "status": "running" if is_running else "finished" if is_complete else "interrupted",
        "workflow": "study",
        "task": record.identity["task"],
        "points": len({(sample.setup, sample.actors) for sample in record.samples}),
        "total_points": len(
            {(setup, actors) for setup, counts in record.counts.items() for actors in counts}
            | {(sample.setup, sample.actors) for sample in record.samples}
        ),
        "measurements": len(record.samples),
        "total_measurements": len(record.samples) + left,
        "target_runs": len(record.target_runs),
        "total_target_runs": len(record.target_runs) + targets_left,
        "latest": latest[-_LATEST_LINES:],
    }


def describe_study(status: dict[str, Any]) -> list[str]:
    done = (
        f"{status['status'].capitalize()} study of {status['task']}: {status['measurements']:,} of "
        f"{status['total_measurements']:,} measurements, at {status['points']:,} of "
        f"{status['total_points']:,} points"
    )
    if status["total_target_runs"]:
        done += f"; {status['target_runs']:,} of {status['total_target_runs']:,} runs to the target"
    advice = ["Its command continues it."] * (status["status"] == "interrupted")
    return [done, *(f"  {line}" for line in status["latest"]), *advice]
