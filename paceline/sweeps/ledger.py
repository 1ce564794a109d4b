"""Keeps `sweep.json` up to date, and tells how far each job has come."""

from pathlib import Path

from paceline.sweeps.job import RUN_COMMANDS, Job
from paceline_base.errors import InputError
from paceline_replay.datasets.store import INDEX
from paceline_services.records.directory import RunDirectory
from paceline_services.records.evaluation_file import EVALUATION_FILE
from paceline_services.records.sweep_file import (
    JOB_FIELDS,
    LEDGER,
    SWEEP_FORMAT,
    Record,
    read_records,
)
from paceline_services.system.files import write_json

_LAST_FILES = {"probe": "probe.json", "eval": EVALUATION_FILE}  # Other tools write a dataset.


class Ledger:
    def __init__(self, folder: Path, jobs: list[Job]) -> None:
        """Refuses to go on with a job that has begun under other settings. Writes nothing."""
        self.folder = folder
        if (folder / LEDGER).exists():
            self._records = {n: r for n, r in read_records(folder).items() if self._has_begun(n)}
        elif folder.is_file() or any(path.name != ".lock" for path in folder.glob("*")):
            raise InputError(f"{folder} holds files, and no sweep. Choose another --out.")
        else:
            self._records = {}
        for job in jobs:
            record: Record = {key: getattr(job, key) for key in JOB_FIELDS} | {"error": None}
            now, then = (
                {"command": version["command"], **version["options"]}
                for version in (record, self._records.get(job.name, record))
            )
            if changed := [key for key in now | then if now.get(key) != then.get(key)]:
                raise InputError(
                    f"{folder / job.name} was begun with {changed[0]}={then.get(changed[0])}, not "
                    f"{now.get(changed[0])}. Change it back, or choose another --out."
                )
            for need in job.needs:
                if self._has_begun(job.name) and not self._has_begun(need.name):
                    raise InputError(
                        f"{folder / job.name} was made from {need.name}, which is gone and would "
                        "be made anew. Restore that, or move this out of the sweep."
                    )
            self._records[job.name] = record

    def _has_begun(self, name: str) -> bool:
        return any(path.name != ".lock" for path in (self.folder / name).glob("*"))

    def save(self) -> None:
        write_json(self.folder / LEDGER, {"format": SWEEP_FORMAT, "jobs": self._records})

    def fail(self, job: Job, error: str) -> None:
        self._records[job.name]["error"] = error
        self.save()

    def progress(self, job: Job) -> tuple[bool, float]:
        """Returns whether a job is finished, and the share of it that is done."""
        path = self.folder / job.name
        if job.command not in RUN_COMMANDS:
            is_finished = (path / _LAST_FILES.get(job.command, INDEX)).exists()
            return is_finished, float(is_finished)
        try:
            status = RunDirectory(path).last_record()
        except InputError:  # Its resume will say what is wrong.
            return False, 0.0
        unit = status.get("curve_unit", "frames")
        share = status.get(unit, 0) / status.get(f"total_{unit}", 1)
        return status.get("status") == "finished", min(share, 1.0)
