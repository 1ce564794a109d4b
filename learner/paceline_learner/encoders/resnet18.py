"""ResNet-18 (He et al., 2016), untrained, up to its average pooling."""

from itertools import pairwise

from torch import Tensor, nn

from paceline_learner.encoders.batch_norm import BatchNorm

_WIDTHS = (64, 64, 128, 256, 512)


def normalised_convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return nn.Sequential(layer, BatchNorm(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = normalised_convolution(inputs, outputs, 3, stride)
        self.second = normalised_convolution(outputs, outputs, 3, 1)
        self.shortcut = (
            normalised_convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (self.second(self.first(maps).relu()) + self.shortcut(maps)).relu()


class ResNet18(nn.Sequential):
    def __init__(self, shape: tuple[int, int, int]) -> None:
        stem = normalised_convolution(shape[0], _WIDTHS[0], 7, 2)
        super().__init__(stem, nn.ReLU(), nn.MaxPool2d(3, 2, padding=1))
        for inputs, outputs in pairwise(_WIDTHS):
            self.extend([BasicBlock(inputs, outputs), BasicBlock(outputs, outputs)])
        self.append(nn.AdaptiveAvgPool2d(1))
