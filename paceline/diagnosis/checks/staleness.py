"""The check of how old the weights are with which actors play."""

from paceline.diagnosis.findings import Fault, NotApplicable
from paceline.diagnosis.history import History

_STALE_UPDATES = 500
_HARMLESS_UPDATES = 50
_SERIOUS_RUN_SHARE = 0.25


def stale_weights(run: History) -> Fault | None:
    run.require_workflow("train")
    if run.settings.get("serial"):
        raise NotApplicable
    totals = run.summary.get("totals", {})
    if "policy_lag_updates" not in run.series and totals.get("steps"):
        lag = totals["lag_updates"] / totals["steps"]
    else:
        lag = run.recent("policy_lag_updates")
    is_serious = lag > max(_SERIOUS_RUN_SHARE * run.updates, _HARMLESS_UPDATES)
    if not is_serious and lag <= _STALE_UPDATES:
        return None
    return Fault(
        "serious" if is_serious else "warning",
        f"Actors play with weights that are {lag:,.0f} updates old, in a run of {run.updates:,}.",
        "Lower weights.publish_every_updates and weights.max_lag_updates. Slow actors also need a "
        "lower replay.chunk_steps, since they look for new weights once a chunk.",
    )
