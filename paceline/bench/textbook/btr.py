"""Beyond The Rainbow at its published settings."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from paceline.bench.textbook.rainbow import NoisyLayer

ENCODED, HIDDEN, QUANTILES, STEPS, DISCOUNT, TEMPERATURE = 2304, 512, 8, 3, 0.997, 0.03


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            spectral_norm(nn.Conv2d(width, width, 3, padding=1)) for _ in range(2)
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(self.first(maps.relu()).relu())


class TextbookQuantileNetwork(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential()
        for inputs, width in ((channels, 32), (32, 64), (64, 64)):
            self.encoder.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.MaxPool2d(3, 2, 1)])
            self.encoder.extend([_Residual(width), _Residual(width)])
        self.encoder.extend([nn.ReLU(), nn.AdaptiveMaxPool2d(6), nn.Flatten()])
        self.embedding = nn.Linear(64, ENCODED)
        self.value, self.advantage = (
            nn.Sequential(NoisyLayer(ENCODED, HIDDEN), nn.ReLU(), NoisyLayer(HIDDEN, outputs))
            for outputs in (1, actions)
        )

    def resample(self) -> None:
        for layer in self.modules():
            if isinstance(layer, NoisyLayer):
                layer.resample()

    def forward(self, images: Tensor, taus: Tensor) -> Tensor:
        """Returns the (B, quantiles, actions) quantiles at (B, quantiles) fractions."""
        cosines = torch.cos(math.pi * torch.arange(64, device=taus.device) * taus[:, :, None])
        features = self.encoder(images.float() / 255)[:, None] * self.embedding(cosines).relu()
        advantage = self.advantage(features)
        return self.value(features) + advantage - advantage.mean(2, keepdim=True)


def _scaled_log_policy(values: Tensor) -> Tensor:
    centred = values - values.max(1, keepdim=True).values
    return centred - TEMPERATURE * torch.logsumexp(centred / TEMPERATURE, 1, keepdim=True)


class TextbookBtr(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.online = TextbookQuantileNetwork(channels, actions)
        self.target = copy.deepcopy(self.online)
        self.optimizers = {"btr": torch.optim.Adam(self.online.parameters(), 1e-4, eps=0.005 / 256)}

    def update(
        self,
        states: Tensor,
        actions: Tensor,
        rewards: Tensor,
        later: Tensor,
        terminal: Tensor,
        weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Returns the loss, and the priorities before their exponent."""
        rows = torch.arange(len(states), device=states.device)
        self.online.resample()
        self.target.resample()
        taus, bonus_taus, later_taus = torch.rand(3, QUANTILES, len(rows), device=rows.device).mT
        quantiles = self.online(states, taus)[rows, :, actions]
        with torch.no_grad():
            bonus = _scaled_log_policy(self.online(states, bonus_taus).mean(1))[rows, actions]
            later_quantiles = self.target(later, later_taus)
            later_values = later_quantiles.mean(1)
            policy = (later_values / TEMPERATURE).softmax(1)[:, None]
            soft = (policy * (later_quantiles - _scaled_log_policy(later_values)[:, None])).sum(2)
            reward = rewards @ DISCOUNT ** torch.arange(STEPS, device=rows.device)
            targets = (reward + 0.9 * bonus.clamp(-1, 0))[:, None]
            targets = targets + DISCOUNT**STEPS * ~terminal[:, None] * soft
        errors = targets[:, None, :] - quantiles[:, :, None]
        huber = torch.where(errors.abs() <= 1, errors**2 / 2, errors.abs() - 0.5)
        losses = ((taus[:, :, None] - (errors.detach() < 0).float()).abs() * huber).sum(1).mean(1)
        loss = (weights * losses).mean()
        self.optimizers["btr"].zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), 10)
        self.optimizers["btr"].step()
        return loss, errors.detach().abs().mean(2).sum(1) + 1e-6
