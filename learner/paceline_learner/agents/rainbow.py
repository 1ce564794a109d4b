"""Rainbow (Hessel et al., 2018): double, dueling, distributional, noisy, n-step, prioritized."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.actor_priorities import taken_and_best
from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import RainbowConfig
from paceline_learner.agents.value_range import FittedRange
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE
from paceline_learner.networks.noisy import NoisyLinear, resample_for_acting, resample_together
from paceline_learner.optimize import adam, copy_state, minimise
from paceline_learner.policy import Mode, Policy, apex_epsilon, epsilon_greedy
from paceline_replay.spec import EnvSpec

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


def _share_outside(values: Tensor, support: Tensor) -> Tensor:
    excess = torch.maximum(support[0] - values, values - support[-1])
    return (excess > _EDGE_TOLERANCE * (support[-1] - support[0])).float().mean()


class RainbowPolicy(Policy):
    """Observations to action values; with a fitted range, as shares of its limit."""

    support: Tensor
    reward_unit: Tensor | None  # The limit of a fitted range, for actors that give priorities.

    def __init__(self, config: RainbowConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)

        features, hidden = self.encoder.feature_size, config.hidden_size
        self.shared = nn.Sequential(*self._hidden_layer(features) if config.shared_hidden else ())
        self.value, self.advantage = (
            nn.Sequential(
                *() if config.shared_hidden else self._hidden_layer(features),
                NoisyLinear(hidden, outputs, config.noisy_std),
            )
            for outputs in (config.atoms, spec.action_size * config.atoms)
        )
        lowest, highest = config.value_range or (-1.0, 1.0)
        support = torch.linspace(lowest, highest, config.atoms)
        self.register_buffer("support", support, persistent=False)
        needs_unit = config.actor_priorities and not config.value_range
        self.register_buffer("reward_unit", torch.zeros(()) if needs_unit else None)

    def _hidden_layer(self, features: int) -> tuple[nn.Module, ...]:
        config = self.config
        return NoisyLinear(features, config.hidden_size, config.noisy_std), nn.ReLU(inplace=True)

    def _noisy_layers(self) -> list[NoisyLinear]:
        parts = (*self.shared, *self.value, *self.advantage)
        return [part for part in parts if isinstance(part, NoisyLinear)]

    def features(self, observations: Observations) -> Tensor:
        """What the head reads."""
        return self.encoder(observations)

    def resample_noise(self) -> None:
        resample_together(self._noisy_layers())

    def draw_head(self) -> Callable[[Tensor], Tensor]:
        """Returns a function from features to (B, actions, atoms) logits, under new noise."""
        self.resample_noise()
        return partial(self._merged_logits, [layer.merged() for layer in self._noisy_layers()])

    def _merged_logits(self, layers: list[tuple[Tensor, Tensor]], features: Tensor) -> Tensor:
        if self.config.shared_hidden:
            hidden = functional.linear(features, *layers[0]).relu_()
            return self._duel(*(functional.linear(hidden, *output) for output in layers[1:]))
        value, advantage = (
            functional.linear(functional.linear(features, *first).relu_(), *output)
            for first, output in (layers[:2], layers[2:])
        )
        return self._duel(value, advantage)

    def _duel(self, value: Tensor, advantage: Tensor) -> Tensor:
        advantage = advantage.unflatten(1, (-1, len(self.support)))
        return advantage + (value - advantage.mean(1))[:, None]

    def logits(self, observations: Observations) -> Tensor:
        features = self.shared(self.features(observations))
        return self._duel(self.value(features), self.advantage(features))

    def forward(self, observations: Observations) -> Tensor:
        return self.logits(observations).softmax(2) @ self.support

    def draw_noise(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        resample_for_acting(self._noisy_layers(), [m.rng for m in modes if m.explore], rows)

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        epsilon = self.config.eval_epsilon
        if mode.explore and self.config.actor_epsilons:
            epsilon = apex_epsilon(mode.actor, mode.actors)
        elif mode.explore:
            epsilon = self.config.epsilon_at(mode.global_step - mode.warmup_steps)
        actions = epsilon_greedy(output, epsilon, mode)
        if self.config.actor_priorities:
            mode.record("action_values", taken_and_best(output, actions))
        if self.reward_unit is not None:
            mode.record("reward_unit", self.reward_unit.expand(len(actions)))
        return actions


def _of_actions(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.take_along_dim(actions[:, None, None], dim=1)[:, 0]


class Networks(NamedTuple):
    """A tuple, so that an agent saves each under the name that it gives it besides."""

    online: Any
    target: Any


class Returns(NamedTuple):
    """The parts of each window's target, which is `reward` + `bootstrap` · the value of the `later`
    state."""

    later: Observations
    reward: Tensor
    bootstrap: Tensor


class ValueErrors(NamedTuple):
    cross_entropy: Tensor  # (B,)
    priorities: Tensor  # (B,)
    measures: dict[str, Tensor]


class Rainbow(Agent):
    Config: ClassVar[type[RainbowConfig]] = RainbowConfig
    Policy: ClassVar[type[RainbowPolicy]] = RainbowPolicy
    traceable = True
    loss_methods = ("_loss",)
    takes_raw_rewards = True  # Its atoms are fitted to them, or were given in their unit.
    acting: RainbowPolicy

    def __init__(self, config: RainbowConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        self.target = copy.deepcopy(self.acting).requires_grad_(False)
        self.networks = Networks(self.acting, self.target)
        self.fitted_range = None if config.value_range else FittedRange()
        self.to(context.device)
        self.optimizers = {"rainbow": self._make_optimizer(self.acting.parameters())}
        self._clipped_apart: list[list[nn.Parameter]] = []

    def _make_optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        config = self.config
        rate, epsilon, decay = config.learning_rate, config.optimizer_epsilon, config.weight_decay
        if config.optimizer == "adam":
            return adam(parameters, rate, eps=epsilon, weight_decay=decay)
        return torch.optim.RMSprop(
            [parameter for parameter in parameters if parameter.requires_grad],
            rate,
            _RMSPROP_DECAY,
            epsilon,
            decay,
            centered=True,
            foreach=True,
            capturable=self.context.device.type == "cuda",
        )

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            copy_state(self.target, self.acting)
            if self.fitted_range is not None:
                self.fitted_range.follow_target(1.0)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        loss, step = self._loss(batch, weights)
        step.metrics["gradient_norm"] = minimise(
            loss, self.optimizers["rainbow"], self.config.max_gradient_norm, self._clipped_apart
        )
        if self.fitted_range is not None and self.acting.reward_unit is not None:
            self.acting.reward_unit.copy_(self.fitted_range.known_limit)
        return step

    def _loss(self, batch: DeviceBatch, weights: Tensor) -> tuple[Tensor, AgentStep]:
        online, target = self.networks
        head = online.draw_head()
        target.resample_noise()
        features = online.features(self.augment(batch.states[0]))
        errors = self._value_errors(head, features, batch)
        losses = {"rainbow": errors.cross_entropy, **self._further_errors(features, batch)}
        losses = {f"loss/{name}": (weights * each).mean() for name, each in losses.items()}
        step = AgentStep(losses | errors.measures, errors.priorities.clamp(min=0))
        return torch.stack(list(losses.values())).sum(), step

    def _further_errors(self, features: Tensor, batch: DeviceBatch) -> dict[str, Tensor]:
        """What another agent adds to each window's loss."""
        return {}

    def _returns(self, batch: DeviceBatch) -> Returns:
        steps = self.config.n_step
        return Returns(batch.states[steps], *batch.n_step_return(steps, self.config.discount))

    def _priorities(self, cross_entropy: Tensor, target: Tensor) -> Tensor:
        return cross_entropy

    def _value_errors(
        self, head: Callable[[Tensor], Tensor], features: Tensor, batch: DeviceBatch
    ) -> ValueErrors:
        config, (online, target_network) = self.config, self.networks
        support = online.support
        if (scale := config.encoder_gradient_scale) != 1:
            features = features.detach().lerp(features, scale)
        log_probabilities = _of_actions(head(features), batch.actions[:, 0]).log_softmax(1)
        with torch.no_grad():
            later, reward, bootstrap = self._returns(batch)
            later = self.augment(later)
            best_actions = (head(online.features(later)).softmax(2) @ support).argmax(1)
            probabilities = _of_actions(target_network.logits(later), best_actions).softmax(1)
            later_value = probabilities @ support
            values = log_probabilities.exp() @ support
            q_value = values.mean()
            if self.fitted_range is not None:
                reward, bootstrap = self.fitted_range.fit(reward, bootstrap, later_value)
                q_value = q_value * self.fitted_range.limit
            target = project_distribution(probabilities, reward, bootstrap, support)
            clipped_share = _share_outside(reward + bootstrap * later_value, support)
        cross_entropy = -(target * log_probabilities).sum(1)
        if config.actor_priorities:  # On the scale of those that actors compute.
            priorities = (reward + bootstrap * later_value - values).abs()
        else:
            priorities = self._priorities(cross_entropy.detach(), target)
        measures = {"q_value": q_value, CLIPPED_SHARE: clipped_share}
        return ValueErrors(cross_entropy, priorities, measures)
