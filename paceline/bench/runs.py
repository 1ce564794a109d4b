"""Benchmarks of whole training runs, each measured after its warm-up in a process of its own."""

import tempfile
import threading
from collections import Counter
from contextlib import suppress
from operator import itemgetter
from statistics import median
from typing import Any

import psutil

from paceline.bench.children import call_in_child
from paceline.bench.recordings import GAME
from paceline.bench.rows import Options, Rates, interleave
from paceline.runs.launching import Watcher
from paceline.runs.training import train
from paceline_base.errors import RunFailedError, RunInterrupted
from paceline_services.records.directory import Status

_TASKS = {"rainbow": GAME, "drqv2": "dmc:walker_stand"}
_WARMUP_STEPS = 400
_SETTLE_SECONDS, _SECONDS = 3.0, 15.0
_LEAST_UPDATES = 8
_GPU_UPDATE_SECONDS = 0.0025
_WAIT_LIMIT, _PUBLISH_LIMIT = 0.05, 0.01
_VECTOR_ENVS, _FREE_RUNNING_STEPS_PER_SECOND = 4096, 300_000.0


def _seconds(options: Options, usual: float = _SECONDS) -> float:
    return 1.0 if options.quick else usual


def cpu_seconds_by_process(status: Status) -> dict[int, tuple[str, float]]:
    """Returns the role and CPU time of each live process of a run that this process drives.

    Redis and Ray's own processes go by their names.
    """
    driver, used = psutil.Process(), {}
    roles = {worker["pid"]: worker["role"] for worker in status["workers"]} | {driver.pid: "driver"}
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            role = roles.get(process.pid) or process.name()
            used[process.pid] = role, sum(process.cpu_times()[:2])
    return used


def summed_by_role(processes: dict[int, tuple[str, float]]) -> Counter[str]:
    used = Counter[str]()
    for role, seconds in processes.values():
        used[role] += seconds  # type: ignore[assignment]
    return used


def steady_state(
    options: Options, agent: str, settings: dict[str, Any], seconds: float = _SECONDS
) -> dict[str, float]:
    """Per second: steps, updates, the seconds of each stage, and each role's `cpu_ROLE`."""
    stop, began = threading.Event(), []
    marks: list[Counter[str]] = []

    def watch(status: Status) -> None:
        if status.get("restarts"):
            raise RunFailedError("A worker was replaced, so the run has no steady state.")
        if status["status"] != "running" or not status["updates"] or stop.is_set():
            return
        if not all(status["steps_by_actor"]):
            return
        began.append(now := status["wall_seconds"])
        if now - began[0] < _SETTLE_SECONDS * (not options.quick):
            return
        by_role = summed_by_role(cpu_seconds_by_process(status))
        cpu = {f"cpu_{role}": seconds for role, seconds in by_role.items()}
        marks.append(Counter(status["totals"] | status["stage_seconds"] | cpu | {"wall": now}))
        done = marks[-1] - marks[0]
        if (
            done["wall"] >= _seconds(options, seconds)
            and done["updates"] >= _LEAST_UPDATES
            and done["steps"]
        ):
            stop.set()

    merged: dict[str, Any] = {
        "task": _TASKS[agent],
        "preset": "paper",
        "actors": 1,
        "learner.device": "cpu",
        "eval.at_start": False,
    }
    merged |= {"replay.warmup_steps": _WARMUP_STEPS, "replay.capacity": 100_000}
    merged |= {"eval.every_frames": 10**9, "frames": 10**9, "checkpoint.url": None}
    with tempfile.TemporaryDirectory() as folder, suppress(RunInterrupted):
        watcher = Watcher(on_status=watch, stop=stop)
        train(out=folder, watcher=watcher, **merged | settings)
    done = marks[-1] - marks[0]
    return {name: total / done["wall"] for name, total in done.items()}


def measured_run(
    options: Options, agent: str, cores: int | None = None, **settings: Any
) -> Counter[str]:
    return Counter(
        call_in_child("runs:steady_state", options, cores, agent=agent, settings=settings)
    )


def _frames_per_second(options: Options, cores: int, **settings: Any) -> float:
    """Returns a run's frames a second. Steps arrive in lumps, so they are counted by the updates,
    one to a step of four frames."""
    return 4 * measured_run(options, "rainbow", cores, **settings)["updates"]


def against_serial(options: Options) -> dict[str, Any]:
    return interleave(
        lambda: _frames_per_second(options, 2),
        lambda: _frames_per_second(options, 1, serial=True),
        options.rounds_or(3),
        warmup_rounds=0,
    ).row("frames/s", note="two cores against one")


