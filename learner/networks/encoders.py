"""Pixel encoders. Each takes (B, C, H, W) values from 0 to 255 and returns (B, features)."""

import torch
from torch import Tensor, nn

from learner.config import ENCODER_LAYERS, encoded_side
from learner.networks.layers import orthogonal
from replay.spec import EnvSpec

_SIMTPR_BLOCKS_PER_STAGE = 3
_SIMTPR_BRANCH_SCALE = 12**-0.25
_SIMTPR_NORM_MOMENTUM = 0.01


class Encoder(nn.Module):
    def __init__(self, name: str, spec: EnvSpec) -> None:
        super().__init__()
        channels = spec.observation_shape[0]
        layers: list[nn.Module] = []
        for width, kernel, stride in ENCODER_LAYERS[name]:
            if name == "simtpr":
                layers.append(_ResidualBlock(channels, width, stride))
                layers += [
                    _ResidualBlock(width, width, 1) for _ in range(_SIMTPR_BLOCKS_PER_STAGE - 1)
                ]
            else:
                layers += [nn.Conv2d(channels, width, kernel, stride), nn.ReLU(inplace=True)]
            channels = width
        self.layers = nn.Sequential(*layers)
        self.feature_size = channels * encoded_side(name, spec.size) ** 2
        self._centred = name in ("drqv2", "small")
        if self._centred:
            orthogonal(self)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.to(torch.float32, memory_format=torch.channels_last, copy=True).div_(255)
        if self._centred:
            pixels.sub_(0.5)
        # Flattened in memory order, which is free. Only linear layers follow.
        return self.layers(pixels).permute(0, 2, 3, 1).flatten(1)


def _convolution(inputs: int, outputs: int, kernel: int, scale: float, **options: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, **options)  # type: ignore[arg-type]
    nn.init.normal_(layer.weight, std=(2 / (outputs * kernel**2)) ** 0.5 * scale)
    return layer


class _ResidualBlock(nn.Module):
    """SimTPR's inverted bottleneck, which starts as its shortcut alone."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide, scale = 2 * inputs, _SIMTPR_BRANCH_SCALE
        last_norm = nn.BatchNorm2d(outputs, momentum=_SIMTPR_NORM_MOMENTUM)
        nn.init.zeros_(last_norm.weight)
        self.branch = nn.Sequential(
            _convolution(inputs, wide, 1, scale),
            nn.BatchNorm2d(wide, momentum=_SIMTPR_NORM_MOMENTUM),
            nn.ReLU(inplace=True),
            _convolution(wide, wide, 3, scale, stride=stride, padding=1, groups=wide),
            nn.BatchNorm2d(wide, momentum=_SIMTPR_NORM_MOMENTUM),
            nn.ReLU(inplace=True),
            _convolution(wide, outputs, 1, scale),
            last_norm,
        )
        self.shortcut = (
            _convolution(inputs, outputs, stride, 1.0, stride=stride)
            if stride > 1
            else nn.Identity()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.branch(maps) + self.shortcut(maps)
