"""Training metrics: `metrics.jsonl`, and the same rows as TensorBoard events."""

import io
import json
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from paceline_base.errors import InputError
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically

METRICS_FORMAT = 1


def read_metrics(path: Path) -> list[dict[str, float]]:
    """Returns the rows of a `metrics.jsonl`, less a last one that is still being written."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
            is_newer = row.pop("format", METRICS_FORMAT) > METRICS_FORMAT
            if not is_newer:
                counters = {name: int(row[name]) for name in ("frame", "updates")}
                rows.append({name: float(value) for name, value in row.items()} | counters)
        except (ValueError, KeyError, TypeError, AttributeError):
            if not line.strip() or not line.endswith(b"\n"):
                continue
            raise InputError(
                f"{path} is damaged on line {number}. Restore it, or delete that line."
            ) from None
        if is_newer:
            raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
    return rows


def _records(*events: Event) -> bytes:
    """TensorBoard's own file writer would hide a full disk, so it writes to memory."""
    writer = RecordWriter(buffer := io.BytesIO())
    for event in events:
        writer.write(event.SerializeToString())
    return buffer.getvalue()


def _event(row: Mapping[str, float]) -> Event:
    names = (name for name in row if name not in ("format", "frame", "time"))
    summary = Summary(value=[Summary.Value(tag=name, simple_value=row[name]) for name in names])
    return Event(wall_time=row["time"], step=int(row["frame"]), summary=summary)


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
        header = Event(wall_time=time.time(), file_version="brain.Event:2")
        write_atomically(self._path, "".join(json.dumps(row) + "\n" for row in rows).encode())
        write_atomically(self._events, _records(header, *map(_event, rows)))

    def accepts(self, frame: int, updates: int) -> bool:
        """Returns whether a row should be logged, which it should not while a restarted worker
        redoes what has been."""
        return frame > self._last["frame"] and updates >= self._last["updates"]

    def append(self, values: Mapping[str, float]) -> None:
        self._last = {"format": METRICS_FORMAT, "time": round(time.time(), 2), **values}
        with self._path.open("a") as file:
            file.write(json.dumps(self._last) + "\n")
        with self._events.open("ab") as file:
            file.write(_records(_event(self._last)))
        self.rows += 1
