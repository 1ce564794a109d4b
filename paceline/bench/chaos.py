"""Kills a random role again and again during one real training run, and checks how it ends."""

import argparse
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from paceline.bench.harness import Training, conclude, training

LEARNED_RETURN = 600  # Of 1,000. An untrained policy gets about 200.
RATIO_TOLERANCE = 0.05
LAST_KILL_AT = 0.9  # Of the run.


def victims(run: Training, status: dict[str, Any]) -> dict[str, list[int]]:
    pids: dict[str, list[int]] = {}
    for worker in status["workers"]:
        pids.setdefault(worker["role"], []).append(worker["pid"])
    if servers := [child.pid for child in run.process.children() if child.name() == "redis-server"]:
        pids["redis"] = servers
    return pids


def checks(summary: dict[str, Any], kills: int) -> dict[str, bool]:
    """Returns whether a run that had `kills` processes killed meets each requirement."""
    ratio = (summary["samples_per_insert"] or 0) / summary["target_samples_per_insert"]
    accounted_steps = summary["steps_stored"] + summary["steps_lost"]
    return {
        "finished": summary["status"] == "finished",
        "every kill counted": summary["restarts"] == kills,
        "every step counted": summary["steps_produced"] == accounted_steps,
        "ratio kept": abs(ratio - 1) <= RATIO_TOLERANCE,
        "learned": (summary["eval_return"] or 0) >= LEARNED_RETURN,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, kills = random.Random(options.seed), Counter[str]()
    arguments = ["dmc:cartpole_balance", "--preset", "cpu", "--aux", "taco", "--actors", "2"]
    arguments += ["--shards", "2", "--seed", str(options.seed), "checkpoint.every_seconds=10"]
    with training(arguments, options.out) as run:
        for status in run.statuses(every_seconds=0.2):
            done = kills.total()
            due = (
                status["frames"] / status["total_frames"]
                >= LAST_KILL_AT * (done + 1) / options.kills
            )
            if done < options.kills and due and status["restarts"] >= done and status["workers"]:
                role, pids = rng.choice(sorted(victims(run, status).items()))
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(rng.choice(pids)).kill()
                    kills[role] += 1
    summary = run.directory.read_status()
    names = "frames updates samples_per_insert steps_produced steps_stored steps_lost restarts"
    figures = {name: summary[name] for name in [*names.split(), "eval_curve", "wall_seconds"]}
    ended_well = {
        "every kill made": kills.total() == options.kills,
        "exit code 0": run.process.returncode == 0,
    }
    conclude({"kills": kills, **figures}, checks(summary, kills.total()) | ended_well)


if __name__ == "__main__":
    main()
