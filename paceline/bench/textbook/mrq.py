"""MR.Q and DR.Q at their published settings, from 84 × 84 pixels or from states."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.bench.textbook.pixels import random_shift

LATENT, HIDDEN, BINS, MODEL_STEPS, RETURN_STEPS, DISCOUNT = 512, 512, 65, 5, 3, 0.99


def _normalised(inputs: int, outputs: int, activation: type[nn.Module] = nn.ELU) -> nn.Sequential:
    norm = nn.LayerNorm(outputs, elementwise_affine=False)
    return nn.Sequential(nn.Linear(inputs, outputs), norm, activation())


def _mlp(
    inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.ELU
) -> nn.Sequential:
    first, second = (_normalised(size, hidden, activation) for size in (inputs, hidden))
    return nn.Sequential(first, second, nn.Linear(hidden, outputs))


class TextbookEncoder(nn.Module):
    def __init__(self, shape: tuple[int, ...], actions: int, hidden: int) -> None:
        super().__init__()
        if len(shape) == 1:
            layers = [_normalised(shape[0], hidden), _normalised(hidden, hidden)]
            self.state = nn.Sequential(*layers, _normalised(hidden, LATENT))
        else:
            self.state = nn.Sequential()
            for channels, stride in ((shape[0], 2), (32, 2), (32, 2), (32, 1)):
                self.state.extend([nn.Conv2d(channels, 32, 3, stride), nn.ELU()])
            self.state.extend([nn.Flatten(), _normalised(1568, LATENT)])
        self.action = nn.Linear(actions, 256)
        self.joint = _mlp(LATENT + 256, hidden, LATENT)

    def of_state(self, states: Tensor) -> Tensor:
        return self.state(states if states.dim() == 2 else random_shift(states.float()) / 255 - 0.5)

    def of_state_and_action(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.joint(torch.cat([latents, functional.elu(self.action(actions))], 1))


class TextbookMrq(nn.Module):
    """MR.Q as two steps, each of which takes a batch with `states`, `actions`, `rewards`, `lengths`
    and `terminal`. The authors make 250 encoder steps in a row, and then 250 of the others."""

    def __init__(
        self, shape: tuple[int, ...], actions: int, discrete: bool, debiased: bool = False
    ) -> None:
        super().__init__()
        self.discrete, self.debiased, self.actions = discrete, debiased, actions
        self.encoder = TextbookEncoder(shape, actions, 750 if debiased else HIDDEN)
        self.model = nn.Linear(LATENT, LATENT + BINS + 1)
        self.policy = _mlp(LATENT, HIDDEN, actions, nn.ReLU)
        self.values = nn.ModuleList(
            nn.Sequential(_normalised(LATENT, HIDDEN), _mlp(HIDDEN, HIDDEN, 1)) for _ in range(2)
        )
        self.target_encoder, self.target_policy, self.target_values = copy.deepcopy(
            (self.encoder, self.policy, self.values)
        )
        self.reward_scale = self.target_reward_scale = 1.0
        self.has_terminals = False
        decay, encoder_rate = (0.01, 3e-4) if debiased else (1e-4, 1e-4)
        modelled = [*self.encoder.parameters(), *self.model.parameters()]
        self.optimizers = {
            "encoder": torch.optim.AdamW(modelled, encoder_rate, weight_decay=decay),
            "values": torch.optim.AdamW(self.values.parameters(), 3e-4, weight_decay=decay),
            "policy": torch.optim.AdamW(self.policy.parameters(), 3e-4, weight_decay=decay),
        }

    def _step(self, name: str, loss: Tensor) -> None:
        self.optimizers[name].zero_grad()
        loss.backward()
        if name == "values" and not self.debiased:
            nn.utils.clip_grad_norm_(self.values.parameters(), 20)
        self.optimizers[name].step()

    def _vectors(self, actions: Tensor) -> Tensor:
        return functional.one_hot(actions, self.actions).float() if self.discrete else actions

    def _squash(self, output: Tensor) -> Tensor:
        if not self.discrete:
            return output.tanh()
        return ((output - torch.log(-torch.log(torch.rand_like(output)))) / 10).softmax(1)

    @staticmethod
    def _two_hot(rewards: Tensor) -> Tensor:
        even = torch.linspace(-10, 10, BINS, device=rewards.device)
        bins = even.sign() * (even.abs().exp() - 1)
        rewards = rewards.clamp(bins[0], bins[-1])
        upper = torch.searchsorted(bins, rewards).clamp(min=1)
        share = ((rewards - bins[upper - 1]) / (bins[upper] - bins[upper - 1]))[:, None]
        above, below = (functional.one_hot(index, BINS) for index in (upper, upper - 1))
        return share * above + (1 - share) * below

    def encoder_step(self, batch: Any) -> dict[str, Tensor]:
        with torch.no_grad():
            targets = [self.target_encoder.of_state(batch.states[k + 1]) for k in range(5)]
        latents, zero = self.encoder.of_state(batch.states[0]), batch.rewards.new_zeros(())
        losses = {"dynamics": zero, "reward_model": zero}
        losses["infonce" if self.debiased else "terminal"] = zero
        for k in range(MODEL_STEPS):
            features = self.encoder.of_state_and_action(latents, self._vectors(batch.actions[:, k]))
            latents, logits, terminal = self.model(features).split([LATENT, BINS, 1], 1)
            real = k < batch.lengths
            two_hot = self._two_hot(batch.rewards[:, k])
            terms = {
                "dynamics": (real[:, None] * (latents - targets[k]) ** 2).mean(),
                "reward_model": -0.1 * (real * (two_hot * logits.log_softmax(1)).sum(1)).mean(),
            }
            if self.debiased:
                ours, theirs = (functional.normalize(z[real]) for z in (latents, targets[k]))
                labels = torch.arange(len(ours), device=ours.device)
                alive = 1 - (batch.terminal & ~real).float().mean()
                contrast = functional.cross_entropy(ours @ theirs.T / 0.1, labels)
                terms["infonce"] = 0.1 * alive * contrast
            elif self.has_terminals:
                ends = (batch.terminal & (batch.lengths == k + 1)).float()
                terms["terminal"] = 0.1 * (real * (terminal[:, 0] - ends) ** 2).mean()
            losses = {name: loss + terms.get(name, 0) for name, loss in losses.items()}
        self._step("encoder", torch.stack(list(losses.values())).sum())
        return losses

    def value_and_policy_step(self, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the losses, and the priorities before their exponent."""
        with torch.no_grad():
            latents = self.encoder.of_state(batch.states[0])
            features = self.encoder.of_state_and_action(latents, self._vectors(batch.actions[:, 0]))
            later = self.target_encoder.of_state(batch.states[RETURN_STEPS])
            actions, half = self._squash(self.target_policy(later)), 0.5 if self.discrete else 1
            actions += (half * 0.2 * torch.randn_like(actions)).clamp(-half * 0.3, half * 0.3)
            actions = self._vectors(actions.argmax(1)) if self.discrete else actions.clamp(-1, 1)
            later = self.target_encoder.of_state_and_action(later, actions)
            target = torch.minimum(*(value(later)[:, 0] for value in self.target_values))
            target *= self.target_reward_scale * ~(batch.terminal & (batch.lengths <= RETURN_STEPS))
            for k in reversed(range(RETURN_STEPS)):
                with_step = batch.rewards[:, k] + DISCOUNT * target
                target = torch.where(k < batch.lengths, with_step, target)
            target = target[:, None].expand(-1, 2) / self.reward_scale
        values = torch.cat([value(features) for value in self.values], 1)
        self._step("values", value_loss := functional.smooth_l1_loss(values, target))
        output = self.policy(latents)
        features = self.encoder.of_state_and_action(latents, self._squash(output))
        policy_loss = -torch.cat([value(features) for value in self.values], 1).mean()
        policy_loss = policy_loss + (0 if self.debiased else 1e-5) * (output**2).mean()
        self._step("policy", policy_loss)
        priorities = (values.detach() - target).abs().max(1).values.clamp(min=1)
        return {"critic": value_loss, "actor": policy_loss}, priorities
