"""The command that starts a Prometheus for runs."""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from paceline.cli.common import exit_codes


def monitor(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run directories on this machine.")],
    port: Annotated[
        int, Option(min=0, max=65_535, help="The port on 127.0.0.1. 0: a free one.")
    ] = 0,
    scrape_seconds: Annotated[int, Option(min=1, max=30, help="Time between scrapes.")] = 5,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the history here. Default: discard it.")
    ] = None,
) -> None:
    """Start a Prometheus that follows the runs, with alerts, until Ctrl-C."""
    with exit_codes(), ExitStack() as cleanup, suppress(KeyboardInterrupt):
        from paceline_services.dashboards.prometheus import Prometheus
        from paceline_services.records.directory import RunDirectory

        directories = list({d.path: d for d in map(RunDirectory, runs)}.values())
        for directory in directories:
            if (state := directory.read_status()["status"]) != "running":
                print(
                    f"{directory.path} is {state}. It will show once it is resumed.",
                    file=sys.stderr,
                )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        folder = data or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Prometheus(directories, folder, port, scrape_seconds)
        cleanup.enter_context(server.running())
        print(f"Prometheus: {server.url}\nGraphs: {server.graph_link}", flush=True)
        while True:
            time.sleep(1)
            server.follow()
