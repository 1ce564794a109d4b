"""SPR, BBF and DrM at their published settings, written out plainly and window by window."""

import copy
import math

import torch
from torch import nn
from torch.nn import functional

from paceline.bench.textbook.drqv2 import DISCOUNT, ENCODED, FEATURES, STEPS, TextbookDrQV2
from paceline.bench.textbook.pixels import random_intensity, random_shift
from paceline.bench.textbook.rainbow import NoisyLayer

SUPPORT = torch.linspace(-10, 10, 51)
PREDICTED_STEPS = 5


def rescaled(maps):
    rows = [(one - one.min()) / (one.max() - one.min() + 1e-5) for one in maps]
    return torch.stack(rows)


def augmented(states):
    return random_intensity(random_shift(states.float() / 255))


def duel(value, advantage):
    advantage = advantage.view(len(value), -1, 51)
    return (value[:, None] + advantage - advantage.mean(1, keepdim=True)).softmax(2)


class SprNetwork(nn.Module):
    def __init__(self, actions):
        super().__init__()
        layers = []
        for sizes in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
            layers += [nn.Conv2d(*sizes), nn.ReLU()]
        self.encoder = nn.Sequential(*layers)
        self.value, self.advantage = (
            nn.Sequential(NoisyLayer(3136, 256), nn.ReLU(), NoisyLayer(256, outputs))
            for outputs in (51, actions * 51)
        )

    def distributions(self, maps):
        return duel(self.value(maps.flatten(1)), self.advantage(maps.flatten(1)))

    def project(self, maps):
        firsts = self.value[0], self.advantage[0]
        return torch.cat([maps.flatten(1) @ first.weight.T + first.bias for first in firsts], 1)


class ResidualBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, maps):
        return maps + self.second(self.first(maps.relu()).relu())


class BbfNetwork(nn.Module):
    def __init__(self, actions, hidden):
        super().__init__()
        layers = []
        for inputs, width in ((4, 64), (64, 128), (128, 128)):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
            layers += [ResidualBlock(width), ResidualBlock(width)]
        self.encoder = nn.Sequential(*layers, nn.ReLU())
        self.hidden = nn.Linear(15_488, hidden)
        self.value, self.advantage = nn.Linear(hidden, 51), nn.Linear(hidden, actions * 51)

    def distributions(self, maps):
        hidden = self.project(maps).relu()
        return duel(self.value(hidden), self.advantage(hidden))

    def project(self, maps):
        return self.hidden(maps.flatten(1))


class SelfPredicting(nn.Module):
    n_step, discount, target_rate, max_norm = 10, 0.99, 1.0, math.inf
    head_gradient_scale = 1.0

    def __init__(self, online, actions, channels, projected, norm):
        super().__init__()
        self.actions, self.online, self.target = actions, online, copy.deepcopy(online)
        self.transition = nn.Sequential(
            *(nn.Conv2d(channels + actions, channels, 3, padding=1), nn.ReLU(), norm(channels)),
            *(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU()),
        )
        self.predictor = nn.Linear(projected, projected)
        trained = nn.ModuleList([self.online, self.transition, self.predictor])
        self.optimizers = {"all": torch.optim.Adam(trained.parameters(), 1e-4, eps=1.5e-4)}

    @torch.no_grad()
    def value_targets(self, batch):
        later = augmented(batch.states[self.n_step])
        online = self.online.distributions(rescaled(self.online.encoder(later)))
        slow = self.target.distributions(rescaled(self.target.encoder(later)))
        targets = []
        for row, length in enumerate(batch.lengths.tolist()):
            steps = min(length, self.n_step)
            reward = sum(self.discount**k * batch.rewards[row, k] for k in range(steps))
            has_ended = batch.terminal[row] and length <= self.n_step
            moved = (reward + (0 if has_ended else self.discount**steps) * SUPPORT).clamp(-10, 10)
            triangles = (1 - (moved[None] - SUPPORT[:, None]).abs() / 0.4).clamp(0, 1)
            targets.append(triangles @ slow[row, (online[row] @ SUPPORT).argmax()])
        return torch.stack(targets)

    def prediction_errors(self, maps, batch):
        count, unit = len(maps), functional.normalize
        with torch.no_grad():
            states = torch.stack([batch.states[k + 1] for k in range(PREDICTED_STEPS)], 1)
            seen = rescaled(self.target.encoder(augmented(states.flatten(0, 1))))
            targets = self.target.project(seen).view(count, PREDICTED_STEPS, -1)
        total = 0
        for step in range(PREDICTED_STEPS):
            planes = torch.zeros(count, self.actions, *maps.shape[2:])
            planes[range(count), batch.actions[:, step]] = 1
            maps = rescaled(self.transition(torch.cat([maps, planes], 1)))
            error = unit(self.predictor(self.online.project(maps))) - unit(targets[:, step])
            total = total + error.square().sum(1) * (step < batch.lengths)
        return total / PREDICTED_STEPS

    def update(self, batch, weights):
        """The losses, and the priorities."""
        for layer in self.modules():
            if isinstance(layer, NoisyLayer):
                layer.resample()
        maps = rescaled(self.online.encoder(augmented(batch.states[0])))
        into_head = maps.clone()
        into_head.register_hook(lambda gradient: self.head_gradient_scale * gradient)
        taken = self.online.distributions(into_head)[range(len(maps)), batch.actions[:, 0]]
        targets = self.value_targets(batch)
        cross_entropy = -(targets * taken.log()).sum(1)
        losses = {
            "rainbow": (weights * cross_entropy).mean(),
            "prediction": (weights * 5 * self.prediction_errors(maps, batch)).mean(),
        }
        sum(losses.values()).backward()
        for part in (self.online, self.transition):
            nn.utils.clip_grad_norm_(part.parameters(), self.max_norm)
        self.optimizers["all"].step()
        for slow, fast in zip(self.target.parameters(), self.online.parameters(), strict=True):
            slow.data.copy_((1 - self.target_rate) * slow.data + self.target_rate * fast.data)
        return losses, self.priorities(targets, taken.detach())


