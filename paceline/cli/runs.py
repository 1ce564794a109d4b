"""Commands that make and read a run."""

import json
import shlex
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import (
    Actors,
    Address,
    Frames,
    Json,
    RunPath,
    Shards,
    Trust,
    exit_codes,
    settings_from,
    stdout_to_stderr,
)


def _drive(
    start: Callable[..., object], overrides: list[str], flags: dict[str, Any], **options: Any
) -> None:
    from paceline.progress import Display
    from paceline.training import Watcher
    from services.errors import RunInterrupted
    from services.records.logs import logging_to

    settings = settings_from(flags, overrides, {*options, "watcher", "run"})
    with Display() as display, logging_to(display):
        try:
            start(watcher=Watcher(display.on_start, display.on_status), **options, **settings)
        except RunInterrupted as stop:
            assert display.directory is not None
            command = shlex.join(["paceline", "resume", str(display.directory.path)])
            print(f"{stop} Continue with: {command}", file=sys.stderr)
            raise


def train(
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="TASK [section.key=value ...]", help="Such as dmc:walker_run env.size=64."
        ),
    ] = None,
    preset: Annotated[str | None, Option(help="Default: paper with a GPU, else cpu.")] = None,
    config: Annotated[str | None, Option(metavar="FILE.yaml", help="Settings from a file.")] = None,
    agent: Annotated[
        str | None, Option(help="drqv2 or rainbow. Default: the one that fits.")
    ] = None,
    aux: Annotated[str | None, Option(help="none, taco, simtpr or module:Class.")] = None,
    actors: Actors = None,
    shards: Shards = None,
    frames: Frames = None,
    seed: Annotated[str | None, Option(metavar="N", help="Default: 0.")] = None,
    out: Annotated[str | None, Option(metavar="RUN", help="Default: a new one in runs/.")] = None,
    serial: Annotated[bool, Option("--serial", help="One process, repeatable, no Ray.")] = False,
    address: Address = None,
    trust: Trust = False,
) -> None:
    """Train an agent. Later wins: preset, config file, flags, section.key=value."""
    overrides = list(arguments or [])
    task = overrides.pop(0) if overrides and "=" not in overrides[0] else None
    flags = {"task": task, "preset": preset, "agent": agent, "aux": aux, "serial": serial or None}
    flags |= {"actor.count": actors, "replay.shards": shards, "frames": frames, "seed": seed}
    with exit_codes():
        from paceline import training

        _drive(
            training.train, overrides, flags, config=config, out=out, address=address, trust=trust
        )


def resume(
    run: RunPath,
    overrides: Annotated[list[str] | None, Argument(metavar="[section.key=value ...]")] = None,
    frames: Frames = None,
    actors: Actors = None,
    shards: Shards = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="RUN is a checkpoint.url: rebuild its run in DIR.")
    ] = None,
    address: Address = None,
    trust: Trust = False,
) -> None:
    """Carry on from the last checkpoint, or extend a finished run with --frames."""
    flags = {"frames": frames, "actor.count": actors, "replay.shards": shards}
    with exit_codes():
        from paceline import training

        _drive(
            training.resume, overrides or [], flags, run=run, out=out, address=address, trust=trust
        )


def evaluate(
    run: RunPath,
    episodes: Annotated[int | None, Option(metavar="N", help="Default: as in the run.")] = None,
    video: Annotated[bool, Option("--video", help="Record the first episode.")] = False,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score the weights that a run last evaluated."""
    with exit_codes(), stdout_to_stderr():
        from paceline import playing

        result = playing.evaluate(run, episodes=episodes, video=video, trust=trust)
    if as_json:
        print(json.dumps(result))
        return
    print(f"{result['task']} at frame {result['frame']:,}, over {result['episodes']} episodes")
    print(f"Mean return: {result['eval_return']:,.1f}")
    if result["eval_success"] is not None:
        print(f"Success rate: {result['eval_success']:.0%}")
    if result["video"]:
        print(f"Video: {result['video']}")


def status(run: RunPath, as_json: Json = False) -> None:
    """Show how a run is doing, or how it ended."""
    with exit_codes():
        from services.records.directory import RunDirectory

        found = RunDirectory(run).read_status()
    if as_json:
        print(json.dumps(found))
        return
    from paceline.status_text import describe

    print("\n".join(describe(found)))
