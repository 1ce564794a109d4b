"""Checks of the losses that train the encoder beside the agent's own."""

from paceline.diagnosis.findings import Fault, NotApplicable, Unchecked
from paceline.diagnosis.history import History

_CHANCE_MARGIN = 0.03
_SWAMPING_STEP_RATIO = 30
_SWAMPING_LOSS_RATIO = 100
_RL_LOSSES = ("critic", "rainbow")  # Those that share their step with an objective's.
_OTHER_AGENT_LOSSES = ("actor", "value", "conservative")


def _has_objective(run: History) -> bool:
    return run.settings.get("aux.name", "none") != "none"


def objective_at_chance(run: History) -> Fault | None:
    names = [name for name in run.names("chance/") if f"loss/{name}" in run.series]
    if not names and not _has_objective(run):
        raise NotApplicable
    if not names and "distinct_states" in run.series:
        raise Unchecked(
            f"The objective {run.settings['aux.name']} states no chance level.",
            "Look at its losses in the run's report. An objective of your own can define "
            "`chance_losses`.",
        )
    if not names:
        raise run.lacks("chance/NAME")
    levels = {name: (run.recent(f"loss/{name}"), run.recent(f"chance/{name}")) for name in names}
    stuck = [
        f"loss/{name} is {loss:.3g}, and guessing scores {chance:.3g}"
        for name, (loss, chance) in levels.items()
        if chance > 0 and loss > (1 - _CHANCE_MARGIN) * chance
    ]
    if not stuck:
        return None
    run.require_trained(run.updates)
    return Fault(
        "serious" if len(stuck) == len(names) else "warning",
        f"After {run.updates:,} updates {'; '.join(stuck)}.",
        "The observations may not hold what it predicts, as when actions are random or states all "
        "look alike. Check them in the run's report, then try another learning rate or smaller "
        "shifts (agent.shift_pixels).",
    )


def _swamps_shared_step(run: History) -> Fault | None:
    """Compares the losses' sizes, which matter where one step minimises their sum."""
    if not (own := next((name for name in _RL_LOSSES if f"loss/{name}" in run.series), None)):
        raise run.lacks("loss/critic")
    others = [name for name in run.names("loss/") if name not in (own, *_OTHER_AGENT_LOSSES)]
    sizes = {name: abs(run.recent(f"loss/{name}")) for name in others}
    if sum(sizes.values()) <= _SWAMPING_LOSS_RATIO * (agents := run.recent(f"loss/{own}")):
        return None
    run.require_trained(run.updates)
    largest = max(sizes, key=sizes.__getitem__)
    return Fault(
        "warning",
        f"loss/{largest} is {sizes[largest]:.3g}, and shares one optimiser step with loss/{own}, "
        f"which is {agents:.3g}.",
        "Give the objective a smaller weight, or a step of its own: drop aux.joint or aux.fused.",
    )


def objective_swamps_agent(run: History) -> Fault | None:
    run.require_workflow("train", "imitate", "offline")
    is_built_into_agent = "agent.prediction_weight" in run.settings
    is_joint = run.settings.get("aux.fused") or run.settings.get("aux.joint") is True
    if is_joint or is_built_into_agent:
        if (fault := _swamps_shared_step(run)) or is_joint:
            return fault
        if not _has_objective(run):
            return None
    if not _has_objective(run) or run.settings["agent.encoder_mode"] == "frozen":
        raise NotApplicable
    if not (owners := run.names("encoder_step_ratio/")):
        run.require_trained(run.measured_update)
        raise run.lacks("encoder_step_ratio/aux")
    ratio = max(run.recent(f"encoder_step_ratio/{owner}") for owner in owners)
    if ratio < _SWAMPING_STEP_RATIO:
        return None
    return Fault(
        "warning",
        f"The objective's step moves the encoder {ratio:,.0f} times as far as the agent's does.",
        "Lower aux.weight.",
    )
