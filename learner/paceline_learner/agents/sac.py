"""SAC with a learned temperature (Haarnoja et al., 2018), from states or from pixels.

With several `views` it is DrQ (Kostrikov et al., 2020), and with `contrastive` it is CURL (Laskin
et al., 2020).
"""

import copy
import math
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.actor_critic import ActorCritic
from paceline_learner.agents.base import AgentContext, AgentStep
from paceline_learner.agents.config import SacConfig
from paceline_learner.agents.critic import Critic
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.dense import Dense
from paceline_learner.networks.layers import mlp, orthogonal
from paceline_learner.objectives.losses import info_nce, info_nce_at_chance
from paceline_learner.optimize import adam, copy_state, follow, minimise
from paceline_learner.policy import Mode, Policy
from paceline_replay.spec import EnvSpec

_ACTOR_METRICS = ("loss/actor", "entropy")


def _trunk(config: SacConfig, spec: EnvSpec, features: int) -> tuple[nn.Sequential, int]:
    """Returns the layers between the encoder and a head, and the size of their output."""
    if not spec.fields.images:
        return nn.Sequential(), features
    size = config.feature_size
    layers = nn.Sequential(orthogonal(Dense(features, size)), nn.LayerNorm(size))
    return layers.append(nn.Tanh()) if config.trunk_tanh else layers, size


def _head(inputs: int, hidden: int, outputs: int, layer_norm: bool = False) -> nn.Sequential:
    return orthogonal(mlp(inputs, hidden, hidden, outputs, layer_norm=layer_norm, linear=Dense))


