"""A batch as tensors on the learner's device. Pixels stay uint8 until an encoder takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from paceline_learner import ranks
from paceline_replay.batch import past
from paceline_replay.fields import Fields

# One tensor if the task observes one field, else a dictionary of them by name. Images are
# (B, frame_stack·C, H, W), vectors (B, frame_stack·size) and texts (B, bytes).
Observations = Any
_WHOLE_SEQUENCE = 2**31  # The one key in the `states` of a `SequenceBatch`.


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
    """B windows on the learner's device, each of which starts at some step t.

    Where a window is cut short, its later states repeat the last one and its steps are zeros.

    Attributes:
        states: For each offset k of the window, the observations at t+k.
        columns: Every other tensor by name, each with a row for each window. A declared column is
            (B, steps, ...), and `[:, k]` is what the policy recorded as it chose `actions[:, k]`.
            A declared statistic is (B,), and the same in every row.
    """

    states: dict[int, Observations]
    columns: dict[str, Tensor]

    @property
    def actions(self) -> Tensor:
        """(B, steps, A) floats, or (B, steps) int64. `[:, k]` is taken from the state at t+k."""
        return self.columns["actions"]

    @actions.setter
    def actions(self, values: Tensor) -> None:
        self.columns["actions"] = values

    @property
    def rewards(self) -> Tensor:
        """(B, steps) learning rewards. `[:, k]` follows `actions[:, k]`."""
        return self.columns["rewards"]

    @rewards.setter
    def rewards(self, values: Tensor) -> None:
        self.columns["rewards"] = values

    @property
    def lengths(self) -> Tensor:
        """(B,) the number of real steps from t on, which is at least 1."""
        return self.columns["lengths"]

    @property
    def terminal(self) -> Tensor:
        """(B,) whether the last real step ends the bootstrap. A sequence has (B, T), by step."""
        return self.columns["terminal"]

    @property
    def probabilities(self) -> Tensor:
        """(B,) the chance of drawing step t in one draw, over all shards."""
        return self.columns["probabilities"]

    @property
    def returns_to_go(self) -> Tensor | None:
        """(B,) the sum of the episode's rewards from t on, or None unless all are from datasets."""
        return self.columns.get("returns_to_go")

    @property
    def data_rows(self) -> Tensor | None:
        """(B,) the row of t among those of the run's datasets, or None unless all are from them."""
        return self.columns.get("data_rows")

    def with_columns(self, **columns: Tensor) -> Self:
        """Returns a batch that shares this one's tensors, but for the columns that are given."""
        return type(self)(self.states, self.columns | columns)

    def tensors(self) -> list[Tensor]:
        """Lists every tensor, the states' first. It runs at each update, so it avoids pytrees."""
        fields = (s.values() if isinstance(s, dict) else (s,) for s in self.states.values())
        return [*chain.from_iterable(fields), *self.columns.values()]

    def clone(self) -> Self:
        """Returns a batch with a copy of every tensor."""
        return type(self)(**tree_map_only(Tensor, Tensor.clone, vars(self)))

    def sequences(self, states: int, past_states: int = 0) -> Observations:
        """Returns each window's past and first states, oldest first, one window after another."""
        keys = [*map(past, range(past_states, 0, -1)), *range(states)]
        return interleave([self.states[key] for key in keys])

    def real_steps(self, steps: int) -> Tensor:
        """Returns a (B, steps) mask that is true where step t+k is real, and false at padding."""
        return torch.arange(steps, device=self.lengths.device) < self.lengths[:, None]

    def n_step_return(self, steps: int, discount: float | Tensor) -> tuple[Tensor, Tensor]:
        """Returns the (B,) discounted sums of rewards, and the (B,) factors on the value of
        `states[steps]`. A factor is 0 where the episode terminated."""
        powers = discount ** torch.arange(steps, device=self.rewards.device)
        rewards = torch.where(self.real_steps(steps), self.rewards[:, :steps], 0)
        cut = self.terminal & (self.lengths <= steps)
        bootstrap = torch.where(cut, 0, discount ** self.lengths.clamp(max=steps))
        return (rewards * powers).sum(1), bootstrap

    def importance_weights(self, exponent: Tensor) -> Tensor:
        """Returns the (B,) weights (N·P)^-β, divided by the batch's largest, so that N cancels."""
        (probabilities,) = ranks.whole_batch(self.probabilities)
        return ((probabilities.min() / self.probabilities) ** exponent).float()


