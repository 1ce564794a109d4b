"""The flags of the commands that start a run, each declared once, and how such a run is shown."""

import inspect
import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

from typer import Option

from paceline.cli.common import Actors, Address, Preset, Seed, Trust, settings_from
from paceline_base.errors import RunInterrupted

Command = Callable[..., None]


def _text(metavar: str, description: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=description)]


# By flag: the setting that it gives, or None if it is an argument of the API; and its declaration.
_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "preset": ("preset", Preset),
    "config": (None, _text("FILE.yaml", "Settings from a file.")),
    "agent": ("agent", _text("NAME", "Or module:Class. Default: the first that fits.")),
    "aux": ("aux", _text("NAME,...", "Objectives, such as taco or simtpr, or module:Class.")),
    "objective": ("aux", _text("NAME,...", "Such as simtpr, premier-taco, or module:Class.")),
    "encoder": ("encoder", _text("RUN", "Start from the encoder of a run, file or hf://.")),
    "encoder_mode": (
        "agent.encoder_mode",
        _text("MODE", "finetune (default), frozen, or reset: with head resets."),
    ),
    "init_from": ("init_from", _text("RUN", "Start from the weights of a run, file or hf://.")),
    "data": (
        "data.paths",
        Annotated[list[str] | None, Option(metavar="DIR", help="Demonstrations for each batch.")],
    ),
    "demos": ("data.demos", _text("N", "Episodes of the data to use. Default: all.")),
    "actors": ("actor.count", Actors),
    "learners": ("learner.count", _text("N", "Data-parallel learners, a GPU each.")),
    "shards": ("replay.shards", _text("N", "Replay shards.")),
    "frames": ("frames", _text("N", "Frames in all, such as 100k or 1M.")),
    "updates": ("updates", _text("N", "Updates in all, when learning from data.")),
    "seed": ("seed", Seed),
    "serial": (
        "serial",
        Annotated[
            bool | None, Option("--serial", help="Run repeatably in one process, without Ray.")
        ],
    ),
    "out": (None, _text("RUN", "Default: a new one in runs/.")),
    "or_resume": (
        None,
        Annotated[bool, Option("--or-resume", help="Resume this run if --out holds it already.")],
    ),
    "address": (None, Address),
    "trust": (None, Trust),
}


def with_flags(names: str) -> Callable[[Command], Command]:
    """Declares these flags to Typer, which passes them to the command's `**flags`."""

    def declare(command: Any) -> Command:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name in names.split():
            default = False if name in ("trust", "or_resume") else None
            annotation = _OPTIONS[name][1]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
            command.__annotations__[name] = annotation
        command.__signature__ = inspect.Signature(parameters)
        return command

    return declare


def arguments_and_settings(
    overrides: list[str], flags: dict[str, Any], arguments: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sorts a command's flags into further `arguments` of its API function, and its settings."""
    keys = {name: _OPTIONS[name][0] if name in _OPTIONS else name for name in flags}
    arguments = {name: flags[name] for name, key in keys.items() if not key} | arguments
    given = {key: flags[name] for name, key in keys.items() if key and flags[name] not in ([], ())}
    return arguments, settings_from(given, overrides, {*arguments, "watcher", "callbacks", "run"})


def task_and_overrides(words: list[str] | None) -> tuple[str | None, list[str]]:
    """Splits the positional arguments of `train` into its task, if any, and `key=value` words."""
    overrides = list(words or [])
    return overrides.pop(0) if overrides and "=" not in overrides[0] else None, overrides


def run_in_terminal(
    start: Callable[..., object], overrides: list[str], flags: dict[str, Any], **arguments: Any
) -> None:
    """Calls a function of the API with the flags and `key=value` settings, and shows progress."""
    from paceline.cli.progress import Display
    from paceline.runs.launching import Watcher
    from paceline_services.records.logs import logging_to

    arguments, settings = arguments_and_settings(overrides, flags, arguments)
    with closing(Display()) as display, logging_to(display):
        try:
            watcher = Watcher(display.on_start, display.on_status, on_end=display.on_end)
            start(watcher=watcher, **arguments, **settings)
        except RunInterrupted as stop:
            if display.directory is not None:
                command = shlex.join(["paceline", "resume", str(display.directory.path)])
                print(f"{stop} Continue with: {command}", file=sys.stderr)
            raise
