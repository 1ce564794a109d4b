"""Wraps a small replay many times, and checks that memory stays flat and Ray spills nothing."""

import argparse
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from paceline.bench.harness import conclude, training

WRAPS = 10
CAPACITY, WIDE_CAPACITY = 8000, 1_000_000
GROWTH_TOLERANCE = 0.03
_ATARI_RUN = """simulated:MsPacman --preset paper --shards 2 actor.envs=8
    replay.samples_per_insert=0.25 eval.every_frames=32k"""
_WIDE_RUN = """gym:CartPole-v1 --preset cpu env.vectorised=true actor.envs=4096
    replay.samples_per_insert=null eval.every_frames=4M"""
_EVERY_RUN = """--frames 1000M --actors 1 learner.device=cpu checkpoint.every_seconds=30
    eval.episodes=1"""


def megabytes_by_role(processes: list[psutil.Process], roles: dict[int, str]) -> dict[str, float]:
    """Pages of libraries are left out: a run's share of them depends on what else is running."""
    used = defaultdict[str, float](float)
    for process in processes:
        with suppress(psutil.Error, OSError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            kilobytes = sum(map(int, re.findall(r"(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+)", rollup)))
            used[roles.get(process.pid) or process.name()] += kilobytes / 1000
    used["total"] = sum(used.values())
    return used


def has_spilled(processes: list[psutil.Process]) -> bool:
    raylet = next(process for process in processes if process.name() == "raylet")
    flag = next(word for word in raylet.cmdline() if word.startswith("--session_dir="))
    session = Path(flag.partition("=")[2])
    on_disk = any(session.glob("ray_spilled_objects*/*"))
    return on_disk or "Spilled " in (session / "logs" / "raylet.out").read_text()


def checks(
    summary: dict[str, Any], megabytes_by_quarter: list[int], capacity: int = CAPACITY
) -> dict[str, bool]:
    """Returns whether a run with this use of memory meets each requirement."""
    first, *_, last = megabytes_by_quarter
    return {
        "ran undisturbed": summary["status"] == "interrupted" and summary["restarts"] == 0,
        "ten wraps": summary["steps_stored"] >= WRAPS * capacity,
        "flat memory": 0 < last <= first * (1 + GROWTH_TOLERANCE),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--wide", action="store_true", help="Run 4,096 CartPoles, free-running.")
    options = parser.parse_args()
    capacity, run_settings = (WIDE_CAPACITY, _WIDE_RUN) if options.wide else (CAPACITY, _ATARI_RUN)
    arguments = [*run_settings.split(), f"replay.capacity={capacity}", *_EVERY_RUN.split()]
    samples, spilled, started = [], False, None
    with training(arguments, options.out) as run:
        for status in run.statuses(every_seconds=5):
            if not status["updates"]:
                continue
            started = started or time.monotonic()
            family = [run.process, *run.process.children(recursive=True)]
            spilled |= has_spilled(family)
            if status["steps_stored"] > 2 * capacity:
                roles = {worker["pid"]: worker["role"] for worker in status["workers"]}
                samples.append(megabytes_by_role(family, roles))
            wrapped = status["steps_stored"] >= WRAPS * capacity
            if wrapped and time.monotonic() - started > 60 * options.minutes:
                break
    summary = run.directory.read_status()
    size = max(1, len(samples) // 4)
    quarters = [samples[i * size :][:size] or [defaultdict(float)] for i in range(4)]
    by_role = {
        role: [round(median(sample[role] for sample in quarter)) for quarter in quarters]
        for role in sorted({"total"}.union(*samples))
    }
    saved = sum(path.stat().st_size for path in run.directory.checkpoints.rglob("*.*"))
    conclude(
        {
            "capacity": capacity,
            "wraps": summary["steps_stored"] / capacity,
            "updates": summary["updates"],
            "megabytes_by_quarter_after_two_wraps": by_role,
            "checkpoint_megabytes": round(saved / 1e6),
        },
        checks(summary, by_role["total"], capacity) | {"no spilling": not spilled},
    )


if __name__ == "__main__":
    main()
