"""DrQ-v2 and TACO at their published settings."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.bench.textbook.pixels import drqv2_encoder, random_shift

ENCODED, FEATURES, HIDDEN, STEPS, DISCOUNT, LEARNING_RATE = 41_472, 50, 1024, 3, 0.99, 1e-4


def _trunk(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())


def _head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(inplace=True),
        nn.Linear(HIDDEN, outputs),
    )


class _Critic(nn.Module):
    def __init__(self, action_size: int) -> None:
        super().__init__()
        self.trunk = _trunk(ENCODED, FEATURES)
        self.first = _head(FEATURES + action_size, 1)
        self.second = _head(FEATURES + action_size, 1)

    def forward(self, features: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([self.trunk(features), action], dim=1)
        return self.first(both)[:, 0], self.second(both)[:, 0]


class _Taco(nn.Module):
    def __init__(self, action_size: int) -> None:
        super().__init__()
        self.code_size = code = int(1.25 * action_size) + 1
        self.bilinear = nn.Parameter(torch.rand(FEATURES, FEATURES))
        self.action = nn.Sequential(nn.Linear(action_size, 64), nn.Tanh(), nn.Linear(64, code))
        self.sequence = _trunk(STEPS * code, STEPS * code)
        self.projection = _trunk(ENCODED, FEATURES)
        self.predictor, self.reward = (
            nn.Sequential(
                nn.Linear(FEATURES + STEPS * code, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)
            )
            for outputs in (FEATURES, 1)
        )

    def contrast(self, queries: Tensor, keys: Tensor) -> Tensor:
        labels = torch.arange(len(queries), device=queries.device)
        return functional.cross_entropy(queries @ self.bilinear @ keys.T, labels)


class TextbookDrQV2(nn.Module):
    def __init__(self, channels: int, action_size: int, taco: bool, device: torch.device) -> None:
        super().__init__()
        auxiliary = _Taco(action_size) if taco else None
        self.encoder = drqv2_encoder(channels)
        self.actor = nn.Sequential(_trunk(ENCODED, FEATURES), _head(FEATURES, action_size))
        self.critic = _Critic(auxiliary.code_size if auxiliary else action_size)
        self.target = copy.deepcopy(self.critic)
        self.taco = auxiliary
        self.to(device)
        encoding = nn.ModuleList([self.encoder, *([auxiliary.action] if auxiliary else [])])
        owned = {"encoder": encoding, "critic": self.critic, "actor": self.actor}
        if auxiliary:
            owned["taco"] = nn.ModuleList([self.encoder, auxiliary])
        self.optimizers = {
            name: torch.optim.Adam(module.parameters(), LEARNING_RATE)
            for name, module in owned.items()
        }

    def _encode(self, states: Tensor) -> Tensor:
        return self.encoder(random_shift(states.float()) / 255 - 0.5)

    def _code(self, action: Tensor) -> Tensor:
        return self.taco.action(action) if self.taco else action

    def _act(self, features: Tensor, noise_std: float) -> Tensor:
        mean = self.actor(features).tanh()
        action = mean + (torch.randn_like(mean) * noise_std).clamp(-0.3, 0.3)
        return action - action.detach() + action.detach().clamp(-1 + 1e-6, 1 - 1e-6)

    def _minimise(self, loss: Tensor, *names: str) -> None:
        for name in names:
            self.optimizers[name].zero_grad()
        loss.backward()
        for name in names:
            self.optimizers[name].step()

    def update(
        self, states: Tensor, actions: Tensor, rewards: Tensor, later: Tensor, noise_std: float
    ) -> dict[str, Tensor]:
        """`later` is three steps on, and none of the steps ends an episode."""
        reward = sum(DISCOUNT**k * rewards[:, k] for k in range(STEPS))
        features = self._encode(states)
        with torch.no_grad():
            later_features = self._encode(later)
            later_action = self._code(self._act(later_features, noise_std))
            target = reward + DISCOUNT**STEPS * torch.min(
                *self.target(later_features, later_action)
            )
        first, second = self.critic(features, self._code(actions[:, 0]))
        losses = {
            "critic": functional.mse_loss(first, target) + functional.mse_loss(second, target)
        }
        self._minimise(losses["critic"], "critic", "encoder")

        features = features.detach()
        values = self.critic(features, self._code(self._act(features, noise_std)))
        losses["actor"] = -torch.min(*values).mean()
        self._minimise(losses["actor"], "actor")
        for slow, fast in zip(self.target.parameters(), self.critic.parameters(), strict=True):
            slow.data.copy_(0.99 * slow.data + 0.01 * fast.data)

        if taco := self.taco:
            anchor = taco.projection(self._encode(states))
            with torch.no_grad():
                positive = taco.projection(self._encode(states))
                future = taco.projection(self._encode(later))
            both = torch.cat([anchor, taco.sequence(taco.action(actions).flatten(1))], dim=1)
            losses["taco"] = taco.contrast(taco.predictor(both), future)
            losses["curl"] = taco.contrast(anchor, positive)
            losses["reward"] = (taco.reward(both)[:, 0] - reward).square().mean()
            self._minimise(losses["taco"] + losses["curl"] + losses["reward"], "taco")
        return losses
