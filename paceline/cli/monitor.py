"""The commands that start a Prometheus for runs, or reach the one on a cluster's head."""

import signal
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from paceline.cli.common import showing_warnings
from paceline_base.names import counted

Port = Annotated[int, Option(min=0, max=65_535, help="The port on 127.0.0.1. 0: a free one.")]
_SCRAPE_SECONDS = 5


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ends the block without an error on Ctrl-C or SIGTERM, or when its terminal closes."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Under nohup, it goes on.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with showing_warnings(), suppress(KeyboardInterrupt):
        yield


def _print_links(links: dict[str, str]) -> None:
    print("\n".join(f"{title}: {link}" for title, link in links.items()), flush=True)


def monitor(
    folders: Annotated[
        list[str],
        Argument(metavar="DIR...", help="Runs, sweeps or studies, or folders that hold them."),
    ],
    port: Port = 0,
    scrape_seconds: Annotated[
        int, Option(min=1, max=30, help="Time between scrapes.")
    ] = _SCRAPE_SECONDS,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the history here. Default: discard it.")
    ] = None,
) -> None:
    """Start a Prometheus that follows the runs in some folders, with alerts, until Ctrl-C."""
    with _until_stopped(), ExitStack() as cleanup:
        from paceline.monitoring.finder import RunFinder
        from paceline_services.dashboards.prometheus import Prometheus

        finder = RunFinder(folders)
        states = [run.state for run in finder.look()]
        print(
            f"Found {counted(len(states), 'run')}, with {states.count('running')} running. "
            "Others will show as they start or are resumed.",
            file=sys.stderr,
        )
        folder = data or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Prometheus(finder.look, folder, port, scrape_seconds)
        with server.running():
            _print_links(server.endpoint.links())
            server.follow()


def monitor_head() -> None:
    """Follow every run on this head, until its Ray stops. `ray up` starts this."""
    with _until_stopped():
        from paceline.monitoring.finder import RunFinder
        from paceline_services.dashboards import head
        from paceline_services.dashboards.prometheus import Prometheus

        is_up, folder = head.watch_ray_head(), Path(head.HEAD_FOLDER).expanduser()
        finder = RunFinder([head.RUN_LINKS])
        server = Prometheus(finder.look, folder, head.HEAD_PORT, _SCRAPE_SECONDS)
        with server.running():
            server.follow(is_up)
        print("Ray has stopped on the head, and Prometheus with it.")


def graphs(
    cluster_file: Annotated[Path, Argument(metavar="FILE", help="The file of `ray up`.")],
    port: Port = 0,
    browser: Annotated[bool, Option(help="Open the graphs in your browser.")] = True,
) -> None:
    """Bring the graphs of a cluster's runs to this machine, over ssh, until Ctrl-C."""
    with _until_stopped():
        from paceline_services.dashboards.head import tunnel_to_head
        from paceline_services.dashboards.prometheus import PrometheusPort

        endpoint = PrometheusPort(port)
        with tunnel_to_head(cluster_file, endpoint) as check:
            _print_links(links := endpoint.links())
            if browser:
                webbrowser.open(links["Graphs"])
            while True:
                time.sleep(1)
                check()
