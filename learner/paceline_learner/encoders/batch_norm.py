"""Batch norm that is exact on a CPU, where torch's channels-last kernel is not."""

import torch
from torch import Tensor, nn

from paceline_learner.hardware.tuning import can_use_cpu_kernels


class BatchNorm(nn.BatchNorm2d):
    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and maps.is_cpu):
            return super().forward(maps)
        if not (can_use_cpu_kernels() and maps.dtype == torch.float32):
            return super().forward(maps.contiguous())  # Right too, and half as fast.
        from paceline_learner.kernels.batch_norm import normalise

        return normalise(maps, self)
