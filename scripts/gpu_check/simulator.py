"""The example's batched simulator through Ray, with its actor and its evaluator on the device."""

import pkgutil
import tempfile
from pathlib import Path
from typing import Any

from gpu_check.whole_run import NO_VIDEO
from paceline.bench.rows import Options
from paceline.runs.training import train

_LEAST_SUCCESS = 0.8
_TINY = {"frames": 2048, "learner.batch_size": 4}


def check(options: Options) -> dict[str, Any]:
    settings = pkgutil.resolve_name("batched_simulator:SETTINGS") | NO_VIDEO
    if options.device == "cpu":  # On a GPU it names no device, since the defaults are checked.
        settings |= {"learner.device": "cpu", "env.kwargs.device": "cpu"}
    settings |= _TINY if options.quick else {}
    with tempfile.TemporaryDirectory() as folder:
        summary = train("gym:batched_simulator:Reach", out=Path(folder, "run"), **settings).summary
    keys = ("actor_device", "eval_device", "eval_success", "restarts", "stage_seconds")
    found = {key: summary[key] for key in keys}
    found["acting_steps_per_second"] = summary["frames"] / summary["stage_seconds"]["actor_step"]
    text = (
        f"{found['eval_success']:.0%} success, {found['acting_steps_per_second']:,.0f} steps for "
        f"each second of acting on {found['actor_device']}, {found['restarts']} restarts"
    )
    has_learned = options.quick or found["eval_success"] >= _LEAST_SUCCESS
    is_there = found["actor_device"] == found["eval_device"] == options.device
    passed = has_learned and is_there and not found["restarts"]
    return found | {"summary" if passed else "problem": text}