@dataclass
class SequenceBatch(DeviceBatch):
    """B sequences of T steps, where T is the window's `burn_in_steps` and then its `steps`.

    `actions`, `rewards`, `terminal`, `mask` and each declared column are (B, T, ...). Step k leads
    from `observations[:, k]` to `observations[:, k + 1]`. A column with `every_steps=n` has a value
    for steps 0, n, 2n and so on, so `[:, 0]` belongs to the sequence's first step.
    """

    @classmethod
    def of_rows(cls, observations: Observations, columns: dict[str, Tensor]) -> Self:
        """Makes a batch from B·(T + 1) observations, which are one sequence after another."""
        length = columns["is_first"].shape[1]
        whole = map_fields(lambda values: values.unflatten(0, (-1, length)), observations)
        return cls({_WHOLE_SEQUENCE: whole}, columns)

    @property
    def observations(self) -> Observations:
        """The (B, T + 1, ...) observations. Padding repeats the nearest real one."""
        return self.states[_WHOLE_SEQUENCE]

    @property
    def mask(self) -> Tensor:
        """(B, T) whether each step is real. Padding comes before an episode, or after its end."""
        return self.columns["mask"]

    @property
    def is_first(self) -> Tensor:
        """(B, T + 1) whether each observation is an episode's first, where a memory starts anew."""
        return self.columns["is_first"]

    def map_observations(self, function: Callable[[Observations], Tensor]) -> Tensor:
        """Calls a function of N observations, such as an encoder, once on all of the batch's.

        Returns its output as (B, T + 1, ...).
        """
        flat = map_fields(lambda values: values.flatten(0, 1), self.observations)
        return function(flat).unflatten(0, self.is_first.shape)

    def observations_at(self, sequences: Tensor, steps: Tensor) -> Observations:
        """Returns N observations, given the (N,) numbers of their sequences and of their steps."""
        rows = sequences * self.is_first.shape[1] + steps

        def chosen(values: Tensor) -> Tensor:
            if values.dim() != 5:
                return values.flatten(0, 1).index_select(0, rows)
            # Images are copied channels-last, which each already is.
            return values.movedim(2, 4).flatten(0, 1).index_select(0, rows).movedim(3, 1)

        return map_fields(chosen, self.observations)

    def n_step_targets(self, values: Tensor, steps: int, discount: float) -> Tensor:
        """Returns the n-step returns of the last L steps, as (B, L). They shorten near the end of
        the sequence or of its episode, and mean nothing at padding.

        Args:
            values: The (B, L + 1) values of the last L + 1 observations.
            steps: The number of rewards in a return.
            discount: γ.
        """
        last = slice(1 - values.shape[1], None)
        rewards, goes_on, later = self.rewards[:, last], ~self.terminal[:, last], values[:, 1:]
        has_next = functional.pad(self.mask[:, last][:, 1:], (0, 1))
        for _ in range(min(steps, later.shape[1])):
            targets = rewards + discount * later.where(goes_on, 0)
            later = targets.roll(-1, 1).where(has_next, values[:, 1:])
        return targets

    def real_steps(self, steps: int) -> Tensor:
        """Refuses to count steps from t, since a sequence's tensors begin with its burn-in."""
        raise TypeError("a sequence has no n_step_return or real_steps: use n_step_targets or mask")
