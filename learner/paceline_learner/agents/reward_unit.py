"""The unit in which updates count rewards under `agent.normalise_rewards`."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.device_batch import DeviceBatch
from paceline_replay.columns import Statistic

BatchT = TypeVar("BatchT", bound=DeviceBatch)


class RewardUnit(nn.Module):
    """The root mean square of the rewards in all batches so far, less those that are 0.

    Leaving zeros out makes the unit of a sparse task its one reward, however rare that is. A mean
    over the whole run moves ever more slowly, so the values can follow it.
    """

    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(2, dtype=torch.float64))  # Squares, and a count.

    def add(self, rewards: Tensor) -> None:
        terms = torch.stack([rewards.double().square(), (rewards != 0).double()])
        self.sums += ranks.total(terms.flatten(1).sum(1))

    @property
    def size(self) -> Tensor:
        """The unit, in the task's own. It is 0 until there has been a reward."""
        return (self.sums[0] / self.sums[1].clamp(min=1)).sqrt().float()

    def applied_to(self, batch: BatchT, statistics: Mapping[str, Statistic]) -> BatchT:
        """Returns the batch with its rewards, and the sums and means of them, in this unit."""
        powers = {"rewards": 1, "returns_to_go": 1} | {
            name: 2 if statistic.kind == "mean_square" else 1
            for name, statistic in statistics.items()
            if statistic.column == "rewards"
        }
        unit, columns = self.size, batch.columns
        return batch.with_columns(
            **{n: in_unit(columns[n], unit**power) for n, power in powers.items() if n in columns}
        )


def in_unit(rewards: Tensor, unit: Tensor) -> Tensor:
    """Divides rewards by a unit. While that is 0, and so not known, they count as 0."""
    return (rewards / unit).where(unit > 0, 0)
