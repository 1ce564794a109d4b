"""The `bench` command."""

import json
import sys
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import Json
from paceline_base.errors import InputError


def _line(row: dict[str, Any]) -> str:
    low, high = row["ratio_range"]
    verdict = {True: ", met", False: ", MISSED", None: ""}[row["met"]]
    unit = "×" if row["judged_by"] == "ratio" else " a core"
    target = f"target {row['target']:g}{unit}{verdict}" if row["target"] else "no target"
    note = f" ({row['note']})" if row.get("note") else ""
    ours, baseline = (f"{float(f'{row[side]:.3g}'):,g}" for side in ("ours", "baseline"))
    return (
        f"{row['name']:<18} {row['ratio']:5.2f}× [{low:.2f}, {high:.2f}]  {target:<20} "
        f"{ours} against {baseline} {row['unit']} for {row['against']}{note}"
    )


def bench(
    names: Annotated[list[str] | None, Argument(metavar="[NAME...]", help="Default: all.")] = None,
    as_json: Json = False,
    listing: Annotated[bool, Option("--list", help="Print the names, and run nothing.")] = False,
    rounds: Annotated[int | None, Option(min=1, help="Turns for each side.")] = None,
    threads: Annotated[
        int | None, Option(min=1, max=256, help="CPU threads for the update rows.")
    ] = None,
    device: Annotated[str, Option(help="cpu, or cuda for the update rows.")] = "cpu",
    quick: Annotated[bool, Option("--quick", help="Tiny sizes: only shows that it runs.")] = False,
) -> None:
    """Time each stage beside its fastest peer. A ratio above 1 means that Paceline is ahead."""
    from paceline.bench import catalogue
    from paceline.bench.rows import Options

    if listing:
        print(json.dumps([*catalogue.BENCHMARKS]) if as_json else "\n".join(catalogue.BENCHMARKS))
        return
    if device.lower() not in ("cpu", "cuda"):
        raise InputError(f"--device {device!r} is not valid. Use cpu or cuda.")
    options, rows = Options(rounds, threads, device.lower(), quick), []
    chosen = catalogue.choose(names or [], options)
    try:
        for name in chosen:
            rows.append(catalogue.measure(name, options))
            print(_line(rows[-1]), file=sys.stderr if as_json else sys.stdout, flush=True)
    finally:
        if as_json and rows:  # What was measured before a failure is kept.
            print(json.dumps(rows, indent=1))
