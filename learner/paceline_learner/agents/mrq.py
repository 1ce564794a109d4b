"""MR.Q (Fujimoto et al., 2025), and its successor DR.Q (Lyu et al., 2026).

The authors stop every 250 updates to train the encoder 250 times. Here a copy of the encoder takes
one of those steps in each update, and the policy takes over that copy every 250. So the values see
an encoder that changes just as seldom, and no update takes longer than another.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner import ranks
from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import MEAN_ABSOLUTE_REWARD, MrqConfig
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.dense import Dense
from paceline_learner.networks.layers import action_vectors, normalised_layers, relu_xavier
from paceline_learner.objectives.losses import cosine_nce
from paceline_learner.optimize import adam, copy_state, held_fixed, minimise
from paceline_learner.policy import Mode, Policy, epsilon_greedy
from paceline_replay.spec import EnvSpec

_REWARD_BINS, _LARGEST_LOG_REWARD = 65, 10.0
_GUMBEL_TEMPERATURE = 10.0
_INFONCE_TEMPERATURE = 0.1
_DISCRETE_NOISE_SHARE = 0.5  # A one-hot action spans 1, and a continuous one 2.


def reward_bins() -> Tensor:
    """Returns the rewards that the model's logits stand for, which lie closest together at 0."""
    logs = torch.linspace(-_LARGEST_LOG_REWARD, _LARGEST_LOG_REWARD, _REWARD_BINS)
    return logs.sign() * logs.abs().expm1()


def two_hot_errors(logits: Tensor, rewards: Tensor, bins: Tensor) -> Tensor:
    """Returns the cross-entropy against the two neighbouring bins whose mean is each reward."""
    rewards = rewards.clamp(bins[0], bins[-1])[..., None]
    lower = (rewards >= bins[1:-1]).sum(-1, keepdim=True)
    upper_share = (rewards - bins[lower]) / (bins[lower + 1] - bins[lower])
    below, above = logits.log_softmax(-1).gather(-1, torch.cat([lower, lower + 1], -1)).unbind(-1)
    return -below.lerp(above, upper_share[..., 0])


