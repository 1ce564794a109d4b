"""LIBERO's image encoder (Liu et al., 2023): half of ResNet-18, steered by the instruction through
FiLM, and ending in the places of 32 keypoints."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from paceline_learner.encoders.resnet18 import BasicBlock, normalised_convolution

_WIDTHS = (64, 64, 64, 128, 128)
_KEYPOINTS = 32


def spatial_softmax(maps: Tensor) -> Tensor:
    """(B, K, H, W) scores give (B, 2K): each map's expected column and row, from -1 to 1."""
    chances = maps.flatten(2).softmax(2).unflatten(2, maps.shape[2:])
    rows, columns = (torch.linspace(-1, 1, side, device=maps.device) for side in maps.shape[2:])
    return torch.stack([chances.sum(2) @ columns, chances.sum(3) @ rows], dim=2).flatten(1)


class ResNetFilm(nn.Module):
    takes_language = True

    def __init__(self, shape: tuple[int, int, int], language_size: int) -> None:
        super().__init__()
        stem = normalised_convolution(shape[0], _WIDTHS[0], 7, 2)
        self.stem = nn.Sequential(stem, nn.ReLU(), nn.MaxPool2d(3, 2, padding=1))
        self.blocks = nn.ModuleList(BasicBlock(*widths) for widths in pairwise(_WIDTHS))
        self.films = nn.ModuleList(nn.Linear(language_size, 2 * width) for width in _WIDTHS[1:])
        self.keypoints = nn.Conv2d(_WIDTHS[-1], _KEYPOINTS, 1)

    def forward(self, images: Tensor, language: Tensor | None) -> Tensor:
        maps = self.stem(images)
        for block, film in zip(self.blocks, self.films, strict=True):
            maps = block(maps)
            if language is not None:
                scale, shift = film(language)[..., None, None].chunk(2, dim=1)
                maps = (1 + scale) * maps + shift
        return spatial_softmax(self.keypoints(maps))
