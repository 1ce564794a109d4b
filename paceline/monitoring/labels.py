"""The labels of a run's series: its name, task, method and seed, and its place in an experiment."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from paceline.reports.groups import is_incidental
from paceline.settings.reading import Flat, read_config
from paceline_services.records.directory import RunDirectory
from paceline_services.records.sweep_file import LEDGER, Record, read_records

_SAMPLES, _POINT = "samples.json", "point.json"  # In a study's folder, and in each of its runs.
_CHECKSUM_DIGITS = 6


class Labeller:
    """No run's labels depend on another run, so a series is never split by one that starts."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = sorted(folders)  # An outer folder comes before those in it.
        self._folder_names = Counter(folder.name for folder in folders)
        self._known: dict[Path, tuple[int, dict[str, str]]] = {}  # With their configs' times.

    def labels(self, run: RunDirectory) -> dict[str, str]:
        written_at = run.config.stat().st_mtime_ns
        if run.path not in self._known or self._known[run.path][0] != written_at:
            self._known[run.path] = (written_at, self._read(run))
        return self._known[run.path][1]

    def _name(self, path: Path) -> str:
        """Returns the path from the folder that was given on, or the whole path if need be."""
        for folder in self._folders:
            if path.is_relative_to(folder) and self._folder_names[folder.name] == 1:
                return str(path.relative_to(folder.parent))
        return str(path)

    def _read(self, run: RunDirectory) -> dict[str, str]:
        settings, experiment, point = read_config(run.config), "", _point(run.path)
        names = (settings.get(f"{section}.name") for section in ("agent", "aux"))
        method = "+".join(str(name) for name in names if name not in (None, "none"))
        if found := _job(run.path):
            experiment, job = self._name(found[0]), found[1]
            method = "/".join(filter(None, (job["stage"], job["method"]))) or method
        elif (run.path.parent.parent / _SAMPLES).is_file():
            experiment = self._name(run.path.parent.parent)
        task = str(settings.get("task") or "")
        variant = ", ".join(filter(None, (experiment, task, method, point)))
        if not (found or point):  # Nothing else says which runs are seeds of one another.
            variant += f" #{_checksum(settings)}"
        labels = {"run": self._name(run.path), "experiment": experiment, "task": task}
        labels |= {"method": method, "seed": str(settings.get("seed", "")), "point": point}
        return {
            name: text.encode(errors="backslashreplace").decode()  # A path may hold any bytes.
            for name, text in (labels | {"variant": variant}).items()
        }


def _point(run: Path) -> str:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((run / _POINT).read_bytes())["label"])
    return ""


def _job(run: Path) -> tuple[Path, Record] | None:
    """Returns the folder of the sweep that made the run, with its record of the run."""
    for folder in run.parents:
        if (ledger := folder / LEDGER).is_file():
            records = _records(folder, ledger.stat().st_mtime_ns)
            if record := records.get(run.relative_to(folder).as_posix()):
                return folder, record
    return None


@lru_cache(maxsize=8)
def _records(folder: Path, _written_at: int) -> dict[str, Record]:
    return read_records(folder)


def _checksum(settings: Flat) -> str:
    telling = {k: v for k, v in settings.items() if k != "seed" and not is_incidental(k)}
    text = json.dumps(telling, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_CHECKSUM_DIGITS]
