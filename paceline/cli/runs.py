"""Commands that make and read a run."""

import json
from typing import Annotated

from typer import Argument, Option

from paceline.cli.common import (
    Actors,
    Address,
    Aux,
    Config,
    Encoder,
    EncoderMode,
    Frames,
    Json,
    NewRun,
    Preset,
    RunPath,
    Seed,
    Shards,
    Trust,
    Updates,
    drive,
    exit_codes,
    stdout_to_stderr,
)
from paceline_base.names import counted


def train(
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="TASK [section.key=value ...]", help="Such as dmc:walker_run env.size=64."
        ),
    ] = None,
    preset: Preset = None,
    config: Config = None,
    agent: Annotated[
        str | None, Option(help="drqv2 or rainbow. Default: the one that fits.")
    ] = None,
    aux: Aux = None,
    encoder: Encoder = None,
    encoder_mode: EncoderMode = None,
    actors: Actors = None,
    shards: Shards = None,
    frames: Frames = None,
    seed: Seed = None,
    out: NewRun = None,
    serial: Annotated[bool, Option("--serial", help="One process, repeatable, no Ray.")] = False,
    address: Address = None,
    trust: Trust = False,
) -> None:
    """Train an agent. Later wins: preset, config file, flags, section.key=value."""
    overrides = list(arguments or [])
    task = overrides.pop(0) if overrides and "=" not in overrides[0] else None
    flags = {"task": task, "preset": preset, "agent": agent, "aux": aux, "serial": serial or None}
    flags |= {"actor.count": actors, "replay.shards": shards, "frames": frames, "seed": seed}
    flags |= {"encoder": encoder, "agent.encoder_mode": encoder_mode}
    with exit_codes():
        from paceline.runs import training

        drive(
            training.train, overrides, flags, config=config, out=out, address=address, trust=trust
        )


def resume(
    run: RunPath,
    overrides: Annotated[list[str] | None, Argument(metavar="[section.key=value ...]")] = None,
    frames: Frames = None,
    updates: Updates = None,
    actors: Actors = None,
    shards: Shards = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="RUN is a checkpoint.url: rebuild its run in DIR.")
    ] = None,
    address: Address = None,
    trust: Trust = False,
) -> None:
    """Carry on from the last checkpoint, or extend a finished run with --frames or --updates."""
    flags = {"frames": frames, "updates": updates, "actor.count": actors, "replay.shards": shards}
    with exit_codes():
        from paceline.runs import resuming

        drive(
            resuming.resume, overrides or [], flags, run=run, out=out, address=address, trust=trust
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
        from paceline.trained import evaluating as playing

        result = playing.evaluate(run, episodes=episodes, video=video, trust=trust)
    if as_json:
        print(json.dumps(result))
        return
    place = f"{result['curve_unit'][:-1]} {result['frame']:,}"
    print(f"{result['task']} at {place}, over {counted(result['episodes'], 'episode')}")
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
    from paceline.cli.status_text import describe

    print("\n".join(describe(found)))
