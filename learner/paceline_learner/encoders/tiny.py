"""The encoder `tiny`, which learns the poses and speeds of bodies from small images."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.encoders.config import ENCODER_LAYERS
from paceline_learner.encoders.convolutions import ByteEncoder

# The newest frame is centred on this level of 0 to 255, and its contrast is raised by this gain.
_CENTRE_LEVEL, _CONTRAST_GAIN = 102, 4.0


class CosinePooling(nn.Module):
    """Reduces each feature map to the lowest frequencies of its discrete cosine transform.

    The lowest one says how much of a feature the image has, and the next ones say where. So what
    later layers learn of a body in one place carries over to other places.
    """

    cosines: Tensor

    def __init__(self, height: int, width: int, frequencies: int) -> None:
        super().__init__()
        self._frequencies, orders = frequencies, torch.arange(frequencies)[:, None]
        rows, columns = (
            (torch.pi * orders * (torch.arange(side) + 0.5) / side).cos() / side**0.5
            for side in (height, width)
        )
        self.register_buffer("cosines", torch.kron(rows, columns), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = self.cosines @ maps.permute(0, 2, 3, 1).flatten(1, 2)
        return pooled.unflatten(1, (self._frequencies, -1)).permute(0, 3, 1, 2)


class TinyConvolutions(ByteEncoder):
    """Two convolutions on the newest frame and on each older frame's difference from the next.

    In a small image a body moves by a fraction of a pixel, so speeds are faint differences between
    frames. The encoder therefore amplifies those differences.

    Args:
        shape: The channels, height and width of a stack of frames.
        frame_channels: The channels of one frame.
        motion_gain: The factor on the differences. With 0 the encoder sees the plain frames.
        frequencies: `CosinePooling` keeps so many along each side. With 0 the maps stay whole.
    """

    starts_orthogonal, takes_frames = True, True
    mixing: Tensor

    def __init__(
        self,
        shape: tuple[int, int, int],
        frame_channels: int,
        motion_gain: float = 12.0,
        frequencies: int = 4,
    ) -> None:
        (width, patch, _), (outputs, kernel, _) = ENCODER_LAYERS["tiny"]
        grid = -(-shape[1] // patch), -(-shape[2] // patch)
        super().__init__(
            nn.Conv2d(shape[0], width, patch, patch),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, outputs, kernel, padding=kernel // 2),
            nn.ReLU(inplace=True),
            CosinePooling(*grid, frequencies) if frequencies else nn.Identity(),
        )
        channels, older = torch.eye(shape[0]), shape[0] - frame_channels
        mixing = _CONTRAST_GAIN * channels
        if motion_gain:
            mixing[:older] = motion_gain * (channels[frame_channels:] - channels[:older])
        self.register_buffer("mixing", mixing / 255, persistent=False)

    def encode(self, images: Tensor) -> Tensor:
        # Whole levels are exact in bfloat16, which spares a copy in float32.
        device = images.device.type
        is_halved = torch.is_autocast_enabled(device) and images.dtype == torch.uint8
        dtype = torch.bfloat16 if is_halved else torch.float32
        maps = images.to(dtype, memory_format=torch.channels_last, copy=True).sub_(_CENTRE_LEVEL)
        first, *others = self
        assert isinstance(first, nn.Conv2d)
        # Frames are mixed in the first layer's weights, which are far fewer than a batch's pixels.
        with torch.autocast(device, enabled=False):
            weight = (first.weight.movedim(1, 3) @ self.mixing).movedim(3, 1)
        maps = functional.conv2d(maps, weight, first.bias, first.stride)
        for layer in others:
            maps = layer(maps)
        return maps.permute(0, 2, 3, 1).flatten(1)
