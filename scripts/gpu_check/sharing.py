"""Runs of data-efficient Rainbow that share one GPU, as `sweep --runs-per-gpu` starts them."""

import json
import tempfile
from pathlib import Path
from typing import Any

from gpu_check.whole_run import NO_VIDEO, TASKS, TINY
from paceline.bench.rows import Options
from paceline.sweeps.sweep import sweep
from paceline_services.records.directory import RunDirectory

_RUNS, _FRAMES = 4, 120_000
_TINY_RUNS, _TINY_FRAMES = 2, 1000
_WHOLE_RUN_UPDATES = 98_400  # Of Atari-100k.
_SECONDS_PER_HOUR = 3600


def _figures(run: Path) -> dict[str, Any]:
    summary = RunDirectory(run).last_record()
    stages = summary["stage_seconds"]
    # The learner's time from its first update to its last: at work, or waiting for a batch.
    learning = sum(stages.get(f"learner_{s}", 0) for s in ("update", "wait_batch", "wait_steps"))
    kept = ("updates", "wall_seconds", "update_path", "feed", "restarts", "actors", "bottleneck")
    return {"learning_seconds": learning, **{key: summary[key] for key in kept}}


def check(options: Options) -> dict[str, Any]:
    count, frames = (_TINY_RUNS, _TINY_FRAMES) if options.quick else (_RUNS, _FRAMES)
    settings = {"preset": "paper", "learner.device": options.device, "frames": frames, **NO_VIDEO}
    grid: dict[str, Any] = {
        "tasks": TASKS["run-atari"],
        "seeds": list(range(count)),
        "settings": settings,
    }
    if options.quick:
        grid |= {"settings": settings | TINY, "cpus": 1}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "sweep.yaml")).write_text(json.dumps(grid))
        done = sweep(file, out=Path(folder, "runs"), runs_per_gpu=count)
        if done.errors:
            return {"problem": "; ".join(f"{job}: {error}" for job, error in done.errors.items())}
        runs = [_figures(done.path / name) for name in done.states]
    rate = sum(run["updates"] / run["learning_seconds"] for run in runs)
    # Start-up is counted as it was measured, and learning is scaled up to a whole run's.
    whole_seconds = max(
        run["wall_seconds"] + run["learning_seconds"] * (_WHOLE_RUN_UPDATES / run["updates"] - 1)
        for run in runs
    )
    per_hour = count * _SECONDS_PER_HOUR / whole_seconds
    return {
        "runs": runs,
        "updates_per_second": rate,
        "projected_runs_per_hour": per_hour,
        "summary": f"{count} runs make {rate:.0f} updates/s: {per_hour:.1f} an hour, projected",
    }
