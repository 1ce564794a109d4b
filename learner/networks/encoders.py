"""Pixel encoders. Each takes (B, C, H, W) values from 0 to 255 and returns (B, features)."""

import importlib.util
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.config import ENCODER_LAYERS, AgentConfig, encoded_side
from learner.hardware.tuning import is_eager_on_cpu
from learner.networks.layers import orthogonal, trunk
from replay.spec import EnvSpec

_HAS_NUMBA = importlib.util.find_spec("numba") is not None  # Learner benchmarks run without it.
_FEWEST_KERNEL_IMAGES = 32
_SIMTPR_BLOCKS_PER_STAGE = 3
_SIMTPR_BRANCH_SCALE = 12**-0.25
_SIMTPR_NORM_MOMENTUM = 0.01


class Encoder(nn.Module):
    def __init__(self, name: str, spec: EnvSpec, trunk_size: int | None = None) -> None:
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
        self.trunk: nn.Module = nn.Identity()
        if trunk_size:
            self.trunk = orthogonal(trunk(self.feature_size, trunk_size))
            self.feature_size = trunk_size
        self.bf16 = self._frozen = False
        self._name = name
        self._centre = 0.5 if name in ("drqv2", "small") else 0.0
        if self._centre:
            orthogonal(self)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def of(cls, config: AgentConfig, spec: EnvSpec) -> Self:
        encoder = cls(config.encoder, spec, config.encoder_trunk)
        encoder._frozen = config.encoder_mode == "frozen"
        return encoder.requires_grad_(not encoder._frozen).train()

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder's batch statistics are frozen too."""
        return super().train(mode and not self._frozen)

    def forward(self, images: Tensor) -> Tensor:
        if not self.bf16:
            return self.trunk(self._encode(images))
        with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
            maps = self._encode(images)
        return self.trunk(maps.float())

    def _encode(self, images: Tensor) -> Tensor:
        """Maps are flattened channels-last, which is free. Only linear layers follow."""
        convolutions = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        if self._name == "der":
            return self._encode_patches(images, *convolutions)
        if self._name == "drqv2" and (convolve := self._own_kernels(images)):
            return convolve(
                images, self._centre, convolutions, encoded_side(self._name, images.shape[2])
            ).flatten(1)
        return self.layers(self._to_pixels(images)).permute(0, 2, 3, 1).flatten(1)

    def _encode_patches(self, images: Tensor, first: nn.Conv2d, second: nn.Conv2d) -> Tensor:
        """Kernels that never overlap are matrix products, and leave the last pixels unused."""
        span = first.stride[0] * second.stride[0]
        used = images.shape[2] // span * span
        if convolve := self._own_kernels(images):
            maps = convolve(images, self._centre, [first], used // first.stride[0])
        else:
            pixels = self._to_pixels(images[:, :, :used, :used])
            maps = _patch_product(pixels.permute(0, 2, 3, 1), first)
        return _patch_product(maps, second).flatten(1)

    def _own_kernels(self, images: Tensor) -> Callable[..., Tensor] | None:
        """Not for the few images of an actor, which would gain less than numba costs to load."""
        if self.bf16 or not is_eager_on_cpu(images) or len(images) < _FEWEST_KERNEL_IMAGES:
            return None
        if not _HAS_NUMBA:
            return None
        from learner.kernels.convolutions import convolve

        return convolve

    def _to_pixels(self, images: Tensor) -> Tensor:
        pixels = images.to(torch.float32, memory_format=torch.channels_last, copy=True).div_(255)
        return pixels.sub_(self._centre) if self._centre else pixels


def _patch_product(maps: Tensor, layer: nn.Conv2d) -> Tensor:
    """A layer whose stride is its kernel, and its ReLU, on (B, H, W, C) maps."""
    kernel = layer.stride[0]
    side = maps.shape[1] // kernel
    patches = maps.reshape(len(maps), side, kernel, side, -1).transpose(2, 3).flatten(3)
    return functional.linear(
        patches, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias
    ).relu_()


def _convolution(inputs: int, outputs: int, kernel: int, scale: float, **options: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, **options)  # type: ignore[arg-type]
    nn.init.normal_(layer.weight, std=(2 / (outputs * kernel**2)) ** 0.5 * scale)
    return layer


class _BatchNorm(nn.BatchNorm2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, momentum=_SIMTPR_NORM_MOMENTUM)

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.training and maps.is_cpu):
            return super().forward(maps)
        # Torch's own channels-last kernel is inexact. Its other one is right, and half as fast.
        can_run_ours = maps.dtype == torch.float32 and not torch.compiler.is_compiling()
        if not (can_run_ours and _HAS_NUMBA):
            return super().forward(maps.contiguous())
        from learner.kernels.batch_norm import normalise

        return normalise(maps, self)


class _ResidualBlock(nn.Module):
    """SimTPR's inverted bottleneck, which starts as its shortcut alone."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide, scale = 2 * inputs, _SIMTPR_BRANCH_SCALE
        last_norm = _BatchNorm(outputs)
        nn.init.zeros_(last_norm.weight)
        self.branch = nn.Sequential(
            _convolution(inputs, wide, 1, scale),
            _BatchNorm(wide),
            nn.ReLU(inplace=True),
            _convolution(wide, wide, 3, scale, stride=stride, padding=1, groups=wide),
            _BatchNorm(wide),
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
