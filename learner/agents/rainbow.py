"""Rainbow (Hessel et al., 2018): double, dueling, distributional, noisy, n-step, prioritized."""

import copy
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner import ranks
from learner.agents.base import Agent, AgentContext, AgentStep
from learner.agents.config import RainbowConfig
from learner.agents.value_range import FittedRange
from learner.device_batch import DeviceBatch, Observations
from learner.diagnostics.clipping import CLIPPED_SHARE
from learner.networks.noisy import NoisyLinear
from learner.optimize import adam, minimise
from learner.policy import Mode, Policy, epsilon_greedy
from replay.spec import EnvSpec

_RMSPROP_DECAY = 0.95
_EDGE_TOLERANCE = 1e-4  # Of the range. A target on an edge may round to beyond it.


def project_distribution(
    probabilities: Tensor, reward: Tensor, bootstrap: Tensor, support: Tensor
) -> Tensor:
    """The (B, atoms) distribution of reward + bootstrap · z, moved back onto the support."""
    last = len(support) - 1
    moved = reward[:, None] + bootstrap[:, None] * support
    position = ((moved - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    # Never `ceil` for the upper atom: at a whole position both weights would be zero.
    lower = position.floor().long().clamp(0, last - 1)
    upper_share = probabilities * (position - lower)
    projected = torch.zeros_like(probabilities).scatter_add_(1, lower, probabilities - upper_share)
    return projected.scatter_add_(1, lower + 1, upper_share)


def apex_epsilon(actor: int, actors: int) -> float:
    return 0.4 ** (1 + 7 * actor / max(actors - 1, 1))


def _share_outside(values: Tensor, support: Tensor) -> Tensor:
    excess = torch.maximum(support[0] - values, values - support[-1])
    return (excess > _EDGE_TOLERANCE * (support[-1] - support[0])).float().mean()


class RainbowPolicy(Policy):
    """Observations to action values; with a fitted range, as shares of its limit."""

    support: Tensor

    def __init__(self, config: RainbowConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)

        def stream(outputs: int) -> nn.Sequential:
            return nn.Sequential(
                NoisyLinear(self.encoder.feature_size, config.hidden_size, config.noisy_std),
                nn.ReLU(inplace=True),
                NoisyLinear(config.hidden_size, outputs, config.noisy_std),
            )

        self.value = stream(config.atoms)
        self.advantage = stream(spec.action_size * config.atoms)
        lowest, highest = config.value_range or (-1.0, 1.0)
        support = torch.linspace(lowest, highest, config.atoms)
        self.register_buffer("support", support, persistent=False)

    def _noisy_layers(self) -> list[NoisyLinear]:
        return [part for part in (*self.value, *self.advantage) if isinstance(part, NoisyLinear)]

    def resample_noise(self) -> None:
        """One draw for the whole batch, whichever learners hold it."""
        layers = [layer for layer in self._noisy_layers() if layer.is_noisy]
        for layer in layers:
            layer.resample()
        if layers and ranks.group.size > 1:
            shared = ranks.of_first(torch.cat([layer.noise for layer in layers]))
            for layer, noise in zip(
                layers, shared.split([len(n.noise) for n in layers]), strict=True
            ):
                layer.noise.copy_(noise)

    def draw_head(self) -> Callable[[Tensor], Tensor]:
        """Features to (B, actions, atoms) logits, under new noise."""
        self.resample_noise()
        return partial(self._merged_logits, [layer.merged() for layer in self._noisy_layers()])

    def _merged_logits(self, layers: list[tuple[Tensor, Tensor]], features: Tensor) -> Tensor:
        value, advantage = (
            functional.linear(functional.linear(features, *hidden).relu_(), *output)
            for hidden, output in (layers[:2], layers[2:])
        )
        return self._duel(value, advantage)

    def _duel(self, value: Tensor, advantage: Tensor) -> Tensor:
        advantage = advantage.unflatten(1, (-1, len(self.support)))
        return advantage + (value - advantage.mean(1))[:, None]

    def logits(self, observations: Observations) -> Tensor:
        features = self.encoder(observations)
        return self._duel(self.value(features), self.advantage(features))

    def forward(self, observations: Observations) -> Tensor:
        return self.logits(observations).softmax(2) @ self.support

    def draw_noise(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        """Only the noisy layers ever act as in training: batch norm keeps its statistics."""
        seeds = [int(mode.rng.integers(2**63)) for mode in modes if mode.explore]
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        for layer in self._noisy_layers():
            layer.training = bool(generators)
            if generators and layer.is_noisy:
                layer.resample_rows(generators, rows)

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        epsilon = self.config.eval_epsilon
        if mode.explore:
            epsilon = apex_epsilon(mode.actor, mode.actors) * self.config.actor_epsilons
        return epsilon_greedy(output, epsilon, mode)


def _of_actions(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.take_along_dim(actions[:, None, None], dim=1)[:, 0]


class Rainbow(Agent):
    Config, Policy = RainbowConfig, RainbowPolicy
    traceable = True
    loss_methods = ("_loss",)
    acting: RainbowPolicy

    def __init__(self, config: RainbowConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        acting, device = self.acting, context.device
        self.target = copy.deepcopy(acting).requires_grad_(False)
        self.fitted_range = None if config.value_range else FittedRange()
        self.to(device)
        rate, epsilon, decay = config.learning_rate, config.optimizer_epsilon, config.weight_decay
        optimizer = (
            adam(acting.parameters(), rate, eps=epsilon, weight_decay=decay)
            if config.optimizer == "adam"
            else torch.optim.RMSprop(
                [parameter for parameter in acting.parameters() if parameter.requires_grad],
                rate,
                _RMSPROP_DECAY,
                epsilon,
                decay,
                centered=True,
                foreach=True,
                capturable=device.type == "cuda",
            )
        )
        self.optimizers = {"rainbow": optimizer}

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            self.target.load_state_dict(self.acting.state_dict())
            if self.fitted_range is not None:
                self.fitted_range.follow_target_copy()

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        loss, errors, measures = self._loss(batch, weights)
        gradient_norm = minimise(loss, self.optimizers["rainbow"], self.config.max_gradient_norm)
        metrics = {"loss/rainbow": loss, **measures, "gradient_norm": gradient_norm}
        return AgentStep(metrics, errors.clamp(min=0))

    def _loss(
        self, batch: DeviceBatch, weights: Tensor
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        config, support = self.config, self.acting.support
        head = self.acting.draw_head()
        self.target.resample_noise()
        features = self.acting.encoder(self.augment(batch.states[0]))
        if (scale := config.encoder_gradient_scale) != 1:
            features = features.detach().lerp(features, scale)
        log_probabilities = _of_actions(head(features), batch.actions[:, 0]).log_softmax(1)
        with torch.no_grad():
            later = self.augment(batch.states[config.n_step])
            best_actions = (head(self.acting.encoder(later)).softmax(2) @ support).argmax(1)
            probabilities = _of_actions(self.target.logits(later), best_actions).softmax(1)
            reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
            later_value = probabilities @ support
            values = log_probabilities.exp() @ support
            q_value = values.mean()
            if self.fitted_range is not None:
                reward, bootstrap = self.fitted_range.fit(reward, bootstrap, later_value)
                q_value = q_value * self.fitted_range.limit
            target = project_distribution(probabilities, reward, bootstrap, support)
            clipped_share = _share_outside(reward + bootstrap * later_value, support)
        cross_entropy = -(target * log_probabilities).sum(1)
        measures = {"q_value": q_value, CLIPPED_SHARE: clipped_share}
        errors = cross_entropy.detach()
        if config.actor_priorities:  # On the scale of those that actors compute.
            errors = (reward + bootstrap * later_value - values).abs()
        return (weights * cross_entropy).mean(), errors, measures