def squashed_sample(mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """Draws tanh of a Gaussian. Returns the (B, A) actions and their (B,) log densities."""
    noise = torch.randn_like(mean)
    pre_tanh = mean + noise * log_std.exp()
    # This is log(1 - tanh²), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - pre_tanh - functional.softplus(-2 * pre_tanh))
    log_gaussian = -noise.square() / 2 - log_std - math.log(2 * math.pi) / 2
    return pre_tanh.tanh(), (log_gaussian - log_slope).sum(1)


class SacPolicy(Policy):
    """Observations to (B, 3·A) numbers: the action of evaluation, and a Gaussian's mean and σ."""

    def __init__(self, config: SacConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        trunk, size = _trunk(config, spec, self.encoder.feature_size)
        self.actor = nn.Sequential(trunk, _head(size, config.hidden_size, 2 * spec.action_size))

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the mean and the log σ of the actions before their tanh."""
        mean, spread = self.actor(features).chunk(2, dim=1)
        least, greatest = self.config.log_std_min, self.config.log_std_max
        return mean, least + (greatest - least) * (spread.tanh() + 1) / 2

    def forward(self, observations: Observations) -> Tensor:
        mean, log_std = self.gaussian(self.encoder(observations))
        return torch.cat([mean.tanh(), mean, log_std.exp()], dim=1)

    def greedy(self, output: Any) -> Any:
        return output[:, : self.spec.action_size]

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        best, mean, std = np.split(output, 3, axis=1)
        return np.tanh(mode.rng.normal(mean, std)) if mode.explore else best


def _critic(config: SacConfig, spec: EnvSpec, features: int) -> Critic:
    trunk, size = _trunk(config, spec, features)
    inputs, layer_norm = size + spec.action_size, config.critic_layer_norm
    return Critic(config, trunk, partial(_head, inputs, config.hidden_size, layer_norm=layer_norm))


class Sac(ActorCritic):
    Config, Policy = SacConfig, SacPolicy
    traceable = True
    loss_methods = ("_critic_loss", "_actor_losses", "_contrastive_loss")
    acting: SacPolicy

    def __init__(self, config: SacConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        spec, encoder, rate = context.spec, self.acting.encoder, config.learning_rate
        self.critic = _critic(config, spec, encoder.feature_size)
        self.target = copy.deepcopy(self._followed_parts()).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.initial_temperature)))
        self._views = config.views if spec.fields.images else 1
        given = config.target_entropy
        self._target_entropy = -spec.action_size if given is None else given
        self.let_actor_wait(len(_ACTOR_METRICS))
        if config.contrastive:
            self.bilinear = nn.Parameter(torch.rand(config.feature_size, config.feature_size))
        self.to(context.device)
        self.optimizers = {
            "critic": adam(self._valued_parts().parameters(), rate),
            "actor": adam(self.acting.actor.parameters(), rate),
        }
        self.optimizers["actor"].add_param_group(
            {
                "params": [self.log_temperature],
                "lr": config.temperature_learning_rate or rate,
                "betas": (config.temperature_beta, 0.999),
            }
        )
        if config.contrastive:
            # CURL's code has two optimisers step the encoder with one gradient. That doubles it.
            embedding = nn.ModuleList([encoder, self.critic.trunk])
            self.optimizers["contrastive"] = adam(embedding.parameters(), 2 * rate)
            self.optimizers["contrastive"].add_param_group({"params": [self.bilinear], "lr": rate})

    def _valued_parts(self) -> nn.ModuleDict:
        return nn.ModuleDict({"encoder": self.acting.encoder, "critic": self.critic})

    def _followed_parts(self) -> nn.ModuleDict:
        """Returns the networks that have a target copy."""
        parts = self._valued_parts()
        if self.config.one_encoder and not self.config.contrastive:
            del parts["encoder"]
        return parts

    def project(self, features: Tensor) -> Tensor:
        return self.critic.trunk(features)

    def schedule(self, global_step: int, updates: int) -> None:
        if updates == 0:  # Weights from another run may have reached only the policy.
            copy_state(self.target, self._followed_parts())

    def after_update(self, updates: int) -> None:
        config, target_critic = self.config, self.target["critic"]
        if (updates - 1) % config.target_every_updates == 0:
            encoder_rate = config.encoder_target_rate or config.target_rate
            if "encoder" in self.target:
                follow(self.target["encoder"], self.acting.encoder, encoder_rate)
            follow(target_critic.get_submodule("trunk"), self.critic.trunk, encoder_rate)
            follow(target_critic.get_submodule("heads"), self.critic.heads, config.target_rate)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        view = self.augment(batch.states[0])
        loss, step, features = self._critic_loss(batch, view, weights)
        step.metrics["gradient_norm"] = minimise(loss, self.optimizers["critic"])
        actor_metrics = self.step_actor(lambda: self._actor_losses(view, features))
        step.metrics |= dict(zip(_ACTOR_METRICS, actor_metrics, strict=True))
        step.metrics["temperature"] = self.log_temperature.detach().exp()
        if self.config.contrastive:
            step.metrics["loss/curl"] = loss = self._contrastive_loss(batch, view)
            minimise(loss, self.optimizers["contrastive"])
        return step

    def _critic_loss(
        self, batch: DeviceBatch, view: Observations, weights: Tensor
    ) -> tuple[Tensor, AgentStep, Tensor]:
        """Returns the loss, the step so far, and the features of `view`."""
        config, critic, taken = self.config, self.critic, batch.actions[:, 0]
        with torch.no_grad():
            later = [self.augment(batch.states[config.n_step]) for _ in range(self._views)]
            later_value = torch.stack([self._soft_value(states) for states in later]).mean(0)
            reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
        views = [view, *(self.augment(batch.states[0]) for _ in range(self._views - 1))]
        features = [self.acting.encoder(view) for view in views]
        outputs = torch.cat([critic.outputs(critic.trunk(f), taken) for f in features], dim=1)
        loss, step = critic.loss(outputs, reward + bootstrap * later_value, weights)
        return loss, step, features[0].detach()

    def _soft_value(self, states: Observations) -> Tensor:
        features = self.acting.encoder(states)
        actions, log_density = squashed_sample(*self.acting.gaussian(features))
        if not self.config.one_encoder:
            features = self.target["encoder"](states)
        value = cast(Critic, self.target["critic"]).value(features, actions)
        return value - self.log_temperature.exp() * log_density

    def _actor_losses(self, view: Observations, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the sum of the actor's and the temperature's losses, and `_ACTOR_METRICS`."""
        if not self.config.one_encoder:
            with torch.no_grad():
                features = self.acting.encoder(view)
        actions, log_density = squashed_sample(*self.acting.gaussian(features))
        temperature, entropy = self.log_temperature.exp(), -log_density.mean()
        actor_loss = -temperature.detach() * entropy - self.critic.value(features, actions).mean()
        temperature_loss = temperature * (entropy.detach() - self._target_entropy)
        return actor_loss + temperature_loss, torch.stack([actor_loss, entropy]).detach()

    def _contrastive_loss(self, batch: DeviceBatch, view: Observations) -> Tensor:
        with torch.no_grad():
            other_view = self.target["encoder"](self.augment(batch.states[0]))
            keys = self.target["critic"].get_submodule("trunk")(other_view)
        queries = self.critic.trunk(self.acting.encoder(view))
        return info_nce(queries @ self.bilinear, keys, batch.lengths > 0)

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"curl": info_nce_at_chance(batch.lengths > 0)} if self.config.contrastive else {}
