"""R2D2's squashing of values and its inverse (Pohlen et al., 2018), on arrays or tensors."""

from typing import Any

_LINEAR_WEIGHT = 1e-3  # It keeps the inverse's slope bounded.


def rescale(values: Any) -> Any:
    """Returns sign(x)·(√(|x| + 1) - 1) + εx, in a form that subtracts no nearly equal numbers."""
    return values / ((abs(values) + 1) ** 0.5 + 1) + _LINEAR_WEIGHT * values


def undo_rescaling(values: Any) -> Any:
    """Inverts `rescale`. The published formula cancels badly in float32, and this one does not.

    With r = √(|x| + 1) - 1, |x| is r(r + 2), and r solves εr² + (1 + 2ε)r = |rescale(x)|.
    """
    slope = 1 + 2 * _LINEAR_WEIGHT
    root = 2 * values / (slope + (slope**2 + 4 * _LINEAR_WEIGHT * abs(values)) ** 0.5)
    return root * (abs(root) + 2)
