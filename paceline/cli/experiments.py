"""Commands that run a grid of experiments, and report on it."""

import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import paceline
from paceline.cli.common import (
    Address,
    call_with_settings,
    showing_warnings,
)
from paceline_base.errors import RunInterrupted
from paceline_base.names import counted

if TYPE_CHECKING:
    from paceline.sweeps.sweep import Sweep

_PROGRESS_SECONDS = 30.0


class _Progress:
    """Prints a line for each job that starts or ends, and now and then one for the whole."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}
        self._shown_at = time.monotonic()

    def __call__(self, sweep: "Sweep") -> None:
        share = sum(sweep.shares.values()) / len(sweep.shares)
        whole = f"[{share:4.0%}, {sweep.count('finished')}/{len(sweep.states)} finished]"
        lines = [
            f"{state} {name}{f': {sweep.errors[name]}' if name in sweep.errors else ''}"
            for name, state in sweep.states.items()
            if state != self._states.get(name, "waiting" if state != "finished" else state)
        ]
        if not lines and time.monotonic() - self._shown_at > _PROGRESS_SECONDS:
            running = (name for name, state in sweep.states.items() if state == "running")
            lines = [", ".join(f"{name} {sweep.shares[name]:.0%}" for name in running)]
        for line in lines:
            print(whole, line, flush=True)
            self._shown_at = time.monotonic()
        self._states = dict(sweep.states)


def _list_jobs(sweep: "Sweep") -> None:
    width = max(map(len, sweep.sizes))
    print(f"{'job':<{width}} {'frames':>12} {'updates':>12} {'CPUs':>5} {'GPUs':>5}  state")
    for name, size in sweep.sizes.items():
        updates = "free-running" if size.updates is None else f"{size.updates:,}"
        sizes = f"{size.frames:>12,} {updates:>12} {size.cpus:>5} {size.gpus:>5.3g}"
        print(f"{name:<{width}} {sizes}  {sweep.states[name]}")
    _list_costs(sweep)
    frames = sum(size.frames for size in sweep.sizes.values())
    total = sum(size.updates or 0 for size in sweep.sizes.values())
    print(f"{counted(len(sweep.sizes), 'job')}: {frames:,} frames and {total:,} updates")


def _list_costs(sweep: "Sweep") -> None:
    from paceline_services.system import machine

    known = {
        label: [cost for cost in costs.values() if not isinstance(cost, str)]
        for label, costs in sweep.costs.items()
    }
    known = {label: costs for label, costs in known.items() if costs}
    if len(known) > 1:
        known["in all"] = [cost for costs in known.values() for cost in costs]
    width = max(map(len, ["method", *known]))
    if known:
        on_gpu = any(size.gpus for size in sweep.sizes.values())
        gpu = machine.gpu_name() or "the cluster's GPU"
        device = gpu if on_gpu else "this CPU; a GPU machine would give GPU-hours"
        print(f"\nEstimated on {device}. Without start-up and evaluation; memory is one job's.")
        print(f"{'method':<{width}}  jobs  ms/update  GPU-hours  core-hours  GPU GB  host GB")
    for label, costs in known.items():
        print(
            f"{label:<{width}} {len(costs):>5}"
            f" {1000 * max(cost.update_seconds for cost in costs):>10,.1f}"
            f" {sum(cost.gpu_hours for cost in costs):>10,.2f}"
            f" {sum(cost.core_hours for cost in costs):>11,.2f}"
            f" {max(cost.gpu_bytes for cost in costs) / 1e9:>7.1f}"
            f" {max(cost.host_bytes for cost in costs) / 1e9:>8.1f}"
        )
    for label, by_job in sweep.costs.items():
        for reason, count in Counter(c for c in by_job.values() if isinstance(c, str)).items():
            print(f"Not estimated: {counted(count, 'job')} of {label}: {reason.rstrip('.')}.")


def sweep(
    file: Annotated[str, Argument(metavar="FILE.yaml", help="Tasks, methods and seeds.")],
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[section.key=value ...]", help="Settings for every run of the sweep."),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Default: runs/ and the file's name.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check and list the jobs, and estimate their cost.")
    ] = False,
    no_trial: Annotated[
        bool, Option("--no-trial", help="A dry run times nothing, and estimates no cost.")
    ] = False,
    cpus: Annotated[int | None, Option(metavar="N", help="Cores to fill. Default: all.")] = None,
    runs_per_gpu: Annotated[
        str | None, Option(metavar="N|auto", help="Runs that share each GPU. Default: 1.")
    ] = None,
    address: Address = None,
) -> None:
    """Run a grid. Running it again skips what is finished, and resumes the rest."""
    with showing_warnings():
        arguments: dict[str, Any] = {"file": file, "out": out or Path("runs", Path(file).stem)}
        arguments |= {"dry_run": dry_run, "trial": not no_trial, "cpus": cpus, "address": address}
        arguments |= {"runs_per_gpu": runs_per_gpu, "on_progress": _Progress()}
        try:
            result = call_with_settings(paceline.sweep, overrides, **arguments)
        except RunInterrupted:
            print("Stopped. The same command continues the sweep.", file=sys.stderr)
            raise
    if dry_run:
        _list_jobs(result)
        return
    print(f"{result.count('finished')} of {len(result.states)} jobs finished, in {result.path}")
    for name, error in result.errors.items():
        log = f" See {result.log(name)}" if result.log(name).exists() else ""
        print(f"Failed: {name}: {error.rstrip('.')}.{log}", file=sys.stderr)
    raise typer.Exit(int(bool(result.errors)))


def report(
    sources: Annotated[list[str], Argument(metavar="RUN_OR_DIR...", help="Runs or sweeps.")],
    out: Annotated[
        str, Option(metavar="DIR", help="The folder for report.html, figures/ and tables/.")
    ],
    at: Annotated[
        list[str] | None,
        Option(metavar="100k,500k", help="Marks at which to give more tables."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="METHOD", help="Give each method's gain over this one.")
    ] = None,
    style: Annotated[
        str | None, Option(metavar="FILE", help="Names, order, colours and sizes, in YAML.")
    ] = None,
) -> None:
    """Write a page of curves, scores and videos, and figures, tables and text for a paper."""
    with showing_warnings():
        marks = ",".join(at or [])
        built = paceline.report(*sources, out=out, at=marks, baseline=baseline, style=style)
    for name, table in built.tables.items():
        if name in ("scores", "inherited", "published") or name.startswith(("gain", "results-at")):
            print(f"{name}:\n{table.markdown()}")
    print(Path(out, "report.html"))
