"""Keeps what is not finite from leaving the learner."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor


class NonFiniteError(ArithmeticError):
    """Training has diverged."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"Training diverged: {what} is not finite. Nothing non-finite was published or saved. "
            "Lower agent.learning_rate, or check the scale of the rewards."
        )


def require_finite(losses: Mapping[str, Tensor], arrays: Mapping[str, np.ndarray]) -> None:
    """Raises if a loss or an array is not finite. Losses, the likelier cause, come first."""
    for name, total in losses.items():
        if not total.isfinite():
            raise NonFiniteError(name)
    for name, array in arrays.items():
        # One pass with no temporary settles nearly every case. A sum can also overflow.
        with np.errstate(all="ignore"):
            is_small = np.isfinite(np.vdot(array, array))
        if not (is_small or np.isfinite(array).all()):
            raise NonFiniteError(name)
