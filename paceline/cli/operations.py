"""Commands that scale, measure and watch runs."""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import Address, RunPath, exit_codes, settings_from, whole_numbers
from paceline_base.names import counted


def scale(
    run: RunPath, actors: Annotated[str, Option(metavar="N", help="The new count, or auto.")]
) -> None:
    """Grow or shrink a live run."""
    with exit_codes():
        from paceline.runs import scaling

        status = scaling.scale(run, actors)
    has = f"{run} has {counted(status['actors'], 'actor')}, on {counted(status['cores'], 'core')}"
    print(f"{has}, and now chooses the number itself." if status.get("actor_choice") else f"{has}.")


def study(
    task: Annotated[str, Argument(metavar="TASK", help="simulated:Pong needs few cores.")],
    actors: Annotated[str, Option(metavar="1,2,4", help="Actor counts.")],
    out: Annotated[str, Option(metavar="DIR", help="Give it again to continue.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[section.key=value ...]")] = None,
    shards: Annotated[str, Option(metavar="1,2", help="Shard counts.")] = "1",
    modes: Annotated[
        str, Option(help="The modes to measure: fixed, free-running or both.")
    ] = "fixed,free-running",
    repeats: Annotated[int, Option(help="Separate runs for each point.")] = 3,
    seconds: Annotated[float, Option(help="Measured at each point.")] = 20.0,
    settle_seconds: Annotated[float, Option(help="Left out before each point.")] = 5.0,
    preset: Annotated[str | None, Option(help="The preset, as for train.")] = None,
    agent: Annotated[str | None, Option(help="The agent, as for train.")] = None,
    aux: Annotated[str | None, Option(help="The objective, as for train.")] = None,
    address: Address = None,
) -> None:
    """Measure throughput against actors and shards, and say what limits it."""
    with exit_codes():
        from paceline.studies import study as studies
        from paceline.studies.measuring import Sample
        from paceline_base.errors import RunInterrupted

        def show(sample: Sample) -> None:
            print(
                f"{sample.mode}, repeat {sample.repeat + 1}, shards {sample.shards}, actors "
                f"{sample.actors}: {sample.frames_per_second:,.0f} frames/s, "
                f"{sample.updates_per_second:,.1f} updates/s, limited by {sample.bottleneck}",
                flush=True,
            )

        arguments: dict[str, Any] = {
            "actors": whole_numbers(actors, "--actors"),
            "shards": whole_numbers(shards, "--shards"),
            "modes": [mode.strip().lower() for mode in modes.split(",")],
            "repeats": repeats,
            "seconds": seconds,
            "settle_seconds": settle_seconds,
            "out": out,
            "address": address,
            "on_sample": show,
        }
        flags = {"preset": preset, "agent": agent, "aux": aux}
        settings = settings_from(
            flags, overrides or [], {*arguments, "task", "config", "trust", "watcher"}
        )
        try:
            result = studies.study(task, **arguments | settings)
        except RunInterrupted:
            print("Stopped. The same command continues the study.", file=sys.stderr)
            raise
    print(f"{result.verdict}\nTable and plot: {Path(out, 'study.csv')}, {Path(out, 'study.png')}")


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
