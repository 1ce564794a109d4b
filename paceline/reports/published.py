"""Published scores, and the scales that make tasks comparable."""

import csv
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from paceline.reports.intervals import UNBOUNDED, Bounds
from paceline.reports.runs import Result
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import is_scored_by_success
from paceline_base.errors import InputError

REFERENCE_FOLDER = Path(__file__).with_name("reference_runs")
_PAPERS = {
    "TACO": "Zheng et al., TACO",
    "Premier-TACO": "Zheng et al., Premier-TACO",
    "SimTPR": "Lee et al., SimTPR",
    "van Hasselt et al. 2019": "van Hasselt et al., 2019",
}
# By source and suite: the preset whose environment it used, what else a run must share with it, and
# the factor to our unit. Premier-TACO's DMC scores are shares of an expert's that it does not give.
_CONDITIONS = {
    ("TACO", "dmc"): ("paper", {"frames": 1_000_000}, 1),
    ("SimTPR", "atari"): ("simtpr-finetune", {"frames": 400_000}, 1),
    ("van Hasselt et al. 2019", "atari"): ("paper", {"frames": 400_000}, 1),
    ("Premier-TACO", "metaworld"): ("paper", {"data.demos": 5, "updates": 50_000}, 0.01),
}
Scale = tuple[float, float]  # The scores that become 0 and 1.
USER_SCALE = "expert-normalised score"
SCALES = {
    "atari": "human-normalised score",
    "dmc": "normalised return",
    "metaworld": "success rate",
    "libero": "success rate",
}


@functools.cache
def _rows(task: str) -> list[dict[str, str]]:
    with Path(__file__).with_name("published_scores.csv").open(newline="") as file:
        rows = csv.DictReader(file)
        return [row for row in rows if f"{row['suite']}:{row['task']}" == task and row["score"]]


def scale_of(results: Sequence[Result]) -> Scale | None:
    """Returns the random and expert scores that these runs of one task were given, if any."""
    keys = ("eval.random_score", "eval.expert_score")
    scales = {(run.settings.get(keys[0]), run.settings.get(keys[1])): run for run in results}
    scales.pop((None, None), None)
    if len(scales) > 1:
        first, second, *_ = (run.path for run in scales.values())
        raise InputError(f"{first} and {second} differ in {' or '.join(keys)}. Give them the same.")
    return cast(Scale | None, next(iter(scales), None))


def dmc_scale(task: str) -> int:
    """Returns the frames in a DMC task's episode, each of which is worth a reward of up to 1."""
    return 250 if task == "dmc:reach_duplo" else 1000


def bounds_of(task: str, measure: str, scores: np.ndarray) -> Bounds:
    """Returns the lowest and the highest score that a task can give. The scores that it did give
    widen them, since a changed simulator may not keep to its suite's rules."""
    low, high = UNBOUNDED
    if measure == "success rate":
        low, high = 0, 1
    elif task.startswith("dmc:") and "lqr" not in task:
        low, high = 0, dmc_scale(task)
    return -np.inf if scores.min() < low else low, np.inf if scores.max() > high else high


def normalised_bounds(task: str, bounds: Bounds, scale: Scale | None) -> Bounds:
    ends = normalise(task, np.array(bounds, float), scale)
    return UNBOUNDED if ends is None else (ends.min(), ends.max())


def widest(bounds: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*bounds, strict=True)
    return min(lows), max(highs)


def normalise(task: str, scores: np.ndarray, scale: Scale | None = None) -> np.ndarray | None:
    """Returns the scores on the task's normalised scale, or None for a task with no known scale."""
    if scale is not None:
        return (scores - scale[0]) / (scale[1] - scale[0])
    if is_scored_by_success(task):
        return scores
    if task.startswith("dmc:"):
        return scores / dmc_scale(task)
    human_scale = _human_scales().get(task)
    return normalise(task, scores, human_scale) if human_scale else None


@functools.cache
def _human_scales() -> dict[str, Scale]:
    """Returns the random and the human score of each of the 57 Atari games, by its task."""
    rows = csv.DictReader((REFERENCE_FOLDER / "atari57_human_random.csv").read_text().splitlines())
    return {f"atari:{row['task']}": (float(row["random"]), float(row["human"])) for row in rows}


@functools.cache
def env_settings_of(preset: str, task: str) -> dict[str, Any]:
    """Returns the `env` settings that a preset gives a task, under its default agent."""
    env = UserSettings(Layer(None, {"task": task, "preset": preset})).env_config()
    return env.model_dump(exclude={"kwargs"})


def has_env_of(preset: str, result: Result) -> bool:
    needed = env_settings_of(preset, result.task)
    return all(result.settings.get(f"env.{key}") == value for key, value in needed.items())


def published_beside(result: Result) -> list[tuple[str, float]]:
    """Returns the credited name and score of each method published under this run's protocol."""
    found = []
    for row in _rows(result.task):
        if row["budget"] and (condition := _CONDITIONS.get((row["source"], row["suite"]))):
            preset, shared, factor = condition
            is_alike = all(result.settings.get(key) == value for key, value in shared.items())
            if is_alike and has_env_of(preset, result):
                name = f"{row['method']} (published: {_PAPERS[row['source']]})"
                found.append((name, float(row["score"]) * factor))
    return found
