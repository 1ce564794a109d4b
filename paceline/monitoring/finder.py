"""Finds the runs in some folders, again and again, as they start and end."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from paceline.monitoring.labels import Labeller
from paceline_base.errors import InputError
from paceline_replay.datasets.store import INDEX
from paceline_services.dashboards.watched_run import WatchedRun
from paceline_services.records.directory import RunDirectory

log = logging.getLogger(__name__)
MOST_FOLDERS = 100_000
_FILES_OF_A_RUN = {".lock", "status.json", "summary.json"}  # A project can have a config.yaml too.


class RunFinder:
    def __init__(self, folders: Sequence[str | os.PathLike[str]]) -> None:
        given = [Path(folder).expanduser() for folder in folders]
        if missing := next((folder for folder in given if not folder.is_dir()), None):
            raise InputError(
                f"{missing} is not a folder. Give the folder that a run's, a sweep's or a study's "
                "--out named, or one that holds it."
            )
        self._folders = list(dict.fromkeys(folder.resolve() for folder in given))
        self._labeller = Labeller(self._folders)
        self._finished: dict[Path, tuple[int, WatchedRun]] = {}  # With their summaries' times.
        self._warned_of: set[Path] = set()

    def look(self) -> list[WatchedRun]:
        """Returns the runs as they are now. One that cannot be read is left for the next look."""
        runs = []
        for path in sorted(self._run_folders()):
            try:
                runs.append(self._read(RunDirectory(path)))
            except (InputError, OSError) as error:
                if path.exists() and path not in self._warned_of:  # A study deletes some.
                    self._warned_of.add(path)
                    log.warning("%s is left out until it can be read: %s", path, error)
        return runs

    def _read(self, run: RunDirectory) -> WatchedRun:
        ended_at = run.summary.stat().st_mtime_ns if run.summary.exists() else 0
        if (known := self._finished.get(run.path)) and known[0] == ended_at:
            return known[1]
        status = run.read_status()
        watched = WatchedRun.from_status(self._labeller.labels(run), status)
        if ended_at and watched.state == "finished":  # A large sweep has thousands of these.
            self._finished[run.path] = (ended_at, watched)
        return watched

    def _run_folders(self) -> Iterator[Path]:
        seen, waiting = set[str](), list(map(str, self._folders))
        while waiting:
            if (folder := waiting.pop()) in seen:  # Links may lead in a circle.
                continue
            seen.add(folder)
            if len(seen) > MOST_FOLDERS:
                raise InputError(
                    f"{self._folders[0]} holds more than {MOST_FOLDERS:,} folders, which is the "
                    "limit. Give a folder that is closer to the runs."
                )
            with suppress(OSError), os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
                if "config.yaml" in entries and _FILES_OF_A_RUN & entries.keys():
                    yield Path(folder)
                elif INDEX not in entries:
                    waiting += [
                        os.path.realpath(entry) if entry.is_symlink() else entry.path
                        for name, entry in entries.items()
                        if not name.startswith(".") and os.path.isdir(entry)
                    ]
