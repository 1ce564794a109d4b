"""Commands that scale and measure runs."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import Address, RunPath, exit_codes, settings_from, whole_numbers
from paceline.cli.monitor import monitor as monitor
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