class TextbookSpr(SelfPredicting):
    head_gradient_scale = 1 / math.sqrt(2)

    def __init__(self, actions, max_norm):
        super().__init__(SprNetwork(actions), actions, 64, 512, nn.BatchNorm2d)
        self.max_norm = max_norm

    def priorities(self, targets, taken):
        return functional.kl_div(taken.log(), targets, reduction="none").sum(1)


class TextbookBbf(SelfPredicting):
    target_rate = 0.005

    def __init__(self, actions, hidden, updates):
        super().__init__(BbfNetwork(actions, hidden), actions, 128, hidden, nn.Identity)
        progress = min(1, updates % 40_000 / 10_000)
        self.n_step, self.discount = round(10 * 0.3**progress), 1 - 0.03 * 0.1**progress

    def priorities(self, targets, taken):
        return -(targets * taken.log()).sum(1)


class TextbookDrm(TextbookDrQV2):
    def __init__(self, channels, action_size):
        super().__init__(channels, action_size, False, torch.device("cpu"))
        self.value = nn.Sequential(
            *(nn.Linear(ENCODED, FEATURES), nn.LayerNorm(FEATURES), nn.Tanh()),
            *(nn.Linear(FEATURES, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()),
            nn.Linear(1024, 1),
        )
        self.optimizers["value"] = torch.optim.Adam(self.value.parameters(), 1e-4)
        self.woke_at = None

    @torch.no_grad()
    def measure(self, features, step):
        """As the authors measure: ReLUs that work in place write over what the hooks keep."""
        outputs = []
        for layer in self.actor.modules():
            if isinstance(layer, nn.ReLU):
                layer.inplace = True
        hooks = [
            layer.register_forward_hook(lambda _, __, output: outputs.append(output))
            for layer in self.actor.modules()
            if isinstance(layer, nn.Linear)
        ]
        self.actor(features)
        for hook in hooks:
            hook.remove()
        sizes = [output.abs().mean(0) for output in outputs]
        dormant = sum(int((size < 0.025 * size.mean()).sum()) for size in sizes)
        self.ratio = dormant / sum(map(len, sizes))
        if self.woke_at is None and self.ratio < 0.2:
            self.woke_at = step
        self.noise_std = 1 / (1 + math.exp(-10 * (self.ratio - 0.2)))
        if self.woke_at is not None:
            scheduled = 1 - 0.9 * min((step - self.woke_at) / 500_000, 1)
            self.noise_std = max(self.noise_std, scheduled)

    def update(self, states, actions, rewards, later, step):
        features = self._encode(states)
        self.measure(features, step)
        taken = torch.min(*self.critic(features, actions[:, 0])).detach()
        errors = taken - self.value(features.detach())[:, 0]
        losses = {"value": ((0.9 * (errors >= 0) + 0.1 * (errors < 0)) * errors**2).mean()}
        self._minimise(losses["value"], "value")
        with torch.no_grad():
            later = self._encode(later)
            explored = torch.min(*self.target(later, self._act(later, self.noise_std)))
            share = 0.6 / (1 + math.exp(50 * (self.ratio - 0.2)))
            later_value = share * self.value(later)[:, 0] + (1 - share) * explored
            reward = sum(DISCOUNT**k * rewards[:, k] for k in range(STEPS))
            target = reward + DISCOUNT**STEPS * later_value
        values = self.critic(features, actions[:, 0])
        losses["critic"] = sum(functional.mse_loss(value, target) for value in values)
        self._minimise(losses["critic"], "critic", "encoder")
        features = features.detach()
        values = self.critic(features, self._act(features, self.noise_std))
        losses["actor"] = -torch.min(*values).mean()
        self._minimise(losses["actor"], "actor")
        return losses
