"""Checks of the agent's values, against the discounted returns that it really earned."""

from typing import NamedTuple

import numpy as np

from paceline.diagnosis.findings import Fault, NotApplicable
from paceline.diagnosis.history import History
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE, clipping_warning

REAL_RETURNS = {"discounted_return": "training", "eval_discounted_return": "evaluation"}
_WITHOUT_VALUES = ("bc", "dt")
_FAR_SCALES = 3
_DIVERGED_SCALES = 10
_GROWTH = 1.2
_TOO_SMALL_SHARE = 0.1
_SETTLED_UPDATES = 10_000  # Values start at 0, and each move of a target adds only a few steps.
_SERIOUS_CLIPPED_SHARE = 0.2
_LONGEST_HORIZON_STEPS = 1000


class _Comparison(NamedTuple):
    value: float
    lowest: float  # Of the real returns, over the whole run, since replay holds old steps too.
    highest: float
    scale: float
    is_growing: bool

    @property
    def scales_apart(self) -> float:
        """How far the value is outside the returns' range. It starts at 0, which is within."""
        return max(min(self.lowest, 0) - self.value, self.value - max(self.highest, 0)) / self.scale

    @property
    def diverges(self) -> bool:
        return self.scales_apart > _DIVERGED_SCALES and self.is_growing

    def __str__(self) -> str:
        return (
            f"The mean value is {self.value:.3g}, while real discounted returns lay between "
            f"{self.lowest:.3g} and {self.highest:.3g}."
        )


def _entropy_bonus(run: History) -> float:
    """Returns how much of a value may be SAC's entropy, which no reward accounts for."""
    if not {"temperature", "entropy"} <= run.series.keys():
        return 0.0
    horizon = 1 / max(1 - run.settings["agent.discount"], 1 / _LONGEST_HORIZON_STEPS)
    temperature, entropy = (run.series[name] for name in ("temperature", "entropy"))
    return horizon * float(np.abs(temperature.values * np.interp(temperature[0], *entropy)).max())


def _compare(run: History) -> _Comparison:
    run.require_workflow("train", "offline")
    if run.settings["agent.name"] in _WITHOUT_VALUES:
        raise NotApplicable
    value = run.latest("q_value")
    if not (real := [run.series[name].values for name in REAL_RETURNS if name in run.series]):
        raise run.lacks("discounted_return")
    returns, (positions, values) = np.concatenate(real), run.series["q_value"]
    largest = run.summary.get("largest_reward") or 0
    unit = (run.settings.get("agent.normalise_rewards") and largest) or 1  # Or a bound on it.
    # An untrained network's values are about one unit, and a rare reward can outweigh a return.
    scale = max(np.abs(returns).max(), largest, unit) + unit * _entropy_bonus(run)
    halfway = np.interp((positions[0] + positions[-1]) / 2, positions, np.abs(values))
    is_growing = len(values) == 1 or abs(value) > _GROWTH * halfway
    return _Comparison(value, returns.min(), returns.max(), scale, is_growing)


def diverging_values(run: History) -> Fault | None:
    advice = (
        "Lower agent.learning_rate, agent.discount or replay.samples_per_insert, let the target "
        "network follow more slowly, or scale large rewards down."
    )
    if "Training diverged" in (error := run.result.error or ""):
        cause = error[error.index("Training diverged") :].partition(". ")[0]
        return Fault("serious", f"{cause}.", advice)
    if (comparison := _compare(run)).diverges:
        return Fault("serious", f"{comparison} It is still growing.", advice)
    return None


def values_far_from_returns(run: History) -> Fault | None:
    if (comparison := _compare(run)).diverges:
        return None  # That check has said it.
    if comparison.scales_apart > _FAR_SCALES:
        return Fault(
            "serious" if comparison.scales_apart > _DIVERGED_SCALES else "warning",
            str(comparison),
            "Check that the environment says `terminated`, and not `truncated`, when an episode "
            "really ends, and that agent.value_min and agent.value_max fit the rewards. Otherwise "
            "lower agent.learning_rate, or raise agent.n_step.",
        )
    lowest, highest = comparison.lowest, comparison.highest
    nearest = max(lowest, -highest, 0)  # The size of the real return that is closest to 0.
    if run.updates >= _SETTLED_UPDATES and abs(comparison.value) < _TOO_SMALL_SHARE * nearest:
        return Fault(
            "warning",
            f"{comparison} It has had {run.updates:,} updates in which to get there.",
            "Let the target network follow faster, raise agent.n_step or agent.learning_rate, or "
            "widen agent.value_min to agent.value_max.",
        )
    return None


def clipped_targets(run: History) -> Fault | None:
    if not run.settings.get("agent.atoms") and CLIPPED_SHARE not in run.series:
        raise NotApplicable
    if not (warning := clipping_warning(share := run.latest(CLIPPED_SHARE))):
        return None
    evidence, _, advice = warning.partition(". ")
    return Fault("serious" if share >= _SERIOUS_CLIPPED_SHARE else "note", f"{evidence}.", advice)
