"""IMPALA's residual encoder (Espeholt et al., 2018), without its last linear layer."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from paceline_learner.networks.layers import xavier

_WIDTHS = (16, 32, 32)
_POOLED_SIDE = 6


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__()
        for _ in range(2):
            self.extend([nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)])

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Impala(nn.Sequential):
    def __init__(self, shape: tuple[int, int, int], width_scale: float = 1) -> None:
        super().__init__()
        channels = shape[0]
        for width in (int(width_scale * base) for base in _WIDTHS):
            self.extend([nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)])
            self.extend([_Residual(width), _Residual(width)])
            channels = width
        self.append(nn.ReLU())


class WideImpala(Impala):
    """BBF's: four times as wide, and Xavier-initialised."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape, width_scale=4)
        xavier(self)


class _MaxPoolToSide(nn.Module):
    """An adaptive max-pool, which leaves a smaller map as it is."""

    def forward(self, maps: Tensor) -> Tensor:
        sides = [min(_POOLED_SIDE, side) for side in maps.shape[2:]]
        if not torch.compiler.is_exporting():
            return functional.adaptive_max_pool2d(maps, sides)
        for axis, pooled in enumerate(sides, start=2):  # ONNX has no adaptive pooling.
            side = maps.shape[axis]
            spans = (
                (n * side // pooled, math.ceil((n + 1) * side / pooled)) for n in range(pooled)
            )
            maxima = [maps.narrow(axis, start, end - start).amax(axis) for start, end in spans]
            maps = torch.stack(maxima, axis)
        return maps


class SpectralImpala(Impala):
    """BTR's: twice as wide, with a spectral norm on each residual convolution, and pooled to 6×6.

    The norms' vectors are saved with the weights, so actors divide by the same norms.
    """

    def __init__(self, shape: tuple[int, int, int], width_scale: float = 2) -> None:
        super().__init__(shape, width_scale)
        for block in self:
            for layer in block if isinstance(block, _Residual) else ():
                if isinstance(layer, nn.Conv2d):
                    spectral_norm(layer)
        self.append(_MaxPoolToSide())


class SmallSpectralImpala(SpectralImpala):
    """BTR's at a quarter of its width, for a CPU."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape, width_scale=0.5)
