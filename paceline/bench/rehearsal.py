"""The default command through Ray and Redis, as on a GPU. Only what better hardware would absorb
is a sleep: the update's kernels with its gather, the simulator's step, and the forward pass."""

import tempfile
from statistics import median
from typing import Any

from paceline.bench.children import call_in_child
from paceline.bench.paced_run import paced_run
from paceline.bench.rows import Options, Rates

_UPDATE_SECONDS = {"drqv2": 0.0025, "rainbow": 0.001}
_STEP_SECONDS = 0.0005
# A forward pass of one row and of five, on one thread of a 2.6 GHz Xeon. A faster machine sleeps
# for as long all the same, so that its figure is not the easier one.
_LEAST_FORWARD_SECONDS = {"drqv2": (0.0034, 0.0085), "rainbow": (0.0017, 0.0025)}
_EVALUATION_ROWS = 5
_RUNS: dict[str, dict[str, Any]] = {
    "drqv2": {"task": "simulated:cheetah_run", "frames": 200_000},  # Twenty of the paper's marks.
    "rainbow": {"task": "simulated:MsPacman"},
}
_QUICK: dict[str, Any] = {
    "frames": 8000,
    "eval.every_frames": 4000,
    "eval.episodes": 2,
    "env.render": "draft",
    "replay.warmup_steps": 200,
    "replay.capacity": 10_000,
}


def forward_seconds(options: Options, agent: str) -> list[float]:
    """Times the agent's real forward pass on one thread, for one row and for five."""
    from paceline.bench.learners import CHEETAH, MS_PACMAN, paper_plan
    from paceline_learner.hardware.allocator import keep_freed_memory
    from paceline_services.acting.device_choice import pass_seconds
    from paceline_services.acting.player import Player

    keep_freed_memory()  # As an actor does.
    spec = CHEETAH if agent == "drqv2" else MS_PACMAN
    player = Player(paper_plan(spec, "none", {}).agent, spec)
    return [pass_seconds(player, rows, passes=51) for rows in (1, _EVALUATION_ROWS)]


def _sleeps(options: Options, agent: str) -> dict[str, float]:
    measured = call_in_child("rehearsal:forward_seconds", options, agent=agent)
    one, several = map(max, measured, _LEAST_FORWARD_SECONDS[agent])
    return {
        "learner.simulated_update_seconds": _UPDATE_SECONDS[agent],
        "env.kwargs.step_seconds": _STEP_SECONDS,
        "actor.simulated_forward_seconds": one,
        "actor.simulated_row_seconds": max(several - one, 0) / (_EVALUATION_ROWS - 1),
    }


def whole_run(options: Options, agent: str, settings: dict[str, Any]) -> dict[str, Any]:
    merged = _RUNS[agent] | (_QUICK if options.quick else {}) | settings
    with tempfile.TemporaryDirectory() as folder:
        return {"settings": merged, **paced_run(merged | {"out": folder})}


def _run(options: Options, agent: str, **settings: Any) -> dict[str, Any]:
    return call_in_child("rehearsal:whole_run", options, agent=agent, settings=settings)


def rehearsal(options: Options, agent: str) -> dict[str, Any]:
    sleeps = _sleeps(options, agent)
    runs = [_run(options, agent, **sleeps) for _ in range(options.rounds_or(1))]
    cores = median(sum(run["cores"].values()) for run in runs)
    rates = [run["updates_per_second"] for run in runs]
    return Rates(rates, [1 / _UPDATE_SECONDS[agent]] * len(runs)).row(
        "updates/s", runs=runs, note=f"{runs[0]['actors']} actors chosen, on {cores:.2f} cores"
    )


def feed_bytes(options: Options) -> dict[str, Any]:
    """DrQ-v2's traffic from shards to learner, with the frame cache and with none."""
    short: dict[str, Any] = {"eval.episodes": 1, "eval.at_start": False, "eval.video": False}
    short |= _sleeps(options, "drqv2") | {"task": "simulated:walker_walk", "env.render": "fast"}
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