class MrqPolicy(Policy):
    """Observations to actions, or to the logits of discrete ones."""

    def __init__(self, config: MrqConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        latent, hidden = config.latent_size, config.hidden_size
        self.to_latent = normalised_layers(self.encoder.feature_size, latent)
        layers = normalised_layers(latent, hidden, hidden, activation=nn.ReLU)
        self.actor = layers.append(relu_xavier(Dense(hidden, spec.action_size)))
        self.noise_share = _DISCRETE_NOISE_SHARE if spec.discrete else 1.0

    def latents(self, observations: Observations) -> Tensor:
        return self.to_latent(self.encoder(observations))

    def forward(self, observations: Observations) -> Tensor:
        output = self.actor(self.latents(observations))
        return output if self.spec.discrete else output.tanh()

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        if self.spec.discrete and (mode.explore or self.config.samples_actions):
            gumbel = [mode.rng_of(row).gumbel(size=output.shape[1]) for row in range(len(output))]
            logits = torch.from_numpy((output + np.array(gumbel)) / _GUMBEL_TEMPERATURE)
            output = logits.softmax(1).numpy()
        if mode.explore:
            std = self.noise_share * self.config.noise_std
            output = output + mode.rng.normal(0, std, output.shape)
        if self.spec.discrete:
            return epsilon_greedy(output, self.config.epsilon, mode)
        return self.greedy(output)

    def relaxed_actions(self, output: Tensor) -> Tensor:
        """Returns the actor's output as actions that a gradient can pass through."""
        if not self.spec.discrete:
            return output.tanh()
        gumbel = -torch.rand_like(output).clamp(min=torch.finfo().tiny).log().neg().log()
        return ((output + gumbel) / _GUMBEL_TEMPERATURE).softmax(1)


class StateActionEncoder(nn.Module):
    """Maps a latent state and an action to the features that the critic and the model read."""

    def __init__(self, config: MrqConfig, action_size: int) -> None:
        super().__init__()
        latent, code, hidden = config.latent_size, config.action_code_size, config.model_hidden_size
        self.action_code = relu_xavier(nn.Sequential(Dense(action_size, code), nn.ELU()))
        self.layers = normalised_layers(latent + code, hidden, hidden)
        self.layers.append(relu_xavier(Dense(hidden, latent)))

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        return self.layers(torch.cat([latents, self.action_code(actions)], dim=1))


class TwinValues(nn.ModuleList):
    def __init__(self, config: MrqConfig) -> None:
        sizes = (config.latent_size, *[config.hidden_size] * 3)
        super().__init__(
            normalised_layers(*sizes).append(relu_xavier(Dense(sizes[-1], 1))) for _ in "12"
        )

    def forward(self, features: Tensor) -> Tensor:
        """Returns both heads' values, as (B, 2)."""
        return torch.cat([head(features) for head in self], dim=1)


class RewardScale(nn.Module):
    """The unit of the values, which is replay's mean absolute reward as of the last target copy.

    The target network keeps the unit in which it was trained. Until replay holds a reward both
    units are 1, and the first reward sets both, so no target is ever divided by nearly nothing.
    """

    unit: Tensor
    target_unit: Tensor
    is_due: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.zeros(()))  # 0 until there is a reward.
        self.register_buffer("target_unit", torch.zeros(()))
        self.register_buffer("is_due", torch.tensor(False), persistent=False)

    def forward(self, mean_absolute_reward: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the units of the online and the target values, and renews them if that is due."""
        latest, is_unset = ranks.of_first(mean_absolute_reward), self.unit == 0
        before = self.target_unit.where(~self.is_due, self.unit)
        self.target_unit.copy_(latest.where(is_unset, before))
        self.unit.copy_(latest.where((is_unset | self.is_due) & (latest > 0), self.unit))
        return self.unit.where(self.unit > 0, 1.0), self.target_unit.where(self.unit > 0, 1.0)


class Mrq(Agent):
    """MR.Q, with its encoder and latent model held three times.

    Attributes:
        trained: The copy that the model's losses and any objective train.
        acting: The policy. Its encoder, and `state_action`, are `trained` as of the last copy.
        target: The encoder, the latent model, the actor and the critic as of the copy before.
    """

    Config, Policy = MrqConfig, MrqPolicy
    traceable = True
    loss_methods = ("_model_loss", "_critic_loss", "_actor_loss")
    acting: MrqPolicy
    bins: Tensor
    has_met_terminal: Tensor

    def __init__(self, config: MrqConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        given, self.acting = self.acting, copy.deepcopy(self.acting)
        self.state_action = StateActionEncoder(config, context.spec.action_size)
        self.critic = TwinValues(config)
        self.trained = nn.ModuleDict({"encoder": given.encoder, "to_latent": given.to_latent})
        self.trained["state_action"] = copy.deepcopy(self.state_action)
        outputs = config.latent_size + _REWARD_BINS + 1
        self.model_head = relu_xavier(Dense(config.latent_size, outputs))
        self._copied_parts().requires_grad_(False)
        self.target = copy.deepcopy(self._online_parts()).requires_grad_(False)
        self.reward_scale = None if config.debiased else RewardScale()
        self.register_buffer("bins", reward_bins(), persistent=False)
        self.register_buffer("has_met_terminal", torch.zeros(()))
        self.to(context.device)
        model = [*self.trained.parameters(), *self.model_head.parameters()]
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizers = {
            "model": adam(model, config.encoder_learning_rate, weight_decay=decay),
            "critic": adam(self.critic.parameters(), rate, weight_decay=decay),
            "actor": adam(self.acting.actor.parameters(), rate, weight_decay=decay),
        }

    def _copied_parts(self) -> nn.ModuleDict:
        """Returns the online networks that change only by being copied from `trained`."""
        parts = {"encoder": self.acting.encoder, "to_latent": self.acting.to_latent}
        return nn.ModuleDict(parts | {"state_action": self.state_action})

    def _online_parts(self) -> nn.ModuleDict:
        parts = self._copied_parts()
        parts.update({"actor": self.acting.actor, "critic": self.critic})
        return parts

    def project(self, features: Tensor) -> Tensor:
        return self.trained["to_latent"](features)

    def schedule(self, global_step: int, updates: int) -> None:
        if self.reward_scale is not None:
            self.reward_scale.is_due.fill_(updates % self.config.target_every_updates == 0)
        if updates == 0:  # Weights from another run may have reached only the policy.
            copy_state(self.trained, self._copied_parts())
            copy_state(self.target, self._online_parts())

    def after_update(self, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            copy_state(self.target, self._online_parts())
            copy_state(self._copied_parts(), self.trained)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        config = self.config
        model_loss, model_metrics = self._model_loss(batch)
        minimise(model_loss, self.optimizers["model"])
        critic_loss, latents, step = self._critic_loss(batch, weights)
        max_norm = None if config.debiased else config.max_gradient_norm
        step.metrics["gradient_norm"] = minimise(critic_loss, self.optimizers["critic"], max_norm)
        with held_fixed(self.critic):
            step.metrics["loss/actor"] = actor_loss = self._actor_loss(latents)
        minimise(actor_loss, self.optimizers["actor"])
        step.metrics |= model_metrics
        return step

    def _model_loss(self, batch: DeviceBatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Unrolls the latent model. Returns the sum of its losses over the steps, and its parts."""
        config, trained, steps = self.config, self.trained, self.config.model_steps
        with torch.no_grad():
            later = (self.augment(batch.states[step + 1]) for step in range(steps))
            targets = torch.stack([self.acting.latents(states) for states in later], dim=1)
        latents = trained["to_latent"](trained["encoder"](self.augment(batch.states[0])))
        outputs = []
        for actions in action_vectors(batch.actions[:, :steps], self.context.spec).unbind(1):
            outputs.append(self.model_head(trained["state_action"](latents, actions)))
            latents = outputs[-1][:, : config.latent_size]
        sizes = [config.latent_size, _REWARD_BINS, 1]
        predicted, reward_logits, terminal = torch.stack(outputs, dim=1).split(sizes, dim=2)
        is_real = batch.real_steps(steps)
        reward_errors = two_hot_errors(reward_logits, batch.rewards[:, :steps], self.bins)
        errors = {
            "dynamics": (predicted - targets).square().mean(2),
            "reward_model": config.reward_weight * reward_errors,
        }
        if not config.debiased:
            errors["terminal"] = self._terminal_errors(terminal[..., 0], batch)
        losses = {name: each.where(is_real, 0).sum(1).mean() for name, each in errors.items()}
        if config.debiased:
            by_step = zip(predicted.unbind(1), targets.unbind(1), is_real.unbind(1), strict=True)
            contrasts = [cosine_nce(*step, _INFONCE_TEMPERATURE) for step in by_step]
            unterminated = ranks.mean((is_real | ~batch.terminal[:, None]).float().mean(0))
            weighted = unterminated * torch.stack(contrasts)
            losses["infonce"] = config.infonce_weight * weighted.sum()
        metrics = {f"loss/{name}": loss.detach() for name, loss in losses.items()}
        return torch.stack(list(losses.values())).sum(), metrics

    def _terminal_errors(self, predicted: Tensor, batch: DeviceBatch) -> Tensor:
        """Returns the weighted (B, steps) errors, which are 0 until a batch has had a terminal."""
        steps = torch.arange(1, predicted.shape[1] + 1, device=predicted.device)
        is_terminal = batch.terminal[:, None] & (steps == batch.lengths[:, None])
        met_now = ranks.total(is_terminal.float().sum())
        self.has_met_terminal.copy_((self.has_met_terminal + met_now).clamp(max=1))
        weight = self.config.terminal_weight * self.has_met_terminal
        return weight * (predicted - is_terminal.float()).square()

    def _critic_loss(self, batch: DeviceBatch, weights: Tensor) -> tuple[Tensor, Tensor, AgentStep]:
        """Returns the loss, the latent states, and the update's metrics and priorities."""
        config = self.config
        with torch.no_grad():
            latents = self.acting.latents(self.augment(batch.states[0]))
            taken = action_vectors(batch.actions[:, 0], self.context.spec)
            features = self.state_action(latents, taken)
            unit = target_unit = batch.rewards.new_ones(())
            if self.reward_scale is not None:
                unit, target_unit = self.reward_scale(batch.columns[MEAN_ABSOLUTE_REWARD][0])
            reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
            later_value = self._later_value(self.augment(batch.states[config.n_step]))
            target = (reward + bootstrap * target_unit * later_value) / unit
        values = self.critic(features)
        errors = functional.huber_loss(values, target[:, None].expand_as(values), reduction="none")
        loss = (weights * errors.mean(1)).mean()
        priorities = (values.detach() - target[:, None]).abs().amax(1).clamp(min=1)
        metrics = {"loss/critic": loss.detach(), "q_value": unit * values.detach().mean()}
        return loss, latents, AgentStep(metrics | {"reward_scale": unit}, priorities)

    def _later_value(self, observations: Observations) -> Tensor:
        config, target, share = self.config, self.target, self.acting.noise_share
        latents = target["to_latent"](target["encoder"](observations))
        actions = self.acting.relaxed_actions(target["actor"](latents))
        noise = (torch.randn_like(actions) * config.noise_std).clamp(
            -config.noise_clip, config.noise_clip
        )
        actions = action_vectors(self.acting.greedy(actions + share * noise), self.context.spec)
        return target["critic"](target["state_action"](latents, actions)).amin(1)

    def _actor_loss(self, latents: Tensor) -> Tensor:
        output = self.acting.actor(latents)
        values = self.critic(self.state_action(latents, self.acting.relaxed_actions(output)))
        penalty = 0.0 if self.config.debiased else self.config.action_penalty
        return penalty * output.square().mean() - values.mean()
