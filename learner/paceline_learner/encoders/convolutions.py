"""The plain convolutional encoders of DrQ-v2 and Rainbow, with their fast paths on a CPU."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.encoders.config import ENCODER_LAYERS, encoded_side
from paceline_learner.hardware.tuning import can_use_cpu_kernels, is_eager_on_cpu
from paceline_learner.networks.layers import relu_xavier, xavier

_FEWEST_KERNEL_IMAGES = 32  # An actor's few would gain less than numba costs to load.
_FEWEST_ACTING_IMAGES = 8  # From here on, the `der` kernel is over twice as fast as torch.


class ByteEncoder(nn.Sequential):
    """Takes values from 0 to 255, since scaling them in its first layer saves a pass."""

    centre: ClassVar[float] = 0.0  # Subtracted from the scaled pixels.
    starts_orthogonal: ClassVar[bool] = False

    def encode(self, images: Tensor) -> Tensor:
        """Maps are flattened channels-last, which is free. Only linear layers follow."""
        return self(self._scaled(images)).permute(0, 2, 3, 1).flatten(1)

    def encode_padded(self, images: Tensor, rows: int, columns: int) -> Tensor:
        """Encodes images with so many black rows added at the bottom, and columns at the right."""
        padded = functional.pad(images, (0, columns, 0, rows)) if rows or columns else images
        return self.encode(padded)

    def _scaled(self, images: Tensor) -> Tensor:
        pixels = images.to(torch.float32, memory_format=torch.channels_last, copy=True).div_(255)
        return pixels.sub_(self.centre) if self.centre else pixels


class _Convolutions(ByteEncoder):
    name: ClassVar[str]
    activation: ClassVar[Callable[..., nn.Module]] = nn.ReLU

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        channels = shape[0]
        for width, kernel, stride in ENCODER_LAYERS[self.name]:
            self.extend([nn.Conv2d(channels, width, kernel, stride), self.activation(inplace=True)])
            channels = width

    @property
    def _convolutions(self) -> list[nn.Conv2d]:
        return [layer for layer in self if isinstance(layer, nn.Conv2d)]


def _suits_cpu_kernels(images: Tensor, fewest: int = _FEWEST_KERNEL_IMAGES) -> bool:
    if not (can_use_cpu_kernels() and is_eager_on_cpu(images)) or torch.is_autocast_enabled("cpu"):
        return False
    return len(images) >= fewest


class DrQV2Convolutions(_Convolutions):
    name, centre, starts_orthogonal = "drqv2", 0.5, True

    def encode(self, images: Tensor) -> Tensor:
        if not _suits_cpu_kernels(images) or images.shape[2] != images.shape[3]:
            return super().encode(images)
        from paceline_learner.kernels.convolutions import convolve

        side = encoded_side(self.name, images.shape[2])
        return convolve(images, self.centre, self._convolutions, side).flatten(1)


class DrQConvolutions(DrQV2Convolutions):
    """DrQ-v2's layers on pixels from 0 to 1, as the first DrQ has them."""

    centre = 0.0


class CurlConvolutions(DrQConvolutions):
    """DrQ's layers, whose kernels start as zeros around an orthogonal centre."""

    starts_orthogonal = False

    @torch.no_grad()
    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        for layer in self._convolutions:
            for parameter in layer.parameters():
                parameter.zero_()
            centre = torch.empty(layer.out_channels, layer.in_channels)
            layer.weight[:, :, 1, 1] = nn.init.orthogonal_(centre, 2**0.5)


class MrqConvolutions(_Convolutions):
    name, centre, activation = "mrq", 0.5, nn.ELU

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape)
        relu_xavier(self)


class SmallConvolutions(_Convolutions):
    name, centre, starts_orthogonal = "small", 0.5, True


class NatureConvolutions(_Convolutions):
    name = "nature"


class PaddedNatureConvolutions(ByteEncoder):
    """The Nature DQN's convolutions as Dopamine has them: a layer's side is that of its input over
    its stride, rounded up."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        channels, *sides = shape
        for width, kernel, stride in ENCODER_LAYERS["nature"]:
            rows, columns = (-side % stride + kernel - stride for side in sides)
            edges = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
            layer = nn.Conv2d(channels, width, kernel, stride)
            self.extend([nn.ZeroPad2d(edges), xavier(layer), nn.ReLU(inplace=True)])
            channels, sides = width, [-(-side // stride) for side in sides]


class SquintConvolutions(_Convolutions):
    name, centre, starts_orthogonal = "squint", 0.5, True


class DataEfficientConvolutions(_Convolutions):
    name = "der"

    def encode(self, images: Tensor) -> Tensor:
        """Encodes images by two matrix products, and ignores pixels that fill no whole patch."""
        first, second = self._convolutions
        span = first.stride[0] * second.stride[0]
        height, width = (side // span * span for side in images.shape[2:])
        pixels = self._scaled(images[:, :, :height, :width]).permute(0, 2, 3, 1)
        return _patch_product(_patch_product(pixels, first), second).flatten(1)

    def encode_padded(self, images: Tensor, rows: int, columns: int) -> Tensor:
        """A CPU's kernel neither adds the black nor multiplies it."""
        fewest = _FEWEST_KERNEL_IMAGES if self.training else _FEWEST_ACTING_IMAGES
        if not _suits_cpu_kernels(images, fewest):
            return super().encode_padded(images, rows, columns)
        from paceline_learner.kernels.patches import convolve_patches

        first, second = self._convolutions
        span = first.stride[0] * second.stride[0]
        grid = (images.shape[2] + rows) // span, (images.shape[3] + columns) // span
        return convolve_patches(images, first, second, grid).flatten(1)


def _patch_product(maps: Tensor, layer: nn.Conv2d) -> Tensor:
    """Applies a layer whose stride is its kernel, and its ReLU, to (B, H, W, C) maps."""
    (count, height, width, channels), kernel = maps.shape, layer.stride[0]
    patches = maps.reshape(count, height // kernel, kernel, width // kernel, kernel * channels)
    weight = layer.weight.permute(0, 2, 3, 1).flatten(1)
    return functional.linear(patches.transpose(2, 3).flatten(3), weight, layer.bias).relu_()
