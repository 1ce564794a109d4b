"""Benchmarks of many actors. Sleeps stand in for what two cores cannot compute, and all traffic is
real."""

from collections import Counter
from typing import Any

from paceline.bench.rows import Options, Rates
from paceline.bench.runs import measured_run

_RATIO_TOLERANCE = 0.01
_FREE_RUNNING: dict[str, Any] = {
    "task": "simulated:Pong",
    "replay.samples_per_insert": None,
    "replay.warmup_steps": 12_000,
    "learner.simulated_update_seconds": 0.1,
}


def actors(options: Options, count: int) -> dict[str, Any]:
    """Measures how many actors scale. Each is a real process with eight environments, whose steps
    and forward pass sleep."""
    count = 2 if options.quick else count
    settings = _FREE_RUNNING | {"actor.envs": 8, "actor.simulated_forward_seconds": 0.001}
    warmup: dict[str, Any] = {"replay.warmup_steps": 400}
    one = measured_run(options, "rainbow", None, **settings | warmup)
    many = measured_run(
        options, "rainbow", None, actors=count, **settings | (warmup if options.quick else {})
    )
    cores = sum(used for name, used in many.items() if name.startswith("cpu_"))
    return Rates([many["steps"]], [count * one["steps"]]).row(
        "steps/s", driver_cores=many["cpu_driver"], note=f"simulated; all use {cores:.2f} cores"
    )


def inference(options: Options) -> dict[str, Any]:
    """Steps for each second of CPU in actors and server. The forward passes are real."""
    settings = _FREE_RUNNING | {"actors": 2 if options.quick else 16, "replay.warmup_steps": 400}
    settings |= {"agent.random_warmup": False}

    def cpu_ms(where: str) -> float:
        run: Counter[str] = measured_run(
            options, "rainbow", None, **settings | {"actor.inference": where}
        )
        return 1000 * (run["cpu_actor"] + run["cpu_inference"]) / run["steps"]

    served, local = cpu_ms("server"), cpu_ms("local")
    return Rates([1000 / served], [1000 / local]).row(
        "steps/CPU-s", note=f"{served:.2f} ms a step against {local:.2f}"
    )


def control_plane(options: Options) -> dict[str, Any]:
    """Actors for each core that the driver, Redis, Ray's own processes and the learner use."""
    from paceline.bench.children import call_in_child

    count, batch_size, ratio = 40 if options.quick else 1000, 16, 1.6
    settings = {
        "task": "gym:paceline.bench.crowd:Still",
        "preset": "smoke",
        "actors": count,
        "actor.simulated_forward_seconds": 0.0001,
        "env.max_episode_frames": 1000,
        "learner.batch_size": batch_size,
        "learner.simulated_update_seconds": 0.01,
        "learner.rank_every_updates": 1000,
        "weights.store": "redis",
        "weights.publish_every_updates": 500,
        "weights.max_lag_updates": 10_000,
        "replay.samples_per_insert": ratio,
        "replay.slack_steps": 8 * count,
        "replay.warmup_steps": 8 * count,
    }
    run = Counter(call_in_child("crowd:crowded_run", options, settings=settings))
    by_role = {name[4:]: round(used, 3) for name, used in run.items() if name.startswith("cpu_")}
    cores = sum(used for role, used in by_role.items() if role not in ("actor", "shard"))
    error = run["updates"] * batch_size / run["steps"] / ratio - 1
    return Rates([count / cores], [float(count)]).row(
        "actors/core",
        cores=by_role,
        ratio_error=error,
        updates_per_second=run["updates"],
        note=f"emulated; {cores:.2f} cores, {run['updates']:.0f} updates/s, ratio {error:+.2%}",
        within_limits=abs(error) < _RATIO_TOLERANCE,
    )
