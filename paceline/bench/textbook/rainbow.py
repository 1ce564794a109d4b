"""Data-efficient Rainbow at its published settings."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.bench.textbook.pixels import data_efficient_encoder

ENCODED, HIDDEN, ATOMS, STEPS, DISCOUNT = 1024, 256, 51, 20, 0.99


class NoisyLayer(nn.Module):
    weight_noise: Tensor
    bias_noise: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        self.weight_std = nn.Parameter(torch.full((outputs, inputs), 0.1 * bound))
        self.bias_std = nn.Parameter(torch.full((outputs,), 0.1 * outputs**-0.5))
        self.register_buffer("weight_noise", torch.zeros(outputs, inputs))
        self.register_buffer("bias_noise", torch.zeros(outputs))

    def resample(self) -> None:
        outputs, inputs = self.weight.shape
        normal = torch.randn(inputs + outputs, device=self.weight.device)
        noise = normal.sign() * normal.abs().sqrt()
        self.weight_noise.copy_(noise[inputs:].outer(noise[:inputs]))
        self.bias_noise.copy_(noise[inputs:])

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight + self.weight_std * self.weight_noise
        return functional.linear(inputs, weight, self.bias + self.bias_std * self.bias_noise)


class TextbookNetwork(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.encoder = data_efficient_encoder(channels)
        self.value, self.advantage = (
            nn.Sequential(NoisyLayer(ENCODED, HIDDEN), nn.ReLU(), NoisyLayer(HIDDEN, outputs))
            for outputs in (ATOMS, actions * ATOMS)
        )

    def resample(self) -> None:
        for layer in self.modules():
            if isinstance(layer, NoisyLayer):
                layer.resample()

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, actions, atoms) logits, of pixels from 0 to 1."""
        features = self.encoder(pixels)
        advantage = self.advantage(features).view(len(pixels), -1, ATOMS)
        return self.value(features)[:, None] + advantage - advantage.mean(1, keepdim=True)


class TextbookRainbow(nn.Module):
    def __init__(self, channels: int, actions: int, device: torch.device) -> None:
        super().__init__()
        self.online = TextbookNetwork(channels, actions).to(device)
        self.target = copy.deepcopy(self.online)
        self.optimizers = {"rainbow": torch.optim.Adam(self.online.parameters(), 1e-4, eps=1.5e-4)}
        self._support = torch.linspace(-10, 10, ATOMS, device=device)

    def update(
        self,
        states: Tensor,
        actions: Tensor,
        rewards: Tensor,
        later: Tensor,
        terminal: Tensor,
        weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The loss, and the cross-entropy of each sample."""
        rows = torch.arange(len(states), device=states.device)
        states, later = states.float() / 255, later.float() / 255
        self.online.resample()
        self.target.resample()
        log_probabilities = self.online(states).log_softmax(2)[rows, actions]
        with torch.no_grad():
            best = (self.online(later).softmax(2) * self._support).sum(2).argmax(1)
            probabilities = self.target(later).softmax(2)[rows, best]
            reward = rewards @ DISCOUNT ** torch.arange(STEPS, device=states.device)
            moved = reward[:, None] + DISCOUNT**STEPS * ~terminal[:, None] * self._support
            position = ((moved.clamp(-10, 10) + 10) / 0.4).clamp(0, ATOMS - 1)
            lower = position.floor().long().clamp(max=ATOMS - 2)
            target = torch.zeros_like(probabilities)
            target.scatter_add_(1, lower, probabilities * (lower + 1 - position))
            target.scatter_add_(1, lower + 1, probabilities * (position - lower))
        cross_entropy = -(target * log_probabilities).sum(1)
        loss = (weights * cross_entropy).mean()
        self.optimizers["rainbow"].zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), 10)
        self.optimizers["rainbow"].step()
        return loss, cross_entropy.detach()
