"""Batch norm that is exact on a CPU, where torch's channels-last kernel is not."""

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.hardware.tuning import can_use_cpu_kernels


def _suits_cpu_kernels(maps: Tensor) -> bool:
    return can_use_cpu_kernels() and maps.is_cpu and maps.dtype == torch.float32


class BatchNorm(nn.BatchNorm2d):
    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and maps.is_cpu):
            return super().forward(maps)
        if not _suits_cpu_kernels(maps):
            return super().forward(maps.contiguous())  # Right too, and half as fast.
        from paceline_learner.kernels.batch_norm import normalise

        return normalise(maps, self)

    def then_relu(self, maps: Tensor) -> Tensor:
        """Returns the ReLU of this layer's output. A CPU computes both in the same passes."""
        # Several learners share their statistics, by a `forward` that takes the place of ours.
        if not (self.training and _suits_cpu_kernels(maps) and ranks.group.size == 1):
            return self(maps).relu_()
        from paceline_learner.kernels.batch_norm import normalise

        return normalise(maps, self, relu=True)