def free_running(options: Options) -> dict[str, Any]:
    """A whole run on two cores, whose learner updates as fast as it can beside one wide actor."""
    envs = 64 if options.quick else _VECTOR_ENVS
    settings: dict[str, Any] = {
        "task": "gym:CartPole-v1",
        "preset": "cpu",
        "env.vectorised": True,
        "actor.envs": envs,
        "replay.samples_per_insert": None,
        "replay.warmup_steps": 32 * envs,
        "replay.capacity": 1_000_000,
    }
    runs = [measured_run(options, "rainbow", 2, **settings) for _ in range(options.rounds_or(1))]
    cores = {name[4:]: round(used, 3) for name, used in runs[0].items() if name.startswith("cpu_")}
    return Rates([run["steps"] for run in runs], [_FREE_RUNNING_STEPS_PER_SECOND] * len(runs)).row(
        "steps/s",
        cores=cores,
        updates_per_second=runs[0]["updates"],
        note=f"{envs} wide, with the `cpu` preset's Rainbow; {runs[0]['updates']:.0f} updates/s",
    )


def rllib_rate(options: Options, threads: int, remote_workers: int) -> float:
    from paceline.bench.rllib_rainbow import frames_per_second
    from paceline_learner.hardware.allocator import keep_freed_memory

    keep_freed_memory()
    game = GAME.partition(":")[2]
    return frames_per_second(game, _WARMUP_STEPS, _seconds(options), threads, remote_workers)


def against_rllib(options: Options) -> dict[str, Any]:
    """Times each of RLlib's configurations once, and then takes turns with the fastest."""

    def rllib(configuration: dict[str, int]) -> float:
        return call_in_child("runs:rllib_rate", options, 2, **configuration)

    configurations = [
        {"remote_workers": workers, "threads": threads}
        for workers in ((0, 1) if options.quick else (0, 1, 2))
        for threads in ((1,) if options.quick else (1, 2))
    ]
    trials = [(rllib(configuration), configuration) for configuration in configurations]
    fastest = max(trials, key=itemgetter(0))[1]
    listed = "; ".join(
        f"{rate:.1f} with {tried['remote_workers']} and {tried['threads']}"
        for rate, tried in trials
    )
    return interleave(
        lambda: _frames_per_second(options, 2),
        lambda: rllib(fastest),
        options.rounds_or(3),
        warmup_rounds=0,
    ).row(
        "frames/s",
        baseline_configuration=fastest,
        baseline_trials=[tried | {"frames_per_second": rate} for rate, tried in trials],
        note=f"two cores each; RLlib's fastest of these, by remote workers and threads: {listed}",
    )


def overhead(options: Options, agent: str) -> dict[str, Any]:
    """The learner's share of time not spent waiting for data, against the least allowed."""
    small: dict[str, Any] = (
        {"learner.batch_size": 8, "env.render": "draft"} if options.quick else {}
    )
    often: dict[str, Any] = (
        {"weights.publish_every_updates": 4} if agent == "drqv2" else {}
    )  # To see some.
    runs = [measured_run(options, agent, **small | often) for _ in range(options.rounds_or(1))]
    waiting = [run["learner_wait_batch"] + run["learner_wait_steps"] for run in runs]
    publishing = median(run["learner_snapshot"] for run in runs)
    actor = median(run["cpu_actor"] for run in runs)
    return Rates(
        [100 * (1 - share) for share in waiting], [100 * (1 - _WAIT_LIMIT)] * len(runs)
    ).row(
        "% fed",
        waiting_share=median(waiting),
        publishing_share=publishing,
        publishing_thread_share=median(run["learner_publish"] for run in runs),
        actor_cores=actor,
        actor_stepping_share=median(run["actor_step"] for run in runs),
        note=f"waits {median(waiting):.1%}, publishing {publishing:.2%}, actor {actor:.2f} cores",
        within_limits=publishing < _PUBLISH_LIMIT,
    )


def feed(options: Options, agent: str) -> dict[str, Any]:
    """Measures the feeding of a learner whose update is a sleep, at a ratio so high that the actor
    all but idles."""
    settings: dict[str, Any] = {
        "learner.simulated_update_seconds": _GPU_UPDATE_SECONDS,
        "replay.samples_per_insert": 10_000,
        "replay.slack_steps": 8,
        "replay.warmup_steps": _WARMUP_STEPS if options.quick else 4000,
        "env.render": "draft",
    }
    if agent == "drqv2":  # DrQ-v2's usual batch, on a moving camera, which compresses worst.
        settings |= {"learner.batch_size": 256, "agent.n_step": 3}
    runs = [measured_run(options, agent, **settings) for _ in range(options.rounds_or(1))]
    per_core = median(run["updates"] / (run["cpu_learner"] + run["cpu_shard"]) for run in runs)
    return Rates([run["updates"] for run in runs], [1 / _GPU_UPDATE_SECONDS] * len(runs)).row(
        "batches/s",
        batches_per_core_second=per_core,
        actor_cores=median(run["cpu_actor"] for run in runs),
        note=f"{per_core:.0f} for each core that learner and shard use",
    )
