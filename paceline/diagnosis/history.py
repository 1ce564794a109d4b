"""What a run has recorded so far, in the forms that checks and plots ask for."""

import math
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

import numpy as np

from paceline.diagnosis.findings import NotApplicable, Unchecked
from paceline.reports.eval_file import Evaluation, read_marks
from paceline.reports.runs import read_run
from paceline_services.records.directory import RunDirectory, Status
from paceline_services.records.metrics_log import read_metrics

TRAINED_UPDATES = 500  # Before that, a sound network can still look like an untrained one.
FEWEST_EPISODES = 5  # That a check compares.
ROUNDING_SHARE = 1e-5  # Two returns that differ by less of their size are equal.
_RECENT_SHARE = 0.2
_IMPROVEMENT_SHARE = 0.2


class Series(NamedTuple):
    """A series holds one metric's values, from the rows that have it."""

    positions: np.ndarray  # In frames, or in updates for a run on data.
    values: np.ndarray


def _read_series(path: Path) -> dict[str, Series]:
    points: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in read_metrics(path):
        for name, value in row.items():
            if math.isfinite(value):
                points[name].append((row["frame"], value))
    return {name: Series(*np.array(pairs, float).T) for name, pairs in points.items()}


class History:
    def __init__(self, directory: RunDirectory, summary: Status | None = None) -> None:
        directory.require_run()
        self.directory = directory
        self.result = read_run(directory.path, summary=summary)
        self.settings, self.summary = self.result.settings, self.result.summary
        self.series = _read_series(directory.metrics)
        self.updates: int = self.summary.get("updates") or int(self.last("updates") or 0)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return read_marks(self.directory.eval_csv, needs_success=False)

    def names(self, prefix: str) -> list[str]:
        """Returns what follows the prefix in each metric's name that begins with it."""
        return [name.removeprefix(prefix) for name in self.series if name.startswith(prefix)]

    def last(self, name: str) -> float | None:
        return float(self.series[name].values[-1]) if name in self.series else None

    def recent(self, name: str) -> float:
        """Returns a metric's mean over the last fifth of the run up to its last value."""
        if name not in self.series:
            raise self.lacks(name)
        positions, values = self.series[name]
        return float(values[positions >= (1 - _RECENT_SHARE) * positions[-1]].mean())

    def latest(self, name: str) -> float:
        """Returns a metric's last value, which the summary of a run may have without its rows."""
        value: Any = self.summary.get(name)
        if (value := self.last(name) if value is None else value) is None:
            raise self.lacks(name)
        return float(value)

    def lacks(self, name: str) -> Unchecked:
        """Returns the exception that says why a metric is missing."""
        if "driver_pid" in self.summary and "largest_reward" not in self.summary:
            advice = "An earlier release made this run. Run it again, or extend it with `resume`."
        elif not self.directory.metrics.exists() and self.updates:
            advice = "Restore the run's metrics.jsonl."
        elif self.updates < TRAINED_UPDATES:
            advice = "Let the run go on, and diagnose it again."
        else:
            advice = (
                "The manual's page on diagnosis says which agents record it, and how yours can."
            )
        return Unchecked(f"The run has not recorded `{name}`.", advice)

    @property
    def measured_update(self) -> int:
        """The update at which the learner last measured its networks on states from replay."""
        if self.result.workflow != "train" and self.result.status == "finished":
            return self.updates
        every = self.settings["learner.rank_every_updates"]
        return max(self.updates - 1, 0) // every * every

    def require_trained(self, updates: int) -> None:
        """Refuses to judge what was measured after only so many updates."""
        if updates < TRAINED_UPDATES:
            raise Unchecked(
                f"The last measure is from update {updates:,}, and this check needs one from "
                f"update {TRAINED_UPDATES} or later.",
                "Let the run go on, or make a longer one.",
            )

    def require_workflow(self, *workflows: str) -> None:
        if self.result.workflow not in workflows:
            raise NotApplicable

    @property
    def warmup_returns(self) -> list[float]:
        """The mean training return in each row of metrics from the warm-up, or in the first row."""
        if "train_return" not in self.series:
            return []
        positions, returns = self.series["train_return"]
        warmup = self.settings["replay.warmup_steps"] * self.settings["env.action_repeat"]
        return returns[positions <= max(warmup, positions[0])].tolist()

    def _starting_return(self) -> float | None:
        """Returns that of the warm-up's episodes, or else that of the first evaluation."""
        if self.warmup_returns:
            return fmean(self.warmup_returns)
        return self.evaluations[0].episode_return if self.evaluations[1:] else None

    @cached_property
    def has_improved(self) -> bool | None:
        """Whether the last two evaluations are a fifth above the run's start. It is None if there
        are too few episodes to tell."""
        marks = self.evaluations if "train_return" in self.series else self.evaluations[1:]
        late = [each for mark in marks[-2:] if mark.frame for each in mark.returns]
        if (start := self._starting_return()) is None or not late:
            return None
        if (rise := fmean(late) - start) <= _IMPROVEMENT_SHARE * max(abs(start), abs(fmean(late))):
            return False
        is_clear = len(late) >= FEWEST_EPISODES and rise > 2 * pstdev(late) / math.sqrt(len(late))
        return True if is_clear else None
