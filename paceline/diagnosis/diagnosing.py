"""Makes every check on a run."""

import os
from collections.abc import Callable
from typing import NamedTuple, get_args

from paceline.diagnosis.checks import (
    actions,
    experience,
    networks,
    objectives,
    progress,
    scores,
    staleness,
    values,
)
from paceline.diagnosis.findings import Fault, Finding, NotApplicable, Severity, Unchecked
from paceline.diagnosis.history import History
from paceline_services.records.directory import RunDirectory

# Causes come before their symptoms.
CHECKS: dict[str, Callable[[History], Fault | None]] = {
    "no-reward": experience.no_reward,
    "frozen-observations": experience.frozen_observations,
    "instant-episodes": experience.instant_episodes,
    "diverging-values": values.diverging_values,
    "values-far-from-returns": values.values_far_from_returns,
    "clipped-targets": values.clipped_targets,
    "stale-weights": staleness.stale_weights,
    "objective-swamps-agent": objectives.objective_swamps_agent,
    "objective-at-chance": objectives.objective_at_chance,
    "dead-network": networks.dead_network,
    "collapsed-features": networks.collapsed_features,
    "saturated-actions": actions.saturated_actions,
    "constant-actions": actions.constant_actions,
    "no-learning": progress.no_learning,
    "training-evaluation-gap": scores.training_evaluation_gap,
    "below-published-band": scores.below_published_band,
}


class Diagnosis(NamedTuple):
    findings: list[Finding]  # The gravest first.
    passed: list[str]  # A check that does not apply to the run is in neither.

    @property
    def serious(self) -> list[str]:
        """A line for each serious finding, with its check and its evidence."""
        return [
            f"{f['check']}. {f['evidence']}" for f in self.findings if f["severity"] == "serious"
        ]


def examine(history: History) -> Diagnosis:
    findings, passed = list[Finding](), list[str]()
    for name, check in CHECKS.items():
        try:
            fault = check(history)
        except NotApplicable:
            continue
        except Unchecked as lack:
            fault = lack.fault
        if fault is None:
            passed.append(name)
        else:
            severity, evidence, advice = fault
            findings.append(
                Finding(check=name, severity=severity, evidence=evidence, advice=advice)
            )
    findings.sort(key=lambda finding: get_args(Severity).index(finding["severity"]))
    return Diagnosis(findings, passed)


def diagnose(run: str | os.PathLike[str]) -> list[Finding]:
    """Says what is wrong with a run, as `paceline diagnose` does. It changes nothing.

    Args:
        run: The folder of a run that is live, finished, stopped or failed.

    Returns:
        A dictionary for each finding, the gravest first, with its `check`, `severity`, `evidence`
        and `advice`. The severity is `serious`, `warning` or `note`, or `unchecked` if the run
        lacks what the check needs. A check that passes, or that does not apply, is left out.
    """
    return examine(History(RunDirectory(run))).findings
