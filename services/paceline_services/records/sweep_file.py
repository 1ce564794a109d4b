"""`sweep.json`: which jobs a sweep has, with what settings, and why any failed."""

import json
from pathlib import Path
from typing import Any

from paceline_base.errors import InputError

SWEEP_FORMAT = 1
LEDGER = "sweep.json"
Record = dict[str, Any]
JOB_FIELDS = ("stage", "command", "task", "method", "seed", "options")


def read_records(folder: Path) -> dict[str, Record]:
    """Returns the records of a sweep's jobs, by each job's folder."""
    path = folder / LEDGER
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= SWEEP_FORMAT:
            keys = (*JOB_FIELDS, "error")
            return {name: {key: job[key] for key in keys} for name, job in stored["jobs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Restore it, or choose another --out.") from None
    raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
