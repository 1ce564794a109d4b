"""Copies a run's metrics, scores and videos to Weights & Biases and MLflow."""

import json
import logging
import os
import queue
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from paceline_services.planning.config import LogConfig
from paceline_services.records.callbacks import Callback
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_json

log = logging.getLogger(__name__)
TRACKER_IDS_FORMAT = 1
_MOST_QUEUED_CALLS = 10_000
_CLOSING_SECONDS = 120.0


class _Wandb:
    def __init__(self, project: str, path: Path, settings: dict[str, Any], run_id: str | None):
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self.run_id = run_id or secrets.token_hex(8)
        self._video = partial(wandb.Video, format="mp4")
        self._run = wandb.init(
            project=project,
            name=path.name,
            id=self.run_id,
            dir=path,
            config=settings,
            resume="allow",
            allow_val_change=True,
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=True),
        )
        self._run.define_metric("*", step_metric="frame")  # Scores come late, so out of order.

    def log(self, frame: int, values: Mapping[str, float]) -> None:
        self._run.log({**values, "frame": frame})

    def log_video(self, frame: int, path: Path) -> None:
        self._run.log({"video": self._video(str(path)), "frame": frame})

    def close(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "failed"))


class _Mlflow:
    def __init__(self, project: str, path: Path, settings: dict[str, Any], run_id: str | None):
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        self._entities, self._client = mlflow.entities, mlflow.MlflowClient()
        if run_id is None:
            with suppress(mlflow.MlflowException):  # It exists, perhaps since a moment ago.
                self._client.create_experiment(project)
            experiment: Any = self._client.get_experiment_by_name(project)
            run_id = self._client.create_run(
                experiment.experiment_id, run_name=path.name
            ).info.run_id
            parameters = [mlflow.entities.Param(key, str(value)) for key, value in settings.items()]
            self._client.log_batch(run_id, params=parameters)
        else:  # MLflow's parameters cannot change, so a tag gives each one that a resume has.
            stored = self._client.get_run(run_id).data
            now = {f"resumed.{key}": str(value) for key, value in settings.items()}
            tags = [
                mlflow.entities.RunTag(tag, value)
                for tag, value in now.items()
                if value != stored.tags.get(tag, stored.params.get(tag.removeprefix("resumed.")))
            ]
            self._client.log_batch(run_id, tags=tags)
        self.run_id = run_id
        self._client.update_run(run_id, status="RUNNING")

    def log(self, frame: int, values: Mapping[str, float]) -> None:
        now_ms = int(1000 * time.time())
        metrics = [
            self._entities.Metric(re.sub(r"[^\w./ -]", "_", name), value, now_ms, frame)
            for name, value in values.items()
        ]
        self._client.log_batch(self.run_id, metrics)

    def log_video(self, frame: int, path: Path) -> None:
        self._client.log_artifact(self.run_id, str(path), "videos")

    def close(self, status: str) -> None:
        ending = {"finished": "FINISHED", "failed": "FAILED"}.get(status, "KILLED")
        self._client.set_terminated(self.run_id, ending)


_CLIENTS = {"wandb": _Wandb, "mlflow": _Mlflow}
_ids_lock = threading.Lock()


def _read_ids(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {"format": TRACKER_IDS_FORMAT}


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


class Tracker(Callback):
    """Sends metrics to a tracking service from a thread of its own, so that no slow or broken
    service holds up the run."""

    def __init__(self, name: str, config: LogConfig) -> None:
        self._name, self._project = name, config.project
        self._client: Any = None
        self._calls: queue.Queue[Callable[[], None] | None] = queue.Queue(_MOST_QUEUED_CALLS)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._has_warned = False

    def _work(self) -> None:
        while call := self._calls.get():
            try:
                call()
            except Exception as error:
                self._warn(f"{type(error).__name__}: {error}")

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s may lack some of this run, whose own files are whole (%s).", self._name, problem
            )

    def _later(self, call: Callable[[], None] | None) -> None:
        try:
            self._calls.put_nowait(call)
        except queue.Full:
            self._warn("it cannot keep up")

    def _open(self, path: Path, settings: dict[str, Any]) -> None:
        """A resumed run goes on under its old id."""
        file = RunDirectory(path).tracker_ids
        known_id = _read_ids(file).get(self._name)
        self._client = _CLIENTS[self._name](self._project, path, _dotted(settings), known_id)
        with _ids_lock:
            write_json(file, _read_ids(file) | {self._name: self._client.run_id})

    def on_start(self, path: Path, settings: dict[str, Any]) -> None:
        self._thread.start()
        self._later(partial(self._open, path, settings))

    def on_metrics(self, metrics: dict[str, float]) -> None:
        values = {k: v for k, v in metrics.items() if k != "frame" and not k.startswith("eval_")}
        self._later(lambda: self._client.log(int(metrics["frame"]), values))

    def on_evaluation(self, scores: dict[str, Any]) -> None:
        frame, values = scores["eval_frame"], dict[str, float]()
        for task, means in {"": scores, **scores.get("eval_by_task", {})}.items():
            names = (name for name in ("eval_return", "eval_success") if means[name] is not None)
            values |= {f"{name}/{task}".rstrip("/"): means[name] for name in names}
        self._later(lambda: self._client.log(frame, values))
        if scores["video"]:
            self._later(lambda: self._client.log_video(frame, scores["video"]))

    def on_end(self, summary: dict[str, Any]) -> None:
        self._later(lambda: self._client.close(summary["status"]))
        self._later(None)
        self._thread.join(_CLOSING_SECONDS)
        if self._thread.is_alive():
            self._warn(f"it did not answer in {_CLOSING_SECONDS:g} s")
