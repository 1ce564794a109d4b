"""SAC at three published settings: from states, as DrQ, and as CURL."""

import copy
import math

import torch
from torch import Tensor, distributions, nn
from torch.nn import functional

from paceline.bench.textbook.pixels import random_shift

ENCODED, FEATURES, HIDDEN, DISCOUNT = 32 * 35 * 35, 50, 1024, 0.99


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    hidden = [nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))


def _random_crop(images: Tensor) -> Tensor:
    corners = torch.randint(17, (len(images), 2)).tolist()
    pairs = zip(images, corners, strict=True)
    return torch.stack([image[:, y : y + 84, x : x + 84] for image, (y, x) in pairs])


@torch.no_grad()
def _soft_update(target: nn.Module, source: nn.Module, rate: float) -> None:
    for old, new in zip(target.parameters(), source.parameters(), strict=True):
        old.copy_(rate * new + (1 - rate) * old)


class TextbookSac(nn.Module):
    """`kind` is "states", "drq" or "curl", and `inputs` the channels or the state's size."""

    def __init__(self, kind: str, inputs: int, actions: int) -> None:
        super().__init__()
        self.kind, self.actions, self.updates = kind, actions, 0
        self.log_alpha = nn.Parameter(torch.tensor(math.log(0.1)))
        if kind == "curl":
            self.bilinear = nn.Parameter(torch.rand(FEATURES, FEATURES))
        self.convolutions = nn.Sequential()
        if kind != "states":
            for channels, stride in ((inputs, 2), (32, 1), (32, 1), (32, 1)):
                self.convolutions.extend([nn.Conv2d(channels, 32, 3, stride), nn.ReLU()])
            self.convolutions.append(nn.Flatten())
        size = inputs if kind == "states" else FEATURES
        self.actor = nn.Sequential(self._trunk(), _mlp(size, 2 * actions))
        self.trunk = self._trunk()
        self.values = nn.ModuleList(_mlp(size + actions, 1) for _ in range(2))
        embedding = nn.Sequential(self.convolutions, self.trunk)
        self.target_embedding, self.target_values = copy.deepcopy((embedding, self.values))
        rate = 1e-4 if kind == "states" else 1e-3
        alpha_rate, alpha_beta = (1e-4, 0.5) if kind == "curl" else (rate, 0.9)
        self.optimizers = {
            "critic": torch.optim.Adam([*embedding.parameters(), *self.values.parameters()], rate),
            "actor": torch.optim.Adam(self.actor.parameters(), rate),
            "alpha": torch.optim.Adam([self.log_alpha], alpha_rate, (alpha_beta, 0.999)),
        }
        if kind == "curl":
            contrasted = [*embedding.parameters(), self.bilinear]
            self.optimizers["encoder"] = torch.optim.Adam(embedding.parameters(), rate)
            self.optimizers["curl"] = torch.optim.Adam(contrasted, rate)

    def _trunk(self) -> nn.Sequential:
        if self.kind == "states":
            return nn.Sequential()
        last = nn.Tanh() if self.kind == "drq" else nn.Identity()
        return nn.Sequential(nn.Linear(ENCODED, FEATURES), nn.LayerNorm(FEATURES), last)

    def _view(self, states: Tensor) -> Tensor:
        if self.kind == "states":
            return states
        return (random_shift if self.kind == "drq" else _random_crop)(states.float()) / 255

    def _sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(features).chunk(2, 1)
        least = -5 if self.kind == "states" else -10
        std = (least + 0.5 * (2 - least) * (log_std.tanh() + 1)).exp()
        squashed = distributions.TransformedDistribution(
            distributions.Normal(mean, std, validate_args=False),
            distributions.TanhTransform(cache_size=1),
            validate_args=False,
        )
        actions = squashed.rsample()
        return actions, squashed.log_prob(actions).sum(1)

    def _step(self, loss: Tensor, *names: str) -> None:
        for name in names:
            self.optimizers[name].zero_grad()
        loss.backward()
        for name in names:
            self.optimizers[name].step()

    def update(
        self, states: Tensor, actions: Tensor, rewards: Tensor, later: Tensor, terminal: Tensor
    ) -> dict[str, Tensor]:
        views, alpha = 2 if self.kind == "drq" else 1, self.log_alpha.detach().exp()
        seen, target = [self._view(states)], torch.zeros_like(rewards)
        with torch.no_grad():
            for view in [self._view(later) for _ in range(views)]:
                chosen, log_density = self._sample(self.convolutions(view))
                inputs = torch.cat([self.target_embedding(view), chosen], 1)
                value = torch.minimum(*(head(inputs)[:, 0] for head in self.target_values))
                target += (rewards + DISCOUNT * ~terminal * (value - alpha * log_density)) / views
        seen += [self._view(states) for _ in range(views - 1)]
        errors = []
        for view in seen:
            inputs = torch.cat([self.trunk(self.convolutions(view)), actions], 1)
            errors += [functional.mse_loss(head(inputs)[:, 0], target) for head in self.values]
        losses = {"critic": torch.stack(errors).sum()}
        self._step(losses["critic"], "critic")
        if self.kind == "states" or self.updates % 2 == 0:
            losses["actor"] = self._update_actor_and_alpha(seen[0], alpha)
        if self.kind == "curl":
            with torch.no_grad():
                keys = self.target_embedding(self._view(states))
            logits = self.trunk(self.convolutions(seen[0])) @ (self.bilinear @ keys.T)
            losses["curl"] = functional.cross_entropy(
                logits, torch.arange(len(keys)).to(keys.device)
            )
            self._step(losses["curl"], "encoder", "curl")
        if self.updates % 2 == 0:
            rate = 0.005 if self.kind == "states" else 0.01
            _soft_update(self.target_values, self.values, rate)
            embedding = nn.Sequential(self.convolutions, self.trunk)
            _soft_update(self.target_embedding, embedding, 0.05 if self.kind == "curl" else rate)
        self.updates += 1
        return losses

    def _update_actor_and_alpha(self, view: Tensor, alpha: Tensor) -> Tensor:
        features = self.convolutions(view).detach()
        chosen, log_density = self._sample(features)
        inputs = torch.cat([self.trunk(features), chosen], 1)
        value = torch.minimum(*(head(inputs)[:, 0] for head in self.values))
        self._step(loss := (alpha * log_density - value).mean(), "actor")
        self._step((self.log_alpha.exp() * (self.actions - log_density.detach())).mean(), "alpha")
        return loss
