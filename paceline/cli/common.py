"""Arguments and conventions that the commands share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Argument, Option

RunPath = Annotated[str, Argument(metavar="RUN", help="A run directory.")]
Actors = Annotated[str | None, Option(metavar="N", help="Actor processes.")]
Shards = Annotated[str | None, Option(metavar="N", help="Replay shards.")]
Frames = Annotated[str | None, Option(metavar="N", help="Frames in all, such as 100k or 1M.")]
Address = Annotated[str | None, Option(metavar="RAY", help="Join a Ray cluster: auto, or IP:PORT.")]
Trust = Annotated[bool, Option("--trust", help="Allow the code and addresses that a config names.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]


@contextmanager
def exit_codes() -> Iterator[None]:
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


def settings_from(
    flags: dict[str, Any], overrides: list[str], reserved: set[str]
) -> dict[str, Any]:
    """Flags, then `key=value` arguments. `reserved` are names that only a flag may have."""
    from paceline.settings.reading import flatten, parse_overrides
    from replay.settings import InputError

    given = flatten({name: value for name, value in flags.items() if value is not None}, "flags")
    settings = given | parse_overrides(overrides)
    if clash := settings.keys() & reserved:
        raise InputError(f"{min(clash)} is not a setting. See --help for the flags.")
    return settings
