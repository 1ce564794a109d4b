"""Measures of a policy's greedy actions. It imports no torch, since the driver uses it too."""

import numpy as np

SATURATED_ABOVE = 0.99  # Of the range from -1 to 1.


def describe_actions(actions: np.ndarray) -> dict[str, float]:
    """Returns metrics of N discrete actions, or of (N, A) continuous ones."""
    if actions.ndim == 1:
        counts = np.unique(actions, return_counts=True)[1]
        return {"commonest_action_share": float(counts.max() / len(actions))}
    return {
        "saturated_action_share": float((np.abs(actions) > SATURATED_ABOVE).mean()),
        "action_std": float(actions.std(0, dtype=np.float64).max()),
    }
