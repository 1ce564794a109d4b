"""Runs `train`, and measures its pace and where its time goes from its first update on."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from paceline.bench.runs import cpu_seconds_by_process, summed_by_role
from paceline.runs.launching import Watcher
from paceline.runs.training import train
from paceline_base.errors import RunFailedError, RunInterrupted
from paceline_services.records.directory import RunDirectory, Status

_FROM_SUMMARY = (
    *("updates", "frames", "feed", "feed_bytes_per_update", "restarts", "bottleneck"),
    *("actors", "actors_by_frame", "actor_choice", "update_path", "first_update_seconds"),
    *("compiler_cache", "renderer", "eval_device", "eval_curve", "samples_per_insert"),
)


def paced_run(
    settings: dict[str, Any], is_over: Callable[[Status], bool] = lambda _: False
) -> dict[str, Any]:
    """Rates run from the first status that has an update to the last that lacks the final one.

    `settings` are those of `train`, with `out`. `is_over` sees each status from the first update
    on, and may cut the run short.
    """
    seen: list[tuple[Status, Counter[str]]] = []
    processes: dict[int, tuple[str, float]] = {}  # With those that have ended, as actors may.
    stop = threading.Event()

    def watch(status: Status) -> None:
        if status["status"] == "running" and status["updates"] and not stop.is_set():
            processes.update(cpu_seconds_by_process(status))
            seen.append((status, summed_by_role(processes)))
            if is_over(status):
                stop.set()

    try:
        train(watcher=Watcher(on_status=watch, stop=stop), **settings)
    except RunInterrupted:
        if not stop.is_set():
            raise
    summary = RunDirectory(settings["out"]).last_record()
    if len(seen) < 2:
        raise RunFailedError("The run ended too soon after its first update to have a pace.")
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
        "evaluators": sum(worker["role"] == "evaluator" for worker in last["workers"]),
        **{key: summary.get(key) for key in _FROM_SUMMARY},
    }
