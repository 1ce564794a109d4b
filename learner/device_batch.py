"""A batch as tensors on the learner's device. Pixels stay uint8 until an encoder takes them."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class DeviceBatch:
    """B windows that start at some step t. See `replay.batch.Batch` for the padding."""

    states: dict[int, Tensor]  # Offset k: the (B, C, H, W) uint8 observations at t+k.
    actions: Tensor  # (B, steps, A) float, or (B, steps) int64.
    rewards: Tensor  # (B, steps)
    lengths: Tensor  # (B,) real steps in each window.
    terminal: Tensor  # (B,) whether the last real step ends the bootstrap.
    probabilities: Tensor  # (B,)
    returns_to_go: Tensor | None = None  # (B,)

    def tensors(self) -> list[Tensor]:
        others = [self.actions, self.rewards, self.lengths, self.terminal, self.probabilities]
        returns = [] if self.returns_to_go is None else [self.returns_to_go]
        return [*self.states.values(), *others, *returns]

    def clone(self) -> "DeviceBatch":
        states = {offset: images.clone() for offset, images in self.states.items()}
        return DeviceBatch(states, *(tensor.clone() for tensor in self.tensors()[len(states) :]))

    def copy_from(self, other: "DeviceBatch") -> None:
        for own, source in zip(self.tensors(), other.tensors(), strict=True):
            own.copy_(source)

    def sequences(self, states: int) -> Tensor:
        """(B·states, C, H, W): each window's first states, one after another."""
        # Stacked channels-last, which each state already is.
        images = torch.stack([self.states[k].permute(0, 2, 3, 1) for k in range(states)], dim=1)
        return images.flatten(0, 1).permute(0, 3, 1, 2)

    def real_steps(self, steps: int) -> Tensor:
        """(B, steps): whether step t+k is real, rather than padding."""
        return torch.arange(steps, device=self.lengths.device) < self.lengths[:, None]

    def n_step_return(self, steps: int, discount: float) -> tuple[Tensor, Tensor]:
        """The discounted reward sum, and the factor on the value of `states[steps]`."""
        powers = discount ** torch.arange(steps, device=self.rewards.device)
        rewards = torch.where(self.real_steps(steps), self.rewards[:, :steps], 0)
        cut = self.terminal & (self.lengths <= steps)
        bootstrap = torch.where(cut, 0, discount ** self.lengths.clamp(max=steps))
        return (rewards * powers).sum(1), bootstrap

    def importance_weights(self, exponent: Tensor) -> Tensor:
        """(N·P)^-β over the batch's largest, in which N cancels."""
        return ((self.probabilities.min() / self.probabilities) ** exponent).float()
