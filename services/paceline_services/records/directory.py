"""A run directory: its layout, and the lock that gives it one driver."""

import fcntl
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from paceline_base.errors import InputError
from paceline_services.records.card_file import remove_card
from paceline_services.system.files import write_json

Status = dict[str, Any]  # As in `status.json` and `summary.json`.
SUMMARY_FORMAT = 1
POLICY_FILE, BEST_POLICY_FILE = "policy.safetensors", "best-policy.safetensors"
ENCODER_FILE = "encoder.safetensors"
_LOCK_PATIENCE_SECONDS = 1.0  # `paceline status` holds the lock for an instant.
_COUNTERS = (
    *("frames", "agent_steps", "updates", "wall_seconds"),
    *("steps_produced", "steps_stored", "steps_lost", "restarts"),
)
_SCORES = ("eval_frame", "eval_return", "eval_success", "train_return", "samples_per_insert")


class DamagedRecordError(InputError):
    """A summary or a status cannot be read."""


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config = self.path / "config.yaml"
        self.eval_csv = self.path / "eval.csv"
        self.summary = self.path / "summary.json"
        self.live_status = self.path / "status.json"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.policy = self.path / POLICY_FILE
        self.best_policy = self.path / BEST_POLICY_FILE
        self.tracker_ids = self.path / "trackers.json"
        self.encoder = self.path / ENCODER_FILE
        self.checkpoints = self.path / "checkpoints"
        self.logs = self.path / "logs"
        self.videos = self.path / "videos"
        self.pictures = self.path / "pictures"
        self.observation = self.path / "observation.png"
        self.curve = self.path / "curve.png"
        self.report = self.path / "report.html"
        self.finished = self.path / "finished"
        self._scale_request = self.path / ".scale.json"
        self._lock = self.path / ".lock"

    def require_run(self) -> None:
        if not self.config.is_file():
            raise InputError(
                f"{self.path} is not a run: it has no config.yaml. "
                "Give the directory that a run's --out named."
            )

    def require_unused(self) -> None:
        if self.config.exists():
            raise InputError(
                f"{self.path} already holds a run. Choose another --out, or continue that one "
                "with `paceline resume`."
            )
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose another --out.")
        harmless = (self.path, self._lock, self.logs)  # Logs are only ever added to.
        ours = [path for path in vars(self).values() if path not in harmless]
        if clash := next((path for path in ours if path.exists()), None):
            raise InputError(f"A run would overwrite {clash}. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel lets go of it when the process dies, however that happens."""
        is_new = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another directory."
            ) from error
        try:
            deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
            # A file that its last holder has removed locks nothing.
            while not (_try_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink):
                if time.monotonic() > deadline:
                    raise InputError(
                        f"Another process is running {self.path}. Stop it first, or watch it "
                        "with `paceline status`."
                    )
                time.sleep(0.05)
            with suppress(OSError):  # A full disk is reported by the first write that matters.
                os.ftruncate(descriptor, 0)
                os.write(descriptor, str(os.getpid()).encode())
            try:
                yield
            finally:
                with suppress(OSError):
                    os.ftruncate(descriptor, 0)
                    if is_new and list(self.path.iterdir()) == [self._lock]:  # It was refused.
                        self._lock.unlink()
                        self.path.rmdir()
        finally:
            os.close(descriptor)

    def driver_pid(self) -> str | None:
        """Returns the id of the process that holds the run's lock, or None if none does."""
        if not self._lock.exists():
            return None
        with self._lock.open() as file:
            return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else file.read()

    def request_scale(self, actors: int | str) -> str:
        """Returns the id that the run's `scale_reply` will carry."""
        request = {"format": SUMMARY_FORMAT, "id": secrets.token_hex(8), "actors": actors}
        write_json(self._scale_request, request)
        return str(request["id"])

    def take_scale_request(self) -> dict[str, Any] | None:
        taken = self._scale_request.with_suffix(".taken")
        try:
            self._scale_request.replace(taken)  # So that a newer one is not removed unread.
        except FileNotFoundError:
            return None
        request = _read_json(taken)
        taken.unlink()
        return request

    def has_scores(self) -> bool:
        return self.eval_csv.is_file() and len(self.eval_csv.read_bytes().strip().splitlines()) > 1

    def reopen(self) -> None:
        """Marks the run as running again for a resume. Until the run reports, its status is where
        it had come to."""
        with suppress(InputError):
            if summary := _read_json(self.summary):
                write_json(self.live_status, summary | {"status": "running", "error": None})
        self.summary.unlink(missing_ok=True)
        self.report.unlink(missing_ok=True)
        remove_card(self.path)  # Its scores would be those of weights that are about to change.

    def last_record(self) -> Status:
        # Twice, since each of the two is removed once the other has been written.
        for path in (self.summary, self.live_status) * 2:
            if record := _read_json(path):
                return record
        return {"format": SUMMARY_FORMAT}

    def read_status(self) -> Status:
        """A live run's latest status, or how the run ended."""
        self.require_run()
        driver, record = self.driver_pid(), self.last_record()
        if "status" not in record:  # With scores, its record was lost; without, it is starting.
            count = None if self.has_scores() else 0
            record = dict.fromkeys(_COUNTERS, count) | dict.fromkeys(_SCORES) | record
        stale = {"workers": [], "actors_running": 0, "metrics_url": None}
        if driver is not None and driver != str(record.get("driver_pid")):
            return record | stale | {"status": "running"}  # A new driver, yet to report.
        if driver is None and record.get("status", "running") == "running":
            return record | stale | {"status": "interrupted"}  # Killed.
        return record


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_json(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedRecordError(
            f"{path} is damaged. `paceline resume` writes it again from the last checkpoint."
        ) from None
    if version > SUMMARY_FORMAT:
        raise InputError(f"{path} has format {version}, from a newer Paceline. Upgrade Paceline.")
    return content
