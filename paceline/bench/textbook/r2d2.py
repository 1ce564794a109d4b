"""R2D2 at its published settings, with an LSTM cell that is unrolled step by step."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN, BURN_IN, STEPS, DISCOUNT, EPSILON = 512, 40, 5, 0.997, 1e-3


def squash(values: Tensor) -> Tensor:
    return values.sign() * ((values.abs() + 1).sqrt() - 1) + EPSILON * values


def unsquash(values: Tensor) -> Tensor:
    root = ((1 + 4 * EPSILON * (values.abs() + 1 + EPSILON)).sqrt() - 1) / (2 * EPSILON)
    return values.sign() * (root**2 - 1)


class TextbookRecurrentNetwork(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.actions, self.torso = actions, nn.Sequential()
        for inputs, width, kernel, stride in ((channels, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
            self.torso.extend([nn.Conv2d(inputs, width, kernel, stride), nn.ReLU()])
        self.torso.extend([nn.Flatten(), nn.Linear(3136, HIDDEN), nn.ReLU()])
        self.cell = nn.LSTMCell(HIDDEN + 1 + actions, HIDDEN)
        self.value, self.advantage = (
            nn.Sequential(nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs, bias))
            for outputs, bias in ((1, True), (actions, False))
        )

    def _unroll(self, batch: Any, steps: range, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        images = batch.observations[:, steps.start : steps.stop]
        features = self.torso(images.flatten(0, 1).float() / 255).view(len(images), len(steps), -1)
        outputs = []
        for step, embedded in zip(steps, features.unbind(1), strict=True):
            hidden, cell, last = (part * ~batch.is_first[:, step, None] for part in state)
            hidden, cell = self.cell(torch.cat([embedded, last], 1), (hidden, cell))
            outputs.append(hidden)
            if step < batch.actions.shape[1]:
                action = functional.one_hot(batch.actions[:, step], self.actions)
                state = [hidden, cell, torch.cat([batch.rewards[:, step, None], action], 1)]
        return torch.stack(outputs, 1), state

    def forward(self, batch: Any) -> Tensor:
        """Returns the action values of the observations that follow the burn-in."""
        state = batch.columns["memory"][:, 0].split([HIDDEN, HIDDEN, 1 + self.actions], 1)
        with torch.no_grad():
            _, state = self._unroll(batch, range(BURN_IN), state)
        outputs, _ = self._unroll(batch, range(BURN_IN, batch.is_first.shape[1]), state)
        advantage = self.advantage(outputs)
        return self.value(outputs) + advantage - advantage.mean(2, keepdim=True)


class TextbookR2d2(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.online = TextbookRecurrentNetwork(channels, actions)
        self.target = copy.deepcopy(self.online)
        self.optimizers = {"r2d2": torch.optim.Adam(self.online.parameters(), 1e-4, eps=1e-3)}

    def update(self, batch: Any, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Takes sequences. Returns the loss, and the priorities before their exponent."""
        actions, rewards, terminal, mask = (
            each[:, BURN_IN:] for each in (batch.actions, batch.rewards, batch.terminal, batch.mask)
        )
        values, length = self.online(batch), actions.shape[1]
        with torch.no_grad():
            later = self.target(batch).gather(2, values.argmax(2, keepdim=True))[:, :, 0]
            later = unsquash(later.double())
            earned, factor = torch.zeros_like(later[:, 1:]), torch.ones_like(later[:, 1:])
            reached = torch.arange(length, device=mask.device).expand_as(mask)
            for _ in range(STEPS):
                step = reached.clamp(max=length - 1)
                goes_on = mask.gather(1, step) & (reached < length)
                earned += goes_on * factor * rewards.gather(1, step)
                factor = torch.where(goes_on, factor * DISCOUNT * ~terminal.gather(1, step), factor)
                reached = reached + goes_on
            targets = squash(earned + factor * later.gather(1, reached)).float()
        errors = (targets - values[:, :-1].gather(2, actions[:, :, None])[:, :, 0]) * mask
        loss = (weights * (errors**2 / 2).sum(1)).mean()
        self.optimizers["r2d2"].zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.online.parameters(), 80)
        self.optimizers["r2d2"].step()
        sizes = errors.detach().abs()
        return loss, 0.9 * sizes.max(1).values + 0.1 * sizes.sum(1) / mask.sum(1)
