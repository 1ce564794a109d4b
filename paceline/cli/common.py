"""Arguments and conventions that the commands share."""

import logging
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Argument, Option

RunPath = Annotated[str, Argument(metavar="RUN", help="A run directory.")]
Actors = Annotated[str | None, Option(metavar="N", help="Actor processes.")]
Shards = Annotated[str | None, Option(metavar="N", help="Replay shards.")]
Frames = Annotated[str | None, Option(metavar="N", help="Frames in all, such as 100k or 1M.")]
Address = Annotated[str | None, Option(metavar="RAY", help="Join a Ray cluster: auto, or IP:PORT.")]
Preset = Annotated[str | None, Option(help="Default: paper with a GPU, else cpu.")]
Config = Annotated[str | None, Option(metavar="FILE.yaml", help="Settings from a file.")]
Seed = Annotated[str | None, Option(metavar="N", help="Default: 0.")]
Updates = Annotated[
    str | None, Option(metavar="N", help="Updates in all, when learning from data.")
]
Aux = Annotated[str | None, Option(help="An objective, such as taco or simtpr, or module:Class.")]
NewRun = Annotated[str | None, Option(metavar="RUN", help="Default: a new one in runs/.")]
Encoder = Annotated[str | None, Option(metavar="RUN", help="Start from this run's encoder.")]
EncoderMode = Annotated[
    str | None,
    Option(metavar="MODE", help="finetune (default), frozen, or reset: with head resets."),
]
Trust = Annotated[bool, Option("--trust", help="Allow the code and addresses that a config names.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]


@contextmanager
def exit_codes() -> Iterator[None]:
    from paceline_base.errors import EnvError, InputError, RunFailedError

    try:
        yield
    except (InputError, RunFailedError, EnvError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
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


@contextmanager
def showing_warnings() -> Iterator[None]:
    from services.records.logs import logging_to

    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    with logging_to(handler):
        yield


def split_arguments(arguments: list[str] | None) -> tuple[list[str], list[str]]:
    """Names or paths, and `key=value` settings. A path that exists may have an = in it."""
    given = arguments or []
    overrides = [text for text in given if "=" in text and not os.path.exists(text)]
    return [text for text in given if text not in overrides], overrides


def whole_numbers(text: str, flag: str) -> list[int]:
    from paceline_base.errors import InputError

    if not all(word.isdecimal() for word in text.replace(",", " ").split()):
        raise InputError(f"{flag} {text!r} should be whole numbers, such as 1,2,4.")
    return [int(word) for word in text.replace(",", " ").split()]


def settings_from(
    flags: dict[str, Any], overrides: list[str], reserved: set[str]
) -> dict[str, Any]:
    """Flags, then `key=value` arguments. `reserved` are names that only a flag may have."""
    from paceline.settings.reading import flatten, parse_overrides
    from paceline_base.errors import InputError

    given = flatten({name: value for name, value in flags.items() if value is not None}, "flags")
    settings = given | parse_overrides(overrides)
    if clash := settings.keys() & reserved:
        raise InputError(f"{min(clash)} is not a setting. See --help for the flags.")
    return settings


def drive(
    start: Callable[..., object], overrides: list[str], flags: dict[str, Any], **options: Any
) -> None:
    from paceline.cli.progress import Display
    from paceline.runs.launching import Watcher
    from paceline_base.errors import RunInterrupted
    from services.records.logs import logging_to

    settings = settings_from(flags, overrides, {*options, "watcher", "run"})
    with Display() as display, logging_to(display):
        try:
            watcher = Watcher(display.on_start, display.on_status, on_end=display.on_end)
            start(watcher=watcher, **options, **settings)
        except RunInterrupted as stop:
            if display.directory is not None:
                command = shlex.join(["paceline", "resume", str(display.directory.path)])
                print(f"{stop} Continue with: {command}", file=sys.stderr)
            raise
