"""Training metrics: `metrics.jsonl`, and the same rows as TensorBoard events."""

import json
import time
from collections.abc import Mapping

from services.records.directory import RunDirectory
from services.records.tensorboard import header_record, scalars_record
from services.system.files import write_atomically

METRICS_FORMAT = 1


def _event(row: Mapping[str, float]) -> bytes:
    scalars = {name: v for name, v in row.items() if name not in ("format", "frame", "time")}
    return scalars_record(row["time"], int(row["frame"]), scalars)


class MetricsLog:
    def __init__(self, directory: RunDirectory, rows_kept: int) -> None:
        """Rows after the first `rows_kept` describe work that no checkpoint holds."""
        self._path = directory.metrics
        self._events = directory.tensorboard / "events.out.tfevents.paceline"
        rows = []
        for line in self._path.read_bytes().splitlines()[:rows_kept] if self._path.exists() else []:
            try:
                rows.append(json.loads(line))
            except ValueError:  # Cut short by a power failure.
                break
        self.rows = len(rows)
        self._last = rows[-1] if rows else {"frame": 0, "updates": 0}
        header = header_record(time.time())
        write_atomically(self._path, "".join(json.dumps(row) + "\n" for row in rows).encode())
        write_atomically(self._events, header + b"".join(map(_event, rows)))

    def accepts(self, frame: int, updates: int) -> bool:
        """Not while a restarted worker redoes what has been logged."""
        return frame > self._last["frame"] and updates >= self._last["updates"]

    def append(self, values: Mapping[str, float]) -> None:
        self._last = {"format": METRICS_FORMAT, "time": round(time.time(), 2), **values}
        with self._path.open("a") as file:
            file.write(json.dumps(self._last) + "\n")
        with self._events.open("ab") as file:
            file.write(_event(self._last))
        self.rows += 1
