"""The published networks, restated with the attribute names under which their authors save them.

Nothing here uses Paceline. Maps are flattened channel by channel.
"""

import torch
from torch import nn


def _trunk(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())


def shaken(network):
    """Moves every tensor off its first value, so that a lost bias or statistic shows."""
    for name, tensor in network.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.dim() == 1:
            tensor.add_(0.1 * torch.randn_like(tensor))
        elif name.startswith("convnet"):  # As theirs start. Smaller ones would hide the input.
            nn.init.orthogonal_(tensor, 2**0.5)
    return network.eval()


class PixelEncoder(nn.Module):
    """DrQ-v2's and TACO's, and with a `width` Premier-TACO's."""

    def __init__(self, channels, size, width=None):
        super().__init__()
        self.features = 32 * ((size - 3) // 2 + 1 - 6) ** 2
        self.convnet = nn.Sequential(nn.Conv2d(channels, 32, 3, 2), nn.ReLU())
        for _ in range(3):
            self.convnet.extend([nn.Conv2d(32, 32, 3), nn.ReLU()])
        self.trunk = _trunk(self.features, width) if width else nn.Identity()

    def forward(self, pixels):
        return self.trunk(self.convnet(pixels / 255 - 0.5).reshape(len(pixels), -1))


class Actor(nn.Module):
    def __init__(self, features, actions, width, hidden):
        super().__init__()
        self.trunk = _trunk(features, width)
        first, second = nn.Linear(width, hidden), nn.Linear(hidden, hidden)
        self.policy = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Linear(hidden, actions))

    def forward(self, features):
        return self.policy(self.trunk(features)).tanh()


class Agent:
    """A plain object, as theirs is, with an optimiser that has taken a step."""

    def __init__(self, channels, size, actions, width=12, hidden=16, has_taco=False):
        self.device, self.stddev_schedule = torch.device("cpu"), "linear(1.0,0.1,500000)"
        self.encoder = shaken(PixelEncoder(channels, size))
        self.actor = shaken(Actor(self.encoder.features, actions, width, hidden))
        self.critic = _trunk(self.encoder.features, width)
        if has_taco:
            self.TACO = nn.ModuleDict({"encoder": self.encoder, "proj_s": _trunk(width, width)})
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), 1e-4)
        self.actor(torch.rand(2, self.encoder.features)).sum().backward()
        self.actor_opt.step()


class Timer:
    def __init__(self):
        self._start_time = 0.5


def snapshot(agent, steps=500):
    return {"agent": agent, "timer": Timer(), "_global_step": steps, "_global_episode": 1}


class _Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.down = nn.Conv2d(inputs, outputs, stride, stride) if stride > 1 else nn.Identity()
        wide = 2 * inputs
        self.layers = nn.Sequential(
            *(nn.Conv2d(inputs, wide, 1), nn.BatchNorm2d(wide), nn.ReLU()),
            *(nn.Conv2d(wide, wide, 3, stride, 1, groups=wide), nn.BatchNorm2d(wide), nn.ReLU()),
            *(nn.Conv2d(wide, outputs, 1), nn.BatchNorm2d(outputs)),
        )

    def forward(self, maps):
        return self.down(maps) + self.layers(maps)


class SimTprModel(nn.Module):
    def __init__(self, widths=(32, 64, 64), latent=64):
        super().__init__()
        blocks = []
        for inputs, width, stride in zip((4, *widths), widths, (3, 2, 2), strict=False):
            blocks += [_Block(inputs, width, stride), *(_Block(width, width, 1) for _ in range(2))]
        self.backbone = nn.ModuleDict({"layers": nn.Sequential(*blocks, nn.Flatten())})
        hidden, output = nn.Linear(49 * widths[-1], latent, bias=False), nn.Linear(latent, latent)
        projector = nn.Sequential(hidden, nn.ReLU(), output)
        self.head = nn.ModuleDict({"obs_in": projector, "act_in": nn.Embedding(6, latent)})

    def forward(self, pixels):
        return self.backbone.layers(pixels / 255)
