"""A real Prometheus that follows some runs, through restarts that change their ports."""

import json
import shutil
import socket
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paceline_base.errors import InputError, RunFailedError
from paceline_services.dashboards.panels import graph_query_string
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically
from paceline_services.system.processes import start_child

PROGRAM = "prometheus"
ALERTS = Path(__file__).parents[1] / "monitoring" / "alerts.yaml"
_START_SECONDS = 60
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def scrape_targets(runs: Sequence[RunDirectory]) -> list[dict[str, Any]]:
    """Returns the runs' targets for Prometheus's service discovery. A run is labelled by its name,
    or by its path if two share one."""
    names, targets = [run.path.name for run in runs], []
    for run in runs:
        with suppress(InputError):  # It has not begun yet.
            if url := run.read_status().get("metrics_url"):
                label = run.path.name if names.count(run.path.name) == 1 else str(run.path)
                targets.append({"targets": [urlsplit(url).netloc], "labels": {"run": label}})
    return targets


def prometheus_config(scrape_seconds: int) -> dict[str, Any]:
    return {
        "global": dict.fromkeys(("scrape_interval", "evaluation_interval"), f"{scrape_seconds}s"),
        "rule_files": [ALERTS.name],
        "scrape_configs": [
            {
                "job_name": "paceline",
                "file_sd_configs": [{"files": ["targets.json"], "refresh_interval": "5s"}],
                # The port changes on resume, and should not split the series.
                "relabel_configs": [{"source_labels": ["run"], "target_label": "instance"}],
            }
        ],
    }


class Prometheus:
    def __init__(self, runs: Sequence[RunDirectory], folder: Path, port: int, scrape_seconds: int):
        if shutil.which(PROGRAM) is None:
            raise InputError(f"{PROGRAM} is not on PATH. Run: sudo apt-get install prometheus")
        self._runs, self._folder = runs, folder
        self._targets: list[dict[str, Any]] | None = None
        try:
            with socket.create_server(("127.0.0.1", port)) as placeholder:
                self.port = placeholder.getsockname()[1]
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Try --port 0."
            ) from None
        self.url = f"http://127.0.0.1:{self.port}"
        config = json.dumps(prometheus_config(scrape_seconds), indent=1)  # JSON is YAML.
        write_atomically(folder / "prometheus.yml", config.encode())
        write_atomically(folder / ALERTS.name, ALERTS.read_bytes())
        self._write_targets()

    def _write_targets(self) -> None:
        if (targets := scrape_targets(self._runs)) != self._targets:
            write_atomically(self._folder / "targets.json", json.dumps(targets).encode())
            self._targets = targets

    def _answers(self, path: str) -> bool:
        try:
            _direct.open(self.url + path, timeout=2).close()
        except OSError:
            return False
        return True

    @contextmanager
    def running(self) -> Iterator[None]:
        command = [PROGRAM, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address=127.0.0.1:{self.port}")
        with (self._folder / "prometheus.log").open("wb") as log:
            self._process = start_child(command, cwd=self._folder, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not self._answers("/-/ready"):
                self.follow()
                if time.monotonic() > deadline:
                    raise RunFailedError(f"Prometheus did not get ready in {_START_SECONDS} s.")
                time.sleep(0.1)
            yield
        finally:
            self._process.terminate()
            self._process.wait()

    def follow(self) -> None:
        """Call every second or so."""
        if self._process.poll() is not None:
            log = (self._folder / "prometheus.log").read_text(errors="replace")
            raise RunFailedError(f"Prometheus stopped. Its log ends:\n{log[-1500:]}")
        self._write_targets()

    @property
    def graph_link(self) -> str:
        # Debian's build has the classic page alone.
        page = "/classic/graph" if self._answers("/classic/graph") else "/graph"
        return f"{self.url}{page}?{graph_query_string()}"
