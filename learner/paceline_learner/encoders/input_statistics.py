"""Layers that rescale an encoder's input by statistics that travel with its weights."""

from typing import Any

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.hardware.tuning import is_eager_on_cpu

_SLOWEST_RATE = 1e-3  # The statistics then follow about the last thousand batches.
_LARGEST_DEVIATIONS = 10.0
_FAR = 1e29  # A larger value stands for infinity, as in the depth of a ray that hits nothing.


class InputStatistics(nn.Module):
    """Learns its statistics from the batches that it is trained on, and never by a gradient."""

    holds_input_statistics = True  # So a target network that follows it gets them too.
    batches: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("batches", torch.zeros(()))
        self._last_seen: list[Tensor] = []  # A copy of the buffers, and then their `_factors`.

    def start(self, values: Tensor) -> None:
        """Takes its first statistics from these values, unless it has some."""
        had_some, earlier = self.batches > 0, [buffer.clone() for buffer in self.buffers()]
        self._learn_from(values)
        for buffer, before in zip(self.buffers(), earlier, strict=True):
            buffer.copy_(before.where(had_some, buffer))

    def forward(self, values: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            self._learn_from(values.detach())
        return self._rescaled(values)

    def _current_factors(self, values: Tensor) -> Tensor:
        """Returns `_factors`. An actor's few rows cost less to rescale than those do to compute,
        so on a CPU they are kept for as long as the statistics have the same values."""
        if self.training or not is_eager_on_cpu(values):
            return self._factors()
        buffers: list[Any] = list(self._buffers.values())
        if not (self._last_seen and all(map(torch.equal, buffers, self._last_seen))):
            self._last_seen = [*map(torch.clone, buffers), self._factors()]
        return self._last_seen[-1]

    def _factors(self) -> Tensor:
        """Returns what each number or channel is multiplied by."""
        raise NotImplementedError

    def _learn_from(self, values: Tensor) -> None:
        raise NotImplementedError

    def _rescaled(self, values: Tensor) -> Tensor:
        raise NotImplementedError


class RunningNormaliser(InputStatistics):
    """Standardises each number of a vector, whose unit is taken to be near 1.

    A number that has never moved in training is idle, and gives 0. Nothing was learned about it,
    and dividing by its variance would turn the least change into a large input.
    """

    # A number is idle while it stays this near its mean, which allows for a simulator's rounding.
    idle_distance, idle_share_of_mean = 1e-5, 1e-6
    mean: Tensor
    variance: Tensor
    is_idle: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("is_idle", torch.zeros(size))

    def _rescaled(self, values: Tensor) -> Tensor:
        standard = (values - self.mean) * self._current_factors(values)
        return standard.float().clamp(-_LARGEST_DEVIATIONS, _LARGEST_DEVIATIONS)

    def _factors(self) -> Tensor:
        return (1 - self.is_idle) * self._safe_variance().rsqrt()

    def _safe_variance(self) -> Tensor:
        return self.variance + 1e-8

    def _learn_from(self, values: Tensor) -> None:
        vectors = ranks.whole_batch(values)[0].to(self.mean.dtype)
        self.batches += 1
        rate = (1 / self.batches).clamp(min=_SLOWEST_RATE).to(self.mean.dtype)
        variance, mean = torch.var_mean(vectors, 0, correction=0)
        self.variance.lerp_(variance + (1 - rate) * (mean - self.mean).square(), rate)
        self.mean.lerp_(mean, rate)
        tolerance = self.idle_distance + self.idle_share_of_mean * self.mean.abs()
        is_still = (vectors - self.mean).abs().amax(0) <= tolerance
        self.is_idle.copy_(is_still & ((self.batches == 1) | (self.is_idle > 0)))


class UnitFreeNormaliser(RunningNormaliser):
    """Gives the same output whatever the unit of each number, and so 0 until it has statistics.

    They are float64, which holds the square of any float32.
    """

    idle_distance, idle_share_of_mean = 0.0, 2e-7  # That is float32's own rounding.

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.mean, self.variance = self.mean.double(), self.variance.double()
        self.is_idle.fill_(1)

    def _safe_variance(self) -> Tensor:
        return self.variance.where(self.variance > 0, torch.ones_like(self.variance))


class RunningRange(InputStatistics):
    """Stretches each channel of stacked images from 0 to 255, over the values that it has had.

    The range only widens. A channel that has had one value gives 0. Bytes stay bytes, for the fast
    paths that take them.
    """

    low: Tensor
    high: Tensor

    def __init__(self, channels: int, frame_stack: int) -> None:
        super().__init__()
        self._frame_stack = frame_stack
        self.register_buffer("low", torch.full((channels,), _FAR))
        self.register_buffer("high", torch.full((channels,), -_FAR))

    def _rescaled(self, values: Tensor) -> Tensor:
        factors, is_bytes = self._current_factors(values), values.dtype == torch.uint8
        if is_bytes and is_eager_on_cpu(values) and set(factors.tolist()) == {1.0}:
            return values  # A CPU can look at the range for nothing.
        # Images are channels-last, and a CPU is several times as fast along their whole rows.
        pixels, repeats = values.permute(0, 2, 3, 1), self._frame_stack * values.shape[3]
        low, factor = (each.expand(repeats, -1).flatten() for each in (self.low, factors))
        rows = pixels.flatten(2).to(torch.float32, copy=True).sub_(low).mul_(factor).clamp_(0, 255)
        rows = rows.round_().byte() if is_bytes else rows
        return rows.unflatten(2, pixels.shape[2:]).permute(0, 3, 1, 2)

    def _factors(self) -> Tensor:
        span = self.high - self.low
        return (255 / span).where(span > 0, 0)

    def _learn_from(self, values: Tensor) -> None:
        lows = highs = pixels = values.permute(0, 2, 3, 1)
        if pixels.is_floating_point():
            lows, highs = pixels.where(pixels > -_FAR, _FAR), pixels.where(pixels < _FAR, -_FAR)
        # Reducing over the batch first reads memory in order.
        low, high = ranks.whole_batch(
            lows.amin(0).float().amin((0, 1)).view(self._frame_stack, -1),
            highs.amax(0).float().amax((0, 1)).view(self._frame_stack, -1),
        )
        self.batches += 1
        self.low.copy_(self.low.minimum(low.amin(0)))
        self.high.copy_(self.high.maximum(high.amax(0)))
