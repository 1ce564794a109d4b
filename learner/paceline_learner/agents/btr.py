"""Beyond The Rainbow (Clark et al., 2025): Munchausen IQN with noisy dueling streams."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import BtrConfig
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.dense import Dense, dense
from paceline_learner.networks.layers import dueling
from paceline_learner.networks.noisy import NoisyLinear, resample_for_acting, resample_together
from paceline_learner.optimize import adam, copy_state, minimise
from paceline_learner.policy import Mode, Policy, epsilon_greedy
from paceline_replay.spec import EnvSpec

_COSINES = 64
_LEAST_LOG_POLICY = -1.0  # Times the temperature, in the Munchausen term.
_PRIORITY_FLOOR = 1e-6
Layer = Callable[[Tensor], Tensor]


def quantile_errors(quantiles: Tensor, fractions: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Compares (N, B) quantiles at these fractions with (M, B) samples of the return.

    Returns the (B,) quantile Huber losses and absolute errors, each summed over the quantiles and
    averaged over the samples.
    """
    errors = targets[None] - quantiles[:, None]
    huber = functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
    asymmetry = (fractions[:, None] - (errors < 0).float()).abs()
    return (asymmetry * huber).sum(0).mean(0), errors.detach().abs().sum(0).mean(0)


class BtrPolicy(Policy):
    """Observations to action values. Actors draw the quantiles' fractions at random, and
    evaluation spaces them evenly."""

    frequencies: Tensor
    even_fractions: Tensor
    updates: Tensor

    def __init__(self, config: BtrConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        features, hidden = self.encoder.feature_size, config.hidden_size
        self.fraction_embedding = Dense(_COSINES, features)
        # The value's two layers, and then the advantage's.
        sizes = [(features, hidden), (hidden, 1), (features, hidden), (hidden, spec.action_size)]
        self.streams = nn.ModuleList(
            NoisyLinear(*size, config.noisy_std, bias_by_inputs=True) for size in sizes
        )
        self.register_buffer("frequencies", math.pi * torch.arange(_COSINES), persistent=False)
        middles = (torch.arange(config.quantiles)[:, None] + 0.5) / config.quantiles
        self.register_buffer("even_fractions", middles, persistent=False)
        self.register_buffer("updates", torch.tensor(0))  # It travels with the weights, for ε.
        self._drawn_fractions: Tensor | None = None

    def _noisy_layers(self) -> list[NoisyLinear]:
        return [layer for layer in self.streams if isinstance(layer, NoisyLinear)]

    def draw_layers(self) -> list[Layer]:
        """Returns the streams' layers under new noise, which a whole batch shares."""
        resample_together(layers := self._noisy_layers())
        merged = [layer.merged() for layer in layers]
        return [partial(dense, weight=weight, bias=bias) for weight, bias in merged]

    def quantiles(self, features: Tensor, fractions: Tensor, layers: Sequence[Layer]) -> Tensor:
        """Returns the (N, B, actions) quantiles of the return at (N, B) fractions."""
        cosines = (fractions[..., None] * self.frequencies).cos()
        mixed = features * self.fraction_embedding(cosines).relu()
        value, advantage = (last(first(mixed).relu()) for first, last in (layers[:2], layers[2:]))
        return dueling(value, advantage)

    def forward(self, observations: Observations) -> Tensor:
        fractions = self.even_fractions if self._drawn_fractions is None else self._drawn_fractions
        return self.quantiles(self.encoder(observations), fractions, self._noisy_layers()).mean(0)

    def draw_noise(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        resample_for_acting(self._noisy_layers(), [m.rng for m in modes if m.explore], rows)
        self._drawn_fractions = None
        if modes[0].explore:
            shapes = ((self.config.quantiles, count) for count in rows)
            drawn = [
                m.rng.random(shape, np.float32) for m, shape in zip(modes, shapes, strict=True)
            ]
            self._drawn_fractions = torch.from_numpy(np.hstack(drawn)).to(self.updates.device)

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        epsilon = self.config.epsilon_at(mode.explore, mode.global_step, int(self.updates))
        return epsilon_greedy(output, epsilon, mode)


class Btr(Agent):
    Config, Policy = BtrConfig, BtrPolicy
    traceable = True
    loss_methods = ("_loss",)
    acting: BtrPolicy

    def __init__(self, config: BtrConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        self.target = copy.deepcopy(self.acting).requires_grad_(False)
        parameters, epsilon = self.acting.parameters(), config.optimizer_epsilon
        self.optimizers = {"btr": adam(parameters, config.learning_rate, eps=epsilon)}

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            copy_state(self.target, self.acting)

    def after_update(self, updates: int) -> None:
        self.acting.updates.fill_(updates)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        loss, step = self._loss(batch, weights)
        max_norm = self.config.max_gradient_norm
        step.metrics["gradient_norm"] = minimise(loss, self.optimizers["btr"], max_norm)
        return step

    def _scaled_log_policy(self, quantiles: Tensor) -> Tensor:
        """Returns the temperature times the (B, actions) log probabilities of the soft policy."""
        temperature = self.config.temperature
        return temperature * (quantiles.mean(0) / temperature).log_softmax(1)

    def _loss(self, batch: DeviceBatch, weights: Tensor) -> tuple[Tensor, AgentStep]:
        config, online, taken = self.config, self.acting, batch.actions[:, :1]
        layers, target_layers = online.draw_layers(), self.target.draw_layers()
        shape = (3, config.quantiles, len(weights))
        fractions, bonus_fractions, later_fractions = torch.rand(shape, device=weights.device)
        features = online.encoder(self.augment(batch.states[0]))
        quantiles = online.quantiles(features, fractions, layers).take_along_dim(taken[None], 2)
        with torch.no_grad():
            # The authors encode the states again for this. The features would be the same.
            log_policy = self._scaled_log_policy(
                online.quantiles(features, bonus_fractions, layers)
            )
            bonus = log_policy.gather(1, taken)[:, 0].clamp(min=_LEAST_LOG_POLICY)
            later_features = self.target.encoder(self.augment(batch.states[config.n_step]))
            later = self.target.quantiles(later_features, later_fractions, target_layers)
            later_log_policy = self._scaled_log_policy(later)
            later_policy = (later_log_policy / config.temperature).exp()
            soft_values = (later_policy * (later - later_log_policy)).sum(2)
            reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
            targets = reward + config.munchausen_weight * bonus + bootstrap * soft_values
        errors, distances = quantile_errors(quantiles[..., 0], fractions, targets)
        loss = (weights * errors).mean()
        metrics = {"loss/btr": loss.detach(), "q_value": quantiles.detach().mean()}
        return loss, AgentStep(metrics, distances + _PRIORITY_FLOOR)
