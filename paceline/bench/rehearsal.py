"""Whole `paper` runs through Ray and Redis, in which only what better hardware would absorb is a
sleep: the update with its gather, the simulator's step, and the policies' forward pass."""

import tempfile
from collections import Counter
from statistics import median
from typing import Any

from paceline.bench.children import call_in_child
from paceline.bench.rows import Options, Rates
from paceline.bench.runs import cpu_seconds_by_role
from paceline.runs.launching import Watcher
from paceline.runs.training import train
from services.records.directory import Status

_UPDATE_SECONDS = {"drqv2": 0.0025, "rainbow": 0.001}
_STEP_SECONDS = _FORWARD_SECONDS = 0.0005
_RUNS: dict[str, dict[str, Any]] = {
    # Ten of the paper's marks. Shadows cost nothing once recorded, and frames compress worse.
    "drqv2": {"task": "simulated:walker_walk", "frames": 100_000, "env.render": "fast"},
    "rainbow": {"task": "simulated:MsPacman"},
}
_SETTINGS: dict[str, Any] = {
    "preset": "paper",
    "actors": 3,  # Two that sleep for so long could not supply a thousand steps a second.
    "learner.device": "cpu",
    "learner.frame_cache_gb": 3,  # As a GPU would, it holds every frame.
    "actor.simulated_forward_seconds": _FORWARD_SECONDS,
    "env.kwargs.step_seconds": _STEP_SECONDS,
    "weights.store": "redis",
    "checkpoint.every_seconds": 30,  # So that a run of a minute or two has some.
    "checkpoint.url": None,
}
_QUICK: dict[str, Any] = {
    "frames": 8000,
    "eval.every_frames": 4000,
    "eval.episodes": 2,
    "env.render": "draft",
    "replay.warmup_steps": 200,
    "replay.capacity": 10_000,
}


def whole_run(options: Options, agent: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Rates run from the first status that has an update to the last that lacks the final one."""
    seen: list[tuple[Status, Counter[str]]] = []

    def watch(status: Status) -> None:
        if status["status"] == "running" and status["updates"]:
            seen.append((status, cpu_seconds_by_role(status)))

    merged = _SETTINGS | _RUNS[agent] | (_QUICK if options.quick else {}) | settings
    merged["learner.simulated_update_seconds"] = _UPDATE_SECONDS[agent]
    with tempfile.TemporaryDirectory() as folder:
        summary = train(out=folder, watcher=Watcher(on_status=watch), **merged).summary
    (first, cpu_before), *later = seen
    unfinished = [pair for pair in later if pair[0]["updates"] < summary["updates"]]
    last, cpu = (unfinished or later)[-1]
    seconds = last["wall_seconds"] - first["wall_seconds"]
    stages: Counter[str] = Counter(last["stage_seconds"]) - Counter(first["stage_seconds"])
    return {
        "updates_per_second": (last["updates"] - first["updates"]) / seconds,
        "seconds": seconds,
        "seconds_before": first["wall_seconds"],
        "seconds_after": summary["wall_seconds"] - last["wall_seconds"],
        "cores": {role: round(used / seconds, 3) for role, used in (cpu - cpu_before).items()},
        "stage_shares": {stage: round(spent / seconds, 3) for stage, spent in stages.items()},
        "marks": len(summary["eval_curve"]),
        "evaluators": sum(worker["role"] == "evaluator" for worker in last["workers"]),
        **{key: summary[key] for key in ("updates", "feed", "feed_bytes_per_update", "restarts")},
    }


def _run(options: Options, agent: str, **settings: Any) -> dict[str, Any]:
    return call_in_child("rehearsal:whole_run", options, agent=agent, settings=settings)


def rehearsal(options: Options, agent: str) -> dict[str, Any]:
    runs = [_run(options, agent) for _ in range(options.rounds_or(1))]
    cores = median(sum(run["cores"].values()) for run in runs)
    rates = [run["updates_per_second"] for run in runs]
    return Rates(rates, [1 / _UPDATE_SECONDS[agent]] * len(runs)).row(
        "updates/s", runs=runs, note=f"{runs[0]['updates']:,} updates, on {cores:.2f} cores"
    )


def feed_bytes(options: Options) -> dict[str, Any]:
    """DrQ-v2's traffic from shards to learner, with the frame cache and with none."""
    short: dict[str, Any] = {"eval.episodes": 1, "eval.at_start": False, "eval.video": False}
    on = _run(options, "drqv2", frames=5000 if options.quick else 10_000, **short)
    short |= {"learner.frame_cache_gb": 0, "frames": 800 if options.quick else 5000}
    off = _run(options, "drqv2", **short)
    cached, streamed = on["feed_bytes_per_update"], off["feed_bytes_per_update"]
    return Rates([1e9 / cached], [1e9 / streamed]).row(
        "updates/GB",
        bytes_per_update=cached,
        baseline_bytes_per_update=streamed,
        note=f"{cached / 1e3:,.0f} kB an update against {streamed / 1e3:,.0f} kB",
    )
