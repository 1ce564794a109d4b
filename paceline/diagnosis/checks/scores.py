"""Checks of the evaluations, against the training episodes and against published runs."""

import math
from dataclasses import replace
from statistics import fmean, pstdev

import numpy as np

from paceline.diagnosis.findings import Fault, NotApplicable, Unchecked
from paceline.diagnosis.history import FEWEST_EPISODES, History
from paceline.reports.groups import Group
from paceline.reports.reference import BAND_PERCENTILES, Reference, references_of

_USUAL_TRAINING_EPISODES = 20
_STANDARD_ERRORS = 3
_WORSE_SHARE = 0.5
_BETTER_SHARE = 0.8
_BAND_MARGIN = 0.1  # Of the published median. One sound run in twenty lies just below the band.


def _training_returns(run: History) -> list[float]:
    """Returns those of the actors' last episodes before the last evaluation."""
    if returns := run.summary.get("train_returns_at_evaluation"):
        return list(returns)
    if run.result.status == "finished" and (mean := run.summary.get("train_return")) is not None:
        return [mean] * _USUAL_TRAINING_EPISODES  # An old run kept only their mean.
    return []


def training_evaluation_gap(run: History) -> Fault | None:
    run.require_workflow("train")
    trained, marks = _training_returns(run), [mark for mark in run.evaluations if mark.frame]
    scored = [each for mark in marks[-2:] for each in mark.returns]
    if min(len(trained), len(scored)) < FEWEST_EPISODES:
        raise Unchecked(
            f"There are {len(trained)} training and {len(scored)} evaluation episodes to compare, "
            f"and this check needs {FEWEST_EPISODES} of each.",
            "Let the run go on, or raise eval.episodes.",
        )
    training, spread = fmean(trained), max(pstdev(trained), pstdev(scored))
    noise = spread * max(1, _STANDARD_ERRORS * math.sqrt(1 / len(trained) + 1 / len(scored)))

    def is_gap(lower: float, higher: float, share: float) -> bool:
        return higher - lower > max(noise, share * max(abs(lower), abs(higher)))

    evidence = (
        f"Evaluation returns {marks[-1].episode_return:.4g} at frame {marks[-1].frame:,}, where "
        f"the last {len(trained)} training episodes returned {training:.4g}."
    )
    if all(is_gap(mark.episode_return, training, _WORSE_SHARE) for mark in marks[-2:]):
        run.require_trained(run.updates)
        return Fault(
            "warning",
            evidence,
            "The policy may depend on its exploration noise, or get stuck without it. Watch the "
            "run's video, and check what differs when the policy or the environment is evaluated.",
        )
    if marks[2:] and all(is_gap(training, m.episode_return, _BETTER_SHARE) for m in marks[-3:]):
        return Fault(
            "note",
            evidence,
            "Exploration costs most of the return, so replay holds little good play. Let its "
            "noise or ε decay sooner.",
        )
    return None


def _shortfall(reference: Reference) -> Fault | None:
    (ours,), theirs = reference.both_sides()
    low, median, high = np.percentile(theirs, BAND_PERCENTILES)
    if ours >= low - _BAND_MARGIN * abs(median):
        return None
    evidence = (
        f"At frame {reference.shared_frames:,} the run scores {ours:.4g}. The 5% to 95% band of "
        f"the {len(theirs)} runs of {reference.name} is {low:.4g} to {high:.4g}."
    )
    if differences := reference.differences():
        advice = f"Try their settings, from which these differ: {', '.join(differences)}."
        return Fault("warning", evidence, advice)
    advice = "Its settings are theirs. Mend any other finding, and try more seeds."
    return Fault("serious" if ours < theirs.min() else "warning", evidence, advice)


def below_published_band(run: History) -> Fault | None:
    run.require_workflow("train")
    if not len(run.result.curve):
        raise Unchecked("The run has no evaluation.", "Let it go on, and diagnose it again.")
    group = Group(run.result.task, "run", [replace(run.result, status="finished")])
    own = [r for r in references_of(group) if r.method.agent == run.settings["agent.name"]]
    if not own:
        raise NotApplicable
    if not (shared := [reference for reference in own if reference.shared_frames]):
        first = min(frames for reference in own for frames in reference.scores if frames)
        raise Unchecked(
            "The run has no evaluation at a frame at which the published runs have one.",
            f"Evaluate at such a frame. Their first is {first:,}.",
        )
    faults = [_shortfall(reference) for reference in shared]
    return faults[0] if all(faults) else None
