"""The check that a run has learned anything, whether or not another check knows why not."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from paceline.diagnosis.findings import Fault, NotApplicable, Severity, Unchecked
from paceline.diagnosis.history import FEWEST_EPISODES, ROUNDING_SHARE, History

_CLEAR_STANDARD_ERRORS = 3
_ADVICE = (
    "Mend any other finding first. Check that the action reaches the simulator and changes the "
    "reward, and that the observation shows what the task needs. Then train or explore for longer."
)


class _Start(NamedTuple):
    name: str
    returns: Sequence[float]


def _starts(run: History) -> list[_Start]:
    """Returns what the run earned before it was trained, the better measure of chance first."""
    untrained = [each for mark in run.evaluations if not mark.frame for each in mark.returns]
    starts = [_Start("the warm-up", run.warmup_returns), _Start("the first weights", untrained)]
    return [start for start in starts if start.returns]


def _latest_returns(run: History) -> list[list[float]]:
    """Returns those of the last evaluations and those of the last training episodes, each only if
    they are enough."""
    scored: list[float] = []
    for mark in reversed(run.evaluations):
        if mark.frame and len(scored) < FEWEST_EPISODES:
            scored += mark.returns
    trained = run.summary.get("train_returns_at_evaluation") or []
    return [returns for returns in (scored, trained) if len(returns) >= FEWEST_EPISODES]


def _rise_in_standard_errors(before: Sequence[float], after: Sequence[float]) -> float:
    # A lone mean from before is taken to be as uncertain as the one from after.
    variances = [variance(each) / len(each) for each in (before if before[1:] else after, after)]
    rounding = ROUNDING_SHARE * max(abs(fmean(before)), abs(fmean(after)))
    error = max(math.sqrt(sum(variances)), rounding)
    return (fmean(after) - fmean(before)) / error if error else 0.0


def no_learning(run: History) -> Fault | None:
    run.require_workflow("train", "imitate", "offline")
    if run.result.task.startswith("robot:"):
        raise NotApplicable
    run.require_trained(run.updates)
    if not (starts := _starts(run)) or not (latest := _latest_returns(run)):
        raise Unchecked(
            f"This check needs an episode from before training, and {FEWEST_EPISODES} from after.",
            f"Set eval.at_start=true, and eval.episodes to {FEWEST_EPISODES} or more.",
        )
    for start in starts:
        rise = max(_rise_in_standard_errors(start.returns, returns) for returns in latest)
        if rise > _CLEAR_STANDARD_ERRORS:
            continue
        # Weights that were good from the start, by luck or by training, leave nothing to learn.
        began_well = start is not starts[0] or run.settings.get("init_from")
        severity: Severity = (
            "note" if began_well or rise > 2 else "warning" if rise > 1 else "serious"
        )
        return Fault(
            severity,
            f"After {run.updates:,} updates the last {len(latest[0])} episodes return "
            f"{fmean(latest[0]):.4g}, which is not clearly above the {fmean(start.returns):.4g} of "
            f"{start.name}.",
            _ADVICE,
        )
    return None
