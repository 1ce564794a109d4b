"""Commands that make and describe datasets."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Argument, Option

import paceline
from paceline.cli.common import (
    Actors,
    Address,
    Json,
    Preset,
    Seed,
    Trust,
    call_with_settings,
    showing_warnings,
    split_arguments,
    stdout_to_stderr,
    whole_numbers,
)
from paceline_base.names import counted

app = typer.Typer(help="Make and describe datasets.", no_args_is_help=True)
Out = Annotated[str, Option(metavar="DIR", help="A new or empty directory.")]
_PROGRESS_SECONDS = 5.0


@contextmanager
def _writing() -> Iterator[Callable[[int], None]]:
    """Yields a function that shows progress. A SIGTERM cleans up, as Ctrl-C does."""
    shown_at = time.monotonic()

    def show(episodes: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > _PROGRESS_SECONDS:
            print(f"{counted(episodes, 'episode')} so far", file=sys.stderr)
            shown_at = time.monotonic()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with showing_warnings(), stdout_to_stderr():
        yield show


def _totals(totals: dict[str, Any]) -> str:
    text = counted(totals["episodes"], "episode")
    if totals["unfinished_episodes"]:
        text += f" ({totals['unfinished_episodes']:,} unfinished)"
    text += f", {totals['steps']:,} steps"
    if totals["mean_return"] is not None:
        clipped = "clipped " * totals["returns_clipped"]
        text += f", mean {clipped}return {totals['mean_return']:,.1f}"
    if totals["success_rate"] is not None:
        text += f", {totals['success_rate']:.0%} successful"
    return text


def _show(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(found))
    elif "by_task" not in found:
        print(f"{found['path']}: {counted(found['episodes'], 'episode')}")
    else:
        from paceline_replay.spec import EnvSpec

        print(f"{found['path']}: {_totals(found)}, {found['size_bytes'] / 1e6:,.1f} MB")
        for name, of_task in found["by_task"].items():
            frames = EnvSpec.from_json(of_task["spec"]).fields
            print(f"  {name}: {_totals(of_task)}, observing {frames}")
        if columns := found["origin"].get("action_columns"):
            print(f"An action is {', then '.join(columns)}.")
        for part, reason in found["origin"].get("left_out", {}).items():
            print(f"Left out {part}: {reason}.")


@app.command()
def collect(
    arguments: Annotated[
        list[str], Argument(metavar="TASK... [env.key=value ...]", help="Tasks, or set:NAME.")
    ],
    episodes: Annotated[str, Option(metavar="N", help="Episodes to collect of each task.")],
    out: Out,
    policy: Annotated[str, Option(help="random, scripted (Meta-World), or a policy.")] = "random",
    noise: Annotated[
        str, Option(metavar="S", help="Gaussian deviation, or the chance of a random action.")
    ] = "0",
    preset: Preset = None,
    seed: Seed = None,
    actors: Actors = None,
    serial: Annotated[
        bool, Option("--serial", help="Collect the same data in one process, without Ray.")
    ] = False,
    address: Address = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Play episodes, in parallel. The preset, or the run, decides what the frames look like."""
    tasks, overrides = split_arguments(arguments)
    with _writing() as progress:
        options: dict[str, Any] = {"task": tasks, "episodes": episodes, "out": out, "noise": noise}
        options |= {"policy": policy, "preset": preset, "seed": seed, "actors": actors}
        options |= {"serial": serial, "address": address, "trust": trust, "on_episode": progress}
        found = call_with_settings(paceline.collect_data, overrides, **options)
    _show(found, as_json)


@app.command()
def export(
    source: Annotated[str, Argument(metavar="RUN", help="A run, or for another format a dataset.")],
    out: Out,
    frames: Annotated[
        str | None, Option(metavar="N", help="Export only the run's first N frames.")
    ] = None,
    format: Annotated[str, Option(help="paceline, lerobot, minari, or DrQ-v2's npz.")] = "paceline",
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Turn a run's last saved replay into a dataset, or either into another project's format."""
    with _writing() as progress:
        found = paceline.export_data(
            source, out=out, frames=frames, format=format, trust=trust, on_episode=progress
        )
    _show(found, as_json)


@app.command("import")
def import_(
    source: Annotated[str, Argument(metavar="PATH", help="A file, a directory or hf://....")],
    out: Out,
    overrides: Annotated[list[str] | None, Argument(metavar="[env.key=value ...]")] = None,
    task: Annotated[
        str | None,
        Option("--task", metavar="TASK", help="The data's simulator. Default: it has none."),
    ] = None,
    like: Annotated[
        str | None, Option(metavar="DIR", help="A dataset whose frames and actions it must match.")
    ] = None,
    preset: Annotated[
        str | None, Option(help="The preset that sets the frames' size. Default: paper.")
    ] = None,
    checkpoints: Annotated[str, Option(metavar="3,4,5", help="DQN Replay: only these.")] = "",
    rows: Annotated[str | None, Option(metavar="N", help="DQN Replay: each one's first N.")] = None,
    as_json: Json = False,
) -> None:
    """Read LeRobot, Minari, robomimic, LIBERO, videos, DQN Replay, DrQ-v2's npz or V-D4RL."""
    with _writing() as progress:
        options: dict[str, Any] = {"source": source, "task": task, "out": out, "rows": rows}
        options |= {"like": like, "preset": preset, "on_episode": progress}
        options["checkpoints"] = whole_numbers(checkpoints, "--checkpoints")
        found = call_with_settings(paceline.import_data, overrides, **options)
    _show(found, as_json)


@app.command()
def info(data: Annotated[str, Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Check a dataset, and say what it holds."""
    _show(paceline.data_info(data), as_json)
