"""Encode images with a network of your own: python examples/custom_encoder.py"""

import torch
from torch import Tensor, nn

import paceline


class Keypoints(nn.Module):
    """Where in the image each of some learned features is: a spatial softmax."""

    def __init__(self, shape: tuple[int, int, int], points: int = 16) -> None:
        super().__init__()
        channels, _height, _width = shape  # A stack's frames are channels too.
        self.maps = nn.Sequential(
            nn.Conv2d(channels, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, points, 3)
        )

    def forward(self, images: Tensor) -> Tensor:
        """It is given floats from 0 to 1. Paceline finds the width of what it returns."""
        maps = self.maps(images)
        attention = maps.flatten(2).softmax(2).view_as(maps)
        rows, columns = (torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:])
        return torch.cat([attention.sum(3) @ rows, attention.sum(2) @ columns], dim=1)


if __name__ == "__main__":
    # As settings: agent.encoder=custom_encoder:Keypoints agent.encoder_kwargs.points=8
    agent = {"encoder": Keypoints, "encoder_kwargs": {"points": 8}}
    run = paceline.train("dmc:cartpole_balance", agent=agent, preset="smoke", serial=True)
    print(f"Return: {run.summary['eval_return']:.0f}. See {run.path / 'report.html'}")
