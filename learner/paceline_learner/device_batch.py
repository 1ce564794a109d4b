"""A batch as tensors on the learner's device. Pixels stay uint8 until an encoder takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from paceline_learner import ranks
from paceline_replay.batch import past
from paceline_replay.fields import Fields

# One tensor if the task observes one field, else a dictionary of them by name. Images are
# (B, frame_stack·C, H, W), vectors (B, frame_stack·size) and texts (B, bytes).
Observations = Any


def map_fields(function: Callable[..., Tensor], *observations: Observations) -> Observations:
    """Applies it to each field, taken from all the `observations`."""
    if isinstance(first := observations[0], dict):
        return {name: function(*(other[name] for other in observations)) for name in first}
    return function(*observations)


def concatenate(observations: Sequence[Observations]) -> Observations:
    return map_fields(lambda *values: torch.cat(values), *observations)


def split_rows(observations: Observations, rows: int) -> list[Observations]:
    """Cuts a batch of observations into consecutive views of so many rows each."""
    if not isinstance(observations, dict):
        return list(observations.split(rows))
    parts = zip(*(value.split(rows) for value in observations.values()), strict=True)
    return [dict(zip(observations, part, strict=True)) for part in parts]


def unpack_observations(fields: Fields, stacks: Tensor) -> Observations:
    return fields.unpack(stacks, lambda codes: codes.clone().contiguous().view(torch.float32))


def _interleave(*values: Tensor) -> Tensor:
    if values[0].dim() != 4:
        return torch.stack(values, dim=1).flatten(0, 1)
    # Images are stacked channels-last, which each already is.
    images = torch.stack([value.permute(0, 2, 3, 1) for value in values], dim=1)
    return images.flatten(0, 1).permute(0, 3, 1, 2)


def interleave(observations: Sequence[Observations]) -> Observations:
    """The first row of each, then the second row of each, and so on."""
    return map_fields(_interleave, *observations)


@dataclass
class DeviceBatch:
    """B windows that start at some step t. See `paceline_replay.batch.Batch` for the padding."""

    states: dict[int, Observations]  # Offset k: those at t+k.
    actions: Tensor  # (B, steps, A) float, or (B, steps) int64.
    rewards: Tensor  # (B, steps)
    lengths: Tensor  # (B,) real steps in each window.
    terminal: Tensor  # (B,) whether the last real step ends the bootstrap.
    probabilities: Tensor  # (B,)
    returns_to_go: Tensor | None = None  # (B,)
    data_rows: Tensor | None = None  # (B,) as `Demonstration.rows` counts them.

    def tensors(self) -> list[Tensor]:
        """Lists every tensor, the states' first. It runs at each update, so it avoids pytrees."""
        states, *columns = vars(self).values()
        fields = (s.values() if isinstance(s, dict) else (s,) for s in states.values())
        return [*chain.from_iterable(fields), *(c for c in columns if c is not None)]

    def clone(self) -> "DeviceBatch":
        return DeviceBatch(**tree_map_only(Tensor, Tensor.clone, vars(self)))

    def sequences(self, states: int, past_states: int = 0) -> Observations:
        """Returns each window's past and first states, oldest first, one window after another."""
        keys = [*map(past, range(past_states, 0, -1)), *range(states)]
        return interleave([self.states[key] for key in keys])

    def real_steps(self, steps: int) -> Tensor:
        """(B, steps): whether step t+k is real, rather than padding."""
        return torch.arange(steps, device=self.lengths.device) < self.lengths[:, None]

    def n_step_return(self, steps: int, discount: float | Tensor) -> tuple[Tensor, Tensor]:
        """The discounted reward sum, and the factor on the value of `states[steps]`."""
        powers = discount ** torch.arange(steps, device=self.rewards.device)
        rewards = torch.where(self.real_steps(steps), self.rewards[:, :steps], 0)
        cut = self.terminal & (self.lengths <= steps)
        bootstrap = torch.where(cut, 0, discount ** self.lengths.clamp(max=steps))
        return (rewards * powers).sum(1), bootstrap

    def importance_weights(self, exponent: Tensor) -> Tensor:
        """(N·P)^-β over the batch's largest, in which N cancels."""
        (probabilities,) = ranks.whole_batch(self.probabilities)
        return ((probabilities.min() / self.probabilities) ** exponent).float()
