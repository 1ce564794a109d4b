"""Checks of the policy's actions, without its exploration."""

from paceline.diagnosis.findings import Fault, NotApplicable, Severity, Unchecked
from paceline.diagnosis.history import FEWEST_EPISODES, History

_SATURATED_SHARE = 0.9
_COMMONEST_SHARE = 0.99
_CONSTANT_STD = 1e-3


def _severity(run: History) -> Severity:
    """Judges by the score, since some tasks are best played at the bounds or with one action."""
    if run.has_improved is None:
        return "warning"
    return "note" if run.has_improved else "serious"


def _trend(run: History) -> str:
    trends = {
        True: " Returns have risen all the same.",
        False: " Returns have not risen.",
        None: "",
    }
    return trends[run.has_improved]


def _measure(run: History, name: str) -> tuple[float, bool]:
    """Returns a metric of the actions, and whether it is of states from replay.

    Those vary more than the states of an evaluation, so they are used unless they are out of date.
    """
    is_fresh = 2 * run.measured_update >= run.updates
    if f"eval_{name}" in run.series and not (name in run.series and is_fresh):
        return run.latest(f"eval_{name}"), False
    return run.latest(name), True


def _is_discrete(run: History) -> bool:
    is_counted = {"commonest_action_share", "eval_commonest_action_share"} & run.series.keys()
    return bool(is_counted) or run.result.task.startswith("atari:")


def _place(is_of_replay: bool) -> str:
    return "On stored states" if is_of_replay else "In the last evaluation"


def saturated_actions(run: History) -> Fault | None:
    run.require_workflow("train", "imitate", "offline")
    if _is_discrete(run):
        raise NotApplicable
    share, is_of_replay = _measure(run, "saturated_action_share")
    if share < _SATURATED_SHARE:
        return None
    penalty = "raise agent.action_penalty, " * ("agent.action_penalty" in run.settings)
    return Fault(
        _severity(run),
        f"{_place(is_of_replay)}, {share:.0%} of the policy's actions are at a bound, where a tanh "
        f"passes no gradient.{_trend(run)}",
        f"Lower agent.learning_rate, {penalty}or scale large rewards and observations down.",
    )


def constant_actions(run: History) -> Fault | None:
    run.require_workflow("train", "imitate", "offline")
    if _is_discrete(run):
        share, is_of_replay = _measure(run, "commonest_action_share")
        is_constant, what = (
            share >= _COMMONEST_SHARE,
            f"one action is chosen {share:.1%} of the time",
        )
    else:
        std, is_of_replay = _measure(run, "action_std")
        is_constant, what = std < _CONSTANT_STD, f"no action's standard deviation exceeds {std:.2g}"
    if not is_constant:
        return None
    run.require_trained(run.measured_update if is_of_replay else run.updates)
    if not is_of_replay and run.settings["eval.episodes"] < FEWEST_EPISODES:
        raise Unchecked(
            "The last evaluation had too few episodes to show whether the actions can vary.",
            f"Set eval.episodes to {FEWEST_EPISODES} or more.",
        )
    return Fault(
        _severity(run),
        f"{_place(is_of_replay)}, {what}: the policy ignores what it sees.{_trend(run)}",
        "Mend any fault of the observations, rewards or features first. Then lower "
        "agent.learning_rate, or explore for longer.",
    )
