"""`sweep.json`: which jobs a sweep has, with what settings, and why any failed."""

import json
from pathlib import Path
from typing import Any

from paceline.sweeps.grid import RUN_COMMANDS, Job
from replay.datasets.store import INDEX
from replay.settings import InputError
from services.files import write_json
from services.records.directory import RunDirectory

SWEEP_FORMAT = 1
LEDGER = "sweep.json"
Record = dict[str, Any]
_FIELDS = ("stage", "command", "task", "method", "seed", "options")


def read_records(folder: Path) -> dict[str, Record]:
    """By each job's folder."""
    path = folder / LEDGER
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= SWEEP_FORMAT:
            keys = (*_FIELDS, "error")
            return {name: {key: own[key] for key in keys} for name, own in stored["jobs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Restore it, or choose another --out.") from None
    raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")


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
            record: Record = {key: getattr(job, key) for key in _FIELDS} | {"error": None}
            now, then = (
                {"command": own["command"], **own["options"]}
                for own in (record, self._records.get(job.name, record))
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
        """Whether it is finished, and the share of it that is done."""
        path = self.folder / job.name
        if job.command not in RUN_COMMANDS:
            is_finished = (path / ("probe.json" if job.command == "probe" else INDEX)).exists()
            return is_finished, float(is_finished)
        try:
            status = RunDirectory(path).last_record()
        except InputError:  # Its resume will say what is wrong.
            return False, 0.0
        unit = status.get("curve_unit", "frames")
        share = status.get(unit, 0) / status.get(f"total_{unit}", 1)
        return status.get("status") == "finished", min(share, 1.0)
