"""The Prometheus on the head of a cluster from `ray up`, and the ssh tunnel that reaches it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from paceline_base.errors import InputError, RunFailedError
from paceline_services.dashboards.prometheus import PrometheusPort
from paceline_services.system.processes import python_call, start_child

RAY_PORT = 6380  # Debian starts a Redis of its own on Ray's usual 6379.
HEAD_PORT = 9491  # The manual's own examples use 9091, also on a head.
HEAD_FOLDER = "~/.paceline-monitor"
RUN_LINKS = f"{HEAD_FOLDER}/runs"
_LOCK, _LOG = f"{HEAD_FOLDER}/lock", f"{HEAD_FOLDER}/monitor.log"
# The lock makes it wait for the monitor of an earlier `ray up`, which ends with that Ray.
START_COMMAND = (
    f"mkdir -p {RUN_LINKS} && setsid --fork flock {_LOCK} paceline cluster monitor-head "
    f">> {_LOG} 2>&1 < /dev/null && sleep 1"  # It must leave the session before ssh hangs up.
)
_LOG_ONCE_ENDED = f"flock --shared {_LOCK} tail -n 20 {_LOG}"
_CONNECT_SECONDS = 180


def watch_ray_head() -> Callable[[], bool]:
    """Returns a function that tells whether the cluster whose head this machine is is still up."""
    servers = [
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "gcs_server"
        and f"--gcs_server_port={RAY_PORT}" in (process.info["cmdline"] or [])
    ]
    if not servers:
        raise InputError("This machine is no head of a cluster. Use `paceline monitor DIR`.")

    def is_up() -> bool:
        with suppress(psutil.Error):
            return servers[0].is_running() and servers[0].status() != psutil.STATUS_ZOMBIE
        return False

    return is_up


def forward_port(cluster_file: str, port: str) -> None:
    """Forwards a port of this machine to the head's Prometheus, for as long as that runs."""
    from ray.autoscaler.sdk import run_on_cluster

    run_on_cluster(cluster_file, cmd=_LOG_ONCE_ENDED, port_forward=[(int(port), HEAD_PORT)])


@contextmanager
def tunnel_to_head(cluster_file: Path, endpoint: PrometheusPort) -> Iterator[Callable[[], None]]:
    """Makes the head's Prometheus answer at `endpoint`. Yields a check that raises once it ends."""
    if not cluster_file.is_file():
        raise InputError(f"{cluster_file} is not a file. Give the file that `ray up` was given.")
    call = python_call(f"{__name__}:forward_port", str(cluster_file), str(endpoint.port))
    with tempfile.TemporaryFile() as output:
        ssh = start_child(
            [sys.executable, *call],
            env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

        def fail(what: str) -> RunFailedError:
            said = os.pread(output.fileno(), 2**20, 0).decode(errors="replace")
            return RunFailedError(
                f"{what} Check that the cluster is up, and that its file is from this version's "
                f"`paceline cluster config`. Ray and the head said:\n{said[-1500:]}"
            )

        def check() -> None:
            if ssh.poll() is not None:
                raise fail("The head's Prometheus cannot be reached.")

        try:
            deadline = time.monotonic() + _CONNECT_SECONDS
            while not endpoint.is_ready():
                check()
                if time.monotonic() > deadline:
                    raise fail(f"The head's Prometheus did not answer in {_CONNECT_SECONDS} s.")
                time.sleep(0.2)
            yield check
        finally:
            with suppress(ProcessLookupError):
                os.killpg(ssh.pid, signal.SIGTERM)
            ssh.wait()
