"""Checks a finished run's settings, summary and scores against each other."""

import math

from paceline.reports.eval_file import REWRITE_ADVICE, Evaluation
from paceline.settings.reading import Flat
from paceline_base.errors import InputError
from paceline_services.records.directory import RunDirectory, Status
from paceline_services.records.finished import budget_key, ended_at_budget

_IN_BOTH = {
    "workflow": "workflow",
    "task": "task",
    "preset": "preset",
    "replay.samples_per_insert": "target_samples_per_insert",
}
_ROUNDING = 1e-6  # A spreadsheet saves the nine or ten digits that it shows.


def check_agreement(
    directory: RunDirectory, settings: Flat, summary: Status, marks: list[Evaluation]
) -> None:
    if problem := _settings_problem(settings, summary):
        raise InputError(f"{directory.config} has {problem}, by its summary. Change it back.")
    if problem := _scores_problem(summary, marks):
        raise InputError(f"{directory.eval_csv} {problem}. {REWRITE_ADVICE}")


def _settings_problem(settings: Flat, summary: Status) -> str | None:
    for key, field in _IN_BOTH.items():
        if key in settings and field in summary and settings[key] != summary[field]:
            return f"{key}={settings[key]}, but the run was made with {summary[field]}"
    if not ended_at_budget(settings, summary):
        key = budget_key(settings)
        total = summary.get(f"total_{key}", summary.get("eval_frame"))
        return f"{key}={settings.get(key)}, but the run finished at {total}"
    return None


def _differs(found: float | None, recorded: float | None) -> bool:
    if found is None or recorded is None:
        return found != recorded
    return not math.isclose(found, recorded, rel_tol=_ROUNDING, abs_tol=_ROUNDING)


def _scores_problem(summary: Status, marks: list[Evaluation]) -> str | None:
    last = marks[-1].frame if marks else None
    if "held_out_loss" not in summary and last != (expected := summary.get("eval_frame", last)):
        return f"lacks the last scores: it ends at {last}, and the summary at {expected}"
    found = {mark.frame: mark.episode_return for mark in marks}
    recorded = dict(summary.get("eval_curve", found))
    for frame in sorted(found | recorded):
        if _differs(found.get(frame), recorded.get(frame)):
            return (
                f"has the mean return {found.get(frame)} at {frame}, where the summary has "
                f"{recorded.get(frame)}"
            )
    if marks and _differs(rate := marks[-1].success, summary.get("eval_success", rate)):
        return f"ends with the success rate {rate}, where the summary has {summary['eval_success']}"
    return None
