"""Commands that scale runs, measure them and predict their rates."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import paceline
from paceline.cli.common import Address, Json, RunPath, settings_from, whole_numbers
from paceline_base.errors import RunInterrupted
from paceline_base.names import counted


def scale(
    run: RunPath, actors: Annotated[str, Option(metavar="N", help="The new count, or auto.")]
) -> None:
    """Grow or shrink a live run."""
    status = paceline.scale(run, actors)
    has = f"{run} has {counted(status['actors'], 'actor')}, on {counted(status['cores'], 'core')}"
    print(f"{has}, and now chooses the number itself." if status.get("actor_choice") else f"{has}.")


def study(
    task: Annotated[str, Argument(metavar="TASK", help="simulated:Pong needs few cores.")],
    out: Annotated[str, Option(metavar="DIR", help="Give it again to continue.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[section.key=value ...]")] = None,
    actors: Annotated[
        str | None, Option(metavar="1,2,4", help="Actor counts. Default: the preset's.")
    ] = None,
    shards: Annotated[str | None, Option(metavar="1,2", help="Shard counts. Default: 1.")] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="Any setting and its values. It can be repeated."),
    ] = None,
    modes: Annotated[
        str, Option(help="The modes to measure: fixed, free-running or both.")
    ] = "fixed,free-running",
    repeats: Annotated[int, Option(help="Separate runs for each point.")] = 3,
    seconds: Annotated[float, Option(help="Measured at each point.")] = 20.0,
    settle_seconds: Annotated[float, Option(help="Left out before each point.")] = 5.0,
    target_score: Annotated[
        float | None,
        Option(metavar="X", help="Adds runs to this score, each of up to frames=N."),
    ] = None,
    preset: Annotated[str | None, Option(help="The preset, as for train.")] = None,
    agent: Annotated[str | None, Option(help="The agent, as for train.")] = None,
    aux: Annotated[str | None, Option(help="The objective, as for train.")] = None,
    address: Address = None,
) -> None:
    """Measure throughput and cost against any settings, and say what limits them."""
    from paceline.studies.design import parse_vary
    from paceline.studies.wording import sample_line, target_run_line

    arguments: dict[str, Any] = {
        "actors": None if actors is None else whole_numbers(actors, "--actors"),
        "shards": None if shards is None else whole_numbers(shards, "--shards"),
        "vary": parse_vary(vary or []),
        "modes": [mode.strip().lower() for mode in modes.split(",")],
        "repeats": repeats,
        "seconds": seconds,
        "settle_seconds": settle_seconds,
        "target_score": target_score,
        "out": out,
        "address": address,
        "on_sample": lambda sample: print(sample_line(sample), flush=True),
        "on_target_run": lambda run: print(target_run_line(run), flush=True),
    }
    flags = {"preset": preset, "agent": agent, "aux": aux}
    settings = settings_from(
        flags, overrides or [], {*arguments, "task", "config", "trust", "watcher"}
    )
    try:
        result = paceline.study(task, **arguments | settings)
    except RunInterrupted:
        print("Stopped. The same command continues the study.", file=sys.stderr)
        raise
    print(f"{result.verdict}\nTable and page: {Path(out, 'study.csv')}, {Path(out, 'report.html')}")


def predict(
    study: Annotated[str, Argument(metavar="STUDY", help="A study's folder.")],
    actors: Annotated[str, Option(metavar="64,1000", help="Actor counts to predict.")] = "",
    shards: Annotated[str, Option(metavar="1,2", help="Default: those measured.")] = "",
    learners: Annotated[str, Option(metavar="1,2", help="Default: those measured.")] = "",
    cores: Annotated[int | None, Option(metavar="N", help="Default: the study's.")] = None,
    gpus: Annotated[int | None, Option(metavar="N", help="Default: the study's.")] = None,
    as_json: Json = False,
) -> None:
    """Predict rates from a study, and recommend actors, shards and learners for a machine."""
    forecast = paceline.predict(
        study,
        actors=whole_numbers(actors, "--actors"),
        shards=whole_numbers(shards, "--shards"),
        learners=whole_numbers(learners, "--learners"),
        cores=cores,
        gpus=gpus,
    )
    print(json.dumps(asdict(forecast)) if as_json else forecast.text)
