"""The unit in which Rainbow's atoms count, when their range is fitted to the rewards."""

import torch
from torch import Tensor, nn

from paceline_learner import ranks

_HEADROOM = 2.0  # For the spread of a return about its mean.
_MAX_HORIZON_WINDOWS = 1000  # With no discount, a reward could otherwise add up without end.


class FittedRange(nn.Module):
    """Atoms run from -`limit` to `limit`, which only grows. No choice of action depends on it.

    The target network keeps the limit under which it was copied. Its values would otherwise grow
    with the limit, and ask for a larger one again.
    """

    limit: Tensor
    target_limit: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("limit", "target_limit"):
            self.register_buffer(name, torch.tensor(torch.finfo(torch.float32).tiny))

    @property
    def known_limit(self) -> Tensor:
        """The limit, or 0 until a reward has set it."""
        return self.limit.where(self.limit > torch.finfo(torch.float32).tiny, 0)

    def follow_target(self, rate: float) -> None:
        """Moves the target's range as far as the target network has moved toward the online one."""
        self.target_limit.lerp_(self.limit, rate)

    def fit(self, reward: Tensor, bootstrap: Tensor, later_value: Tensor) -> tuple[Tensor, Tensor]:
        """Widen it for these (B,) targets, whose `later_value` is in the target network's unit.

        Returns the reward and the factor on that value, in the online network's unit.
        """
        factor = bootstrap * self.target_limit
        with_headroom = _HEADROOM * (reward + factor * later_value).abs()
        if_repeated_for_ever = reward.abs() / (1 - bootstrap).clamp(min=1 / _MAX_HORIZON_WINDOWS)
        (needed,) = ranks.whole_batch(with_headroom.minimum(if_repeated_for_ever))
        limit = self.limit.maximum(needed.max())
        self.limit.copy_(limit)
        return reward / limit, factor / limit
