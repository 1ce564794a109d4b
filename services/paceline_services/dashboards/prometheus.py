"""A real Prometheus that follows some runs, through restarts that change their ports."""

import json
import shutil
import socket
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paceline_base.errors import InputError, RunFailedError
from paceline_services.dashboards.experiment_metrics import describe_experiment
from paceline_services.dashboards.panels import LINKS, graph_query_string
from paceline_services.dashboards.scaling_rules import scaling_rules
from paceline_services.dashboards.watched_run import WatchedRun
from paceline_services.monitoring.exporter import Exporter
from paceline_services.planning.config import MetricsConfig
from paceline_services.system.files import write_atomically
from paceline_services.system.processes import start_child

PROGRAM = "prometheus"
ALERTS = Path(__file__).parents[1] / "monitoring" / "alerts.yaml"
_SCALING_RULES = "scaling.yaml"
_START_SECONDS = 60
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class PrometheusPort:
    """A free port on loopback, at which a Prometheus is to answer."""

    def __init__(self, port: int) -> None:
        try:
            with socket.create_server(("127.0.0.1", port)) as placeholder:
                self.port: int = placeholder.getsockname()[1]
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Try --port 0."
            ) from None
        self.url = f"http://127.0.0.1:{self.port}"

    def _answers(self, path: str) -> bool:
        try:
            _direct.open(self.url + path, timeout=2).close()
        except OSError:
            return False
        return True

    def is_ready(self) -> bool:
        return self._answers("/-/ready")

    def links(self) -> dict[str, str]:
        """Returns the addresses of Prometheus's own page and of each set of graphs, by title."""
        # Debian's build has the classic page alone.
        page = "/classic/graph" if self._answers("/classic/graph") else "/graph"
        graphs = {title: f"{self.url}{page}?{graph_query_string(p)}" for title, p in LINKS.items()}
        return {"Prometheus": self.url, **graphs}


def scrape_targets(runs: Sequence[WatchedRun]) -> list[dict[str, Any]]:
    """Returns the live runs' targets for Prometheus's service discovery."""
    return [
        # The port changes on resume, and should not split the series.
        {"targets": [run.address], "labels": run.labels | {"instance": run.labels["run"]}}
        for run in runs
        if run.address
    ]


def prometheus_config(scrape_seconds: int, monitor_address: str) -> dict[str, Any]:
    monitor = {"targets": [monitor_address], "labels": {"instance": "monitor"}}
    return {
        "global": dict.fromkeys(("scrape_interval", "evaluation_interval"), f"{scrape_seconds}s"),
        "rule_files": [ALERTS.name, _SCALING_RULES],
        "scrape_configs": [
            {
                "job_name": "paceline",
                "honor_labels": True,  # `run_info` has a `task` of its own.
                "file_sd_configs": [{"files": ["targets.json"], "refresh_interval": "5s"}],
            },
            {"job_name": "paceline-monitor", "static_configs": [monitor]},
        ],
    }


class Prometheus:
    def __init__(
        self,
        find_runs: Callable[[], Sequence[WatchedRun]],
        folder: Path,
        port: int,
        scrape_seconds: int,
    ) -> None:
        if shutil.which(PROGRAM) is None:
            raise InputError(f"{PROGRAM} is not on PATH. Run: sudo apt-get install prometheus")
        self._find_runs, self._folder, self._scrape_seconds = find_runs, folder, scrape_seconds
        self._runs: Sequence[WatchedRun] | None = None
        self._targets: list[dict[str, Any]] | None = None
        self.endpoint = PrometheusPort(port)

    def _write(self, name: str, content: object) -> None:
        # JSON is YAML, and so no text of the user's can be taken for a part of the file.
        write_atomically(self._folder / name, json.dumps(content, indent=1).encode())

    def _look(self) -> None:
        if (runs := self._find_runs()) != self._runs:
            self._runs, self._exporter.families = runs, list(describe_experiment(runs))
        if (targets := scrape_targets(runs)) != self._targets:
            self._write("targets.json", targets)
            self._targets = targets

    @contextmanager
    def running(self) -> Iterator[None]:
        command = [PROGRAM, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address=127.0.0.1:{self.endpoint.port}")
        with closing(Exporter(MetricsConfig(host="127.0.0.1", port=0))) as self._exporter:
            address = urlsplit(self._exporter.url).netloc
            self._write("prometheus.yml", prometheus_config(self._scrape_seconds, address))
            self._write(_SCALING_RULES, scaling_rules(self._scrape_seconds))
            write_atomically(self._folder / ALERTS.name, ALERTS.read_bytes())
            self._look()
            with (self._folder / "prometheus.log").open("wb") as log:
                self._process = start_child(command, cwd=self._folder, stdout=log, stderr=log)
            try:
                self._wait_until_ready()
                yield
            finally:
                self._process.terminate()
                self._process.wait()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.endpoint.is_ready():
            self._require_running()
            if time.monotonic() > deadline:
                raise RunFailedError(f"Prometheus did not get ready in {_START_SECONDS} s.")
            time.sleep(0.1)

    def _require_running(self) -> None:
        if self._process.poll() is not None:
            log = (self._folder / "prometheus.log").read_text(errors="replace")
            raise RunFailedError(f"Prometheus stopped. Its log ends:\n{log[-1500:]}")

    def follow(self, goes_on: Callable[[], bool] = lambda: True) -> None:
        """Looks for runs once a second. With thousands, it looks for a tenth of the time."""
        while goes_on():
            self._require_running()
            started = time.process_time()
            self._look()
            time.sleep(max(1.0, 9 * (time.process_time() - started)))
