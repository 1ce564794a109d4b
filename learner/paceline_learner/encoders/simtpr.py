"""SimTPR's encoder (Lee et al., 2023): 30 convolutions in nine residual blocks."""

from functools import partial

from torch import Tensor, nn

from paceline_learner.encoders.batch_norm import BatchNorm
from paceline_learner.encoders.config import ENCODER_LAYERS
from paceline_learner.encoders.convolutions import ByteEncoder

_BLOCKS_PER_STAGE = 3
_BRANCH_SCALE = 12**-0.25
_batch_norm = partial(BatchNorm, momentum=0.01)


class SimTprResNet(ByteEncoder):
    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        channels = shape[0]
        for width, _, stride in ENCODER_LAYERS["simtpr"]:
            self.append(_ResidualBlock(channels, width, stride))
            self.extend(_ResidualBlock(width, width, 1) for _ in range(_BLOCKS_PER_STAGE - 1))
            channels = width


def _convolution(inputs: int, outputs: int, kernel: int, scale: float, **options: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, **options)  # type: ignore[arg-type]
    nn.init.normal_(layer.weight, std=(2 / (outputs * kernel**2)) ** 0.5 * scale)
    return layer


class _ResidualBlock(nn.Module):
    """SimTPR's inverted bottleneck, which starts as its shortcut alone."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide, scale = 2 * inputs, _BRANCH_SCALE
        last_norm = _batch_norm(outputs)
        nn.init.zeros_(last_norm.weight)
        self.branch = nn.Sequential(
            _convolution(inputs, wide, 1, scale),
            _batch_norm(wide),
            nn.ReLU(inplace=True),
            _convolution(wide, wide, 3, scale, stride=stride, padding=1, groups=wide),
            _batch_norm(wide),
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
