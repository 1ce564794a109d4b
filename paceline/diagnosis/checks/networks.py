"""Checks of the encoder's features, and of the policy's units."""

from paceline.diagnosis.findings import Fault, NotApplicable
from paceline.diagnosis.history import TRAINED_UPDATES, History

_COLLAPSED_RANK_SHARE = 0.1
_LOW_RANK_SHARE = 0.25
_ALIKE_SIMILARITY = 0.998
_FEWEST_DISTINCT_STATES = 4
_DORMANT_SHARE = 0.95


def collapsed_features(run: History) -> Fault | None:
    rank, similarity = run.latest("feature_rank"), run.latest("feature_similarity")
    limit, are_alike = run.last("feature_rank_limit"), similarity > _ALIKE_SIMILARITY
    evidence = f"The features' rank is {rank:.0f}"
    if limit is None:  # An old run does not say whether its states or features were few.
        is_flat, is_low = False, rank < _LOW_RANK_SHARE * run.settings["learner.rank_states"]
        if not (are_alike and is_low):
            return None
    else:
        evidence += f" of a possible {limit:.0f}"
        is_flat = (
            rank < _COLLAPSED_RANK_SHARE * limit or rank <= 1 < limit / _FEWEST_DISTINCT_STATES
        )
        if not (is_flat or (are_alike and rank < _LOW_RANK_SHARE * limit)):
            return None
    if rank > 1 or not run.measured_update:
        run.require_trained(run.measured_update)
    return Fault(
        "serious" if is_flat and (are_alike or rank <= 1) else "warning",
        f"{evidence}, and the mean cosine between two states is {similarity:.4f}.",
        "Lower the learning rate. Give an objective that only draws features together a "
        "decorrelating or contrastive term, or a smaller step. Or use more varied data.",
    )


def dead_network(run: History) -> Fault | None:
    advice = (
        "Lower agent.learning_rate, and scale large rewards and observations down. Layer norm or "
        "resets (agent.encoder_mode=reset, or the agents drm and bbf) keep units alive."
    )
    norms = [name for name in run.series if name.partition("/")[0] == "gradient_norm"]
    if norms and not any(run.recent(name) for name in norms):
        return Fault("serious", "Every gradient of the latest updates was exactly 0.", advice)
    if run.last("feature_rank") == 0 and run.measured_update:
        return Fault("serious", "The encoder's features are 0 for every state.", advice)
    if "dormant_share" not in run.series and "distinct_states" in run.series:
        if norms:
            return None  # The policy has no ReLU, and gradients reach it.
        raise NotApplicable
    share, worst = run.latest("dormant_share"), run.latest("worst_layer_dormant_share")
    evidence = f"{share:.0%} of the policy's ReLU units are dormant"
    if worst == 1:
        evidence += ", and one layer gives 0 for every state."
        return Fault("warning" if run.has_improved else "serious", evidence, advice)
    if share >= _DORMANT_SHARE and run.measured_update >= TRAINED_UPDATES:
        return Fault("note" if run.has_improved else "warning", f"{evidence}.", advice)
    return None
