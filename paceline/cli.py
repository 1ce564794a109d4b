"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Distributed reinforcement learning from pixels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RunPath = Annotated[str, Argument(metavar="RUN", help="A run directory.")]
Actors = Annotated[str | None, Option(metavar="N", help="Actor processes.")]
Shards = Annotated[str | None, Option(metavar="N", help="Replay shards.")]
Frames = Annotated[str | None, Option(metavar="N", help="Frames in all, such as 100k or 1M.")]
Address = Annotated[str | None, Option(metavar="RAY", help="Join a Ray cluster: auto, or IP:PORT.")]
Trust = Annotated[bool, Option("--trust", help="Allow the code and addresses that a config names.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]


@contextmanager
def _exit_codes() -> Iterator[None]:
    from actors.envs.errors import EnvError
    from replay.settings import InputError
    from services.errors import RunFailedError

    try:
        yield
    except (InputError, RunFailedError, EnvError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Simulators print, from Python and from C."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def _drive(
    start: Callable[..., object], overrides: list[str], flags: dict[str, Any], **options: Any
) -> None:
    from paceline.progress import Display
    from paceline.settings.reading import flatten, parse_overrides
    from paceline.training import Watcher
    from replay.settings import InputError
    from services.errors import RunInterrupted
    from services.records.logs import logging_to

    given = flatten({name: value for name, value in flags.items() if value is not None}, "flags")
    settings = given | parse_overrides(overrides)
    if reserved := settings.keys() & {*options, "watcher", "run"}:
        raise InputError(f"{min(reserved)} is not a setting. See --help for the flags.")
    with Display() as display, logging_to(display):
        try:
            start(watcher=Watcher(display.on_start, display.on_status), **options, **settings)
        except RunInterrupted as stop:
            assert display.directory is not None
            command = shlex.join(["paceline", "resume", str(display.directory.path)])
            print(f"{stop} Continue with: {command}", file=sys.stderr)
            raise


@app.command()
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
    with _exit_codes():
        from paceline import training

        _drive(
            training.train, overrides, flags, config=config, out=out, address=address, trust=trust
        )


@app.command()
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
    with _exit_codes():
        from paceline import training

        _drive(
            training.resume, overrides or [], flags, run=run, out=out, address=address, trust=trust
        )


@app.command("eval")
def evaluate(
    run: RunPath,
    episodes: Annotated[int | None, Option(metavar="N", help="Default: as in the run.")] = None,
    video: Annotated[bool, Option("--video", help="Record the first episode.")] = False,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score the weights that a run last evaluated."""
    with _exit_codes(), _stdout_to_stderr():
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


@app.command()
def status(run: RunPath, as_json: Json = False) -> None:
    """Show how a run is doing, or how it ended."""
    with _exit_codes():
        from services.records.directory import RunDirectory

        found = RunDirectory(run).read_status()
    if as_json:
        print(json.dumps(found))
        return
    from paceline.status_text import describe

    print("\n".join(describe(found)))


@app.command()
def tasks(
    search: Annotated[str, Argument(help="Only names that contain this, such as dmc.")] = "",
    as_json: Json = False,
) -> None:
    """List the built-in tasks. Your own is gym:module:Id."""
    from actors.tasks import SUITES
    from replay.settings import fold_name

    names = [f"{suite}:{name}" for suite, own in SUITES.items() for name in own]
    names = [name for name in names if fold_name(search) in fold_name(name)]
    print(json.dumps(names) if as_json else "\n".join(names))


@app.command()
def presets(as_json: Json = False) -> None:
    """List the presets."""
    from paceline.settings.presets import load_preset, preset_names

    found = {name: load_preset(name)["description"] for name in preset_names()}
    print(
        json.dumps(found) if as_json else "\n".join(f"{n:<17}{text}" for n, text in found.items())
    )


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check this machine: versions, GPU, Redis, rendering and each simulator."""
    from paceline.doctor import examine

    findings = []
    with _exit_codes():
        for finding in examine():
            findings.append(finding)
            if not as_json:
                print(f"{finding.state:<8}{finding.name:<11}{finding.detail}", flush=True)
    if as_json:
        print(json.dumps([vars(finding) for finding in findings]))
    raise typer.Exit(int(any(finding.state == "broken" for finding in findings)))
