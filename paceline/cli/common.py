"""Arguments and conventions that the commands share."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Option

from paceline_base.errors import InputError

RunPath = Annotated[str, Argument(metavar="RUN", help="A run directory.")]
Actors = Annotated[
    str | None,
    Option(metavar="N", help="Actor processes, or auto. Default: auto on a GPU, else 2."),
]
Address = Annotated[str | None, Option(metavar="RAY", help="Join a Ray cluster: auto, or IP:PORT.")]
Preset = Annotated[str | None, Option(help="Default: paper with a GPU, else cpu.")]
Seed = Annotated[str | None, Option(metavar="N", help="Default: 0.")]
Trust = Annotated[bool, Option("--trust", help="Allow the code and addresses that a config names.")]
Best = Annotated[bool, Option("--best", help="The policy that scored best, not the last.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends to stderr whatever simulators print, from Python or from C."""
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
    from paceline_services.records.logs import logging_to

    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    with logging_to(handler):
        yield


def split_arguments(arguments: list[str] | None) -> tuple[list[str], list[str]]:
    """Returns the names or paths, and the `key=value` settings. A path may have an = in it."""
    given = arguments or []
    overrides = [text for text in given if "=" in text and not os.path.exists(text)]
    return [text for text in given if text not in overrides], overrides


def whole_numbers(text: str, flag: str) -> list[int]:

    if not all(word.isdecimal() for word in text.replace(",", " ").split()):
        raise InputError(f"{flag} {text!r} should be whole numbers, such as 1,2,4.")
    return [int(word) for word in text.replace(",", " ").split()]


def settings_from(
    flags: dict[str, Any], overrides: list[str], reserved: set[str]
) -> dict[str, Any]:
    """Lays `key=value` arguments over flags. `reserved` are names that only a flag may have."""
    from paceline.settings.reading import flatten, parse_overrides

    given = flatten({name: value for name, value in flags.items() if value is not None}, "flags")
    settings = given | parse_overrides(overrides)
    if clash := settings.keys() & reserved:
        raise InputError(f"{min(clash)} is not a setting. See --help for the flags.")
    return settings


def call_with_settings(
    function: Callable[..., Any], overrides: list[str] | None, **arguments: Any
) -> Any:
    """Calls a function of the API with these arguments, and with `key=value` settings."""
    return function(**arguments, **settings_from({}, overrides or [], set(arguments)))
