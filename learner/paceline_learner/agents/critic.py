"""The critic of continuous actions that DrQ-v2, SAC and their relatives share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.base import AgentStep
from paceline_learner.agents.config import CriticConfig
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE

_SMOOTHING_ATOMS = 0.75  # σ of a target's Gaussian, as in Farebrother et al. (2024).
_MARGIN_ATOMS = 2  # So many atoms lie beyond each end of the range, to hold that Gaussian.
_PRIOR_FALL = 3  # At first an atom's probability falls as this power of its distance from 0.


class Histogram(nn.Module):
    """Represents a value by logits over evenly spaced atoms, and learns it by cross-entropy with a
    Gaussian around the target (HL-Gauss, Imani and White, 2018)."""

    atoms: Tensor
    edges: Tensor
    prior: Tensor

    def __init__(self, count: int, lowest: float, highest: float) -> None:
        super().__init__()
        self._range = lowest, highest
        self._gap = gap = (highest - lowest) / (count - 1 - 2 * _MARGIN_ATOMS)
        atoms = lowest + gap * (torch.arange(count) - _MARGIN_ATOMS)
        self.register_buffer("atoms", atoms, persistent=False)
        self.register_buffer("edges", (atoms[1:] + atoms[:-1]) / 2, persistent=False)
        # Equal logits would start each value in the middle of the range, even without rewards.
        prior = -_PRIOR_FALL * (atoms.abs() / gap).log1p()
        self.register_buffer("prior", prior, persistent=False)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs.unflatten(-1, (-1, len(self.atoms))) + self.prior

    def values(self, outputs: Tensor) -> Tensor:
        return (self.logits(outputs).softmax(-1) * self.atoms).sum(-1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Returns each head's cross-entropy, for (B,) targets."""
        distances = (self.edges - targets.clamp(*self._range)[:, None]) / self._gap
        below = torch.special.ndtr(distances / _SMOOTHING_ATOMS)
        shares = functional.pad(below, (0, 1), value=1) - functional.pad(below, (1, 0))
        return -(shares[:, None] * self.logits(outputs).log_softmax(-1)).sum(-1)

    def clipped_share(self, targets: Tensor) -> Tensor:
        return ((targets - targets.clamp(*self._range)).abs() > self._gap).float().mean()


class Critic(nn.Module):
    """A trunk and `config.critics` heads, which give the value of an action in a state.

    Args:
        config: The agent's settings.
        trunk: The layers between the encoder and the heads.
        make_head: Makes a head with so many outputs. Its input is a state and then an action.
    """

    def __init__(
        self, config: CriticConfig, trunk: nn.Module, make_head: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.trunk, self._is_pessimistic = trunk, config.pessimistic
        self.heads = nn.ModuleList(make_head(config.atoms or 1) for _ in range(config.critics))
        self.histogram = (
            Histogram(config.atoms, config.value_min, config.value_max) if config.atoms else None
        )

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """Returns each head's value, as (B, critics)."""
        return self.values(self.outputs(self.trunk(features), actions))

    def outputs(self, states: Tensor, actions: Tensor) -> Tensor:
        """Returns the heads' outputs side by side, for states that have passed the trunk."""
        inputs = torch.cat([states, actions], dim=-1)
        return torch.cat([head(inputs) for head in self.heads], dim=-1)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs if self.histogram is None else self.histogram.values(outputs)

    def value(self, features: Tensor, actions: Tensor) -> Tensor:
        """Returns the (B,) values that targets and the actor go by."""
        values = self(features, actions)
        return values.amin(1) if self._is_pessimistic else values.mean(1)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, AgentStep]:
        """Returns the heads' summed loss for (B,) targets, with its metrics and priorities."""
        values = self.values(outputs.detach())
        metrics = {"q_value": values.mean()}
        if self.histogram is None:
            losses = (outputs - targets[:, None]).square()
        else:
            losses = self.histogram.losses(outputs, targets)
            metrics[CLIPPED_SHARE] = self.histogram.clipped_share(targets)
        loss = (weights * losses.sum(1)).mean()
        priorities = (values - targets[:, None]).abs().mean(1)
        return loss, AgentStep({"loss/critic": loss.detach()} | metrics, priorities)
