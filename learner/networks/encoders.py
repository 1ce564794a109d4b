"""Pixel encoders. Each takes (B, C, H, W) values from 0 to 255 and returns (B, features)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.config import ENCODER_LAYERS, encoded_side
from learner.networks.layers import orthogonal
from learner.networks.sliced import sliced_convolutions
from learner.tuning import is_eager_on_cpu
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
        self.bf16 = False
        self._name = name
        self._centred = name in ("drqv2", "small")
        if self._centred:
            orthogonal(self)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.encode(self.prepare(images))

    def prepare(self, images: Tensor) -> Tensor:
        """The work that needs no weights, which an encoder and its target can share."""
        if self._name != "der":
            return images
        # Its kernels never overlap, so each layer is one matrix product over nested patches.
        (_, inner, _), (_, outer, _) = ENCODER_LAYERS["der"]
        side = images.shape[2] // inner // outer
        used = images[:, :, : side * outer * inner, : side * outer * inner].permute(0, 2, 3, 1)
        nested = used.reshape(len(images), side, outer, inner, side, outer, -1)
        patches = nested.permute(0, 1, 4, 2, 5, 3, 6)
        if is_eager_on_cpu(patches):  # NumPy's strided cast is several times faster.
            return torch.from_numpy(patches.numpy().astype(np.float32, order="C"))
        return patches.to(torch.float32, memory_format=torch.contiguous_format)

    def encode(self, prepared: Tensor) -> Tensor:
        if not self.bf16:
            return self._encode(prepared)
        with torch.autocast(prepared.device.type, torch.bfloat16, cache_enabled=False):
            return self._encode(prepared).float()

    def _encode(self, prepared: Tensor) -> Tensor:
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        if self._name == "der":
            rows = prepared
            for depth, layer in enumerate(convolutions):
                weight = layer.weight.permute(0, 2, 3, 1).flatten(1)
                rows = rows.reshape(-1, weight.shape[1])
                rows = functional.linear(
                    rows, weight if depth else weight / 255, layer.bias
                ).relu_()
            return rows.view(len(prepared), -1)
        if self._name == "drqv2" and not self.bf16 and is_eager_on_cpu(prepared):
            maps = sliced_convolutions(prepared, self._to_pixels, convolutions)
        else:
            maps = self.layers(self._to_pixels(prepared))
        # Flattened in memory order, which is free. Only linear layers follow.
        return maps.permute(0, 2, 3, 1).flatten(1)

    def _to_pixels(self, images: Tensor) -> Tensor:
        pixels = images.to(torch.float32, memory_format=torch.channels_last, copy=True).div_(255)
        return pixels.sub_(0.5) if self._centred else pixels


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
