"""The three published encoders, padded to read all of 84 × 84 pixels, and their augmentations."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PAD_PIXELS = 4


def random_shift(images: Tensor) -> Tensor:
    count, _, size, _ = images.shape
    padded = functional.pad(images, (PAD_PIXELS,) * 4, "replicate")
    side = size + 2 * PAD_PIXELS
    corners = torch.randint(2 * PAD_PIXELS + 1, (count, 2), device=images.device)
    pixels = corners[:, :, None] + torch.arange(size, device=images.device)
    rows, columns = ((2 * pixels + 1) / side - 1).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=3)
    return functional.grid_sample(padded, grid, align_corners=False)


def random_intensity(images: Tensor) -> Tensor:
    noise = torch.randn(len(images), 1, 1, 1, device=images.device)
    return images * (1 + 0.05 * noise.clamp(-2, 2))


def drqv2_encoder(channels: int) -> nn.Sequential:
    layers: list[nn.Module] = [nn.ConstantPad2d((0, 1, 0, 1), -0.5)]  # Black, as ours has it.
    layers += [nn.Conv2d(channels, 32, 3, stride=2), nn.ReLU()]
    for _ in range(3):
        layers += [nn.Conv2d(32, 32, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten())


def data_efficient_encoder(channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.ZeroPad2d((0, 16, 0, 16)),
        nn.Conv2d(channels, 32, 5, stride=5),
        nn.ReLU(),
        nn.Conv2d(32, 64, 5, stride=5),
        nn.ReLU(),
        nn.Flatten(),
    )


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        wide = 2 * inputs
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, wide, 1),
            nn.BatchNorm2d(wide, momentum=0.01),
            nn.ReLU(),
            nn.Conv2d(wide, wide, 3, stride, padding=1, groups=wide),
            nn.BatchNorm2d(wide, momentum=0.01),
            nn.ReLU(),
            nn.Conv2d(wide, outputs, 1),
            nn.BatchNorm2d(outputs, momentum=0.01),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, stride, stride) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return self.branch(maps) + self.shortcut(maps)


def simtpr_encoder(channels: int) -> nn.Sequential:
    blocks = []
    for width, stride in ((32, 3), (64, 2), (64, 2)):
        blocks += [
            _Block(channels, width, stride),
            _Block(width, width, 1),
            _Block(width, width, 1),
        ]
        channels = width
    return nn.Sequential(*blocks, nn.Flatten())
