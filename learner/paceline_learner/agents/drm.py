"""DrM (Xu et al., 2024): DrQ-v2, guided by how many of its actor's units lie dormant."""

from itertools import zip_longest

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.agents.base import AgentContext, AgentStep
from paceline_learner.agents.config import DrmConfig
from paceline_learner.agents.drqv2 import DrQV2, DrQV2Policy, expectile_errors, value_network
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.optimize import adam, clear_moments, follow, minimise
from paceline_learner.policy import Mode
from paceline_replay.spec import EnvSpec

_PERTURBATION_PER_DORMANT_SHARE = 2.0
_NOT_YET = -1


def dormant_ratio(blocks: nn.Sequential, inputs: Tensor, threshold: float) -> Tensor:
    """Returns the share of linear units whose mean size is below `threshold` of their layer's.

    A layer that a ReLU follows is measured after it. The authors hook the linear layers, and their
    ReLUs then write over the outputs that the hooks kept.
    """
    layers, dormant = [layer for block in blocks for layer in block.children()], []
    for layer, following in zip_longest(layers, layers[1:]):
        inputs = layer(inputs)
        if isinstance(layer, nn.Linear):
            outputs = inputs.relu() if isinstance(following, nn.ReLU) else inputs
            sizes = ranks.mean(outputs.abs().mean(0))
            dormant.append(sizes < threshold * sizes.mean())
    return torch.cat(dormant).float().mean()


class DrmPolicy(DrQV2Policy):
    noise_std: Tensor  # The learner sets it, and it reaches the actors with the weights.

    def __init__(self, config: DrmConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        self.register_buffer("noise_std", torch.tensor(config.noise_start))

    def exploration_std(self, mode: Mode) -> float:
        return float(self.noise_std)


class Drm(DrQV2):
    Config = DrmConfig
    Policy = DrmPolicy
    loss_methods = ("_value_loss", *DrQV2.loss_methods)
    acting: DrmPolicy
    dormant_ratio: Tensor
    awakening_step: Tensor
    global_step: Tensor

    def __init__(self, config: DrmConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        self.value = value_network(config, self.acting.encoder.feature_size, layer_norm=False)
        self.register_buffer("dormant_ratio", torch.tensor(1.0))
        self.register_buffer("awakening_step", torch.tensor(_NOT_YET))
        self.register_buffer("global_step", torch.tensor(0), persistent=False)
        self.to(context.device)
        self.optimizers["value"] = adam(self.value.parameters(), config.learning_rate)

    def schedule(self, global_step: int, updates: int) -> None:
        self.global_step.fill_(global_step)
        if updates == 0:  # Weights from another run bring the step at which they woke.
            self.awakening_step.clamp_(max=global_step)
        elif updates % self.config.perturb_every_updates == 0:
            self._perturb()

    @torch.no_grad()
    def _perturb(self) -> None:
        """Perturbs the weights in place, where the optimisers and a captured graph expect them."""
        kept_share = 1 - _PERTURBATION_PER_DORMANT_SHARE * self.dormant_ratio
        kept_share = kept_share.clamp(self.config.least_kept_share, self.config.most_kept_share)
        networks = nn.ModuleList([self.acting.actor, self.critic, self.target_critic, self.value])
        for layer in networks.modules():
            if isinstance(layer, nn.Linear):
                fresh = nn.init.orthogonal_(torch.empty(layer.weight.shape))
                layer.weight.lerp_(fresh.to(kept_share.device), 1 - kept_share)
                layer.bias.mul_(kept_share)
        clear_moments(self.optimizers.values())
        ranks.copy_from_first(networks.parameters())

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        features = self._features(batch)
        self._follow_dormancy(features)
        value_loss = self._value_loss(features.detach(), batch.actions[:, 0], weights)
        minimise(value_loss, self.optimizers["value"])
        step = self._update_critic(features, batch, weights)
        step.metrics["loss/actor"] = self._update_actor(features.detach(), batch)
        follow(self.target_critic, self.critic, self.config.target_rate)
        step.metrics["loss/value"] = value_loss
        step.metrics["dormant_ratio"] = self.dormant_ratio.clone()
        step.metrics["exploration_std"] = self.noise_std.clone()
        return step

    @torch.no_grad()
    def _follow_dormancy(self, features: Tensor) -> None:
        """Measures the dormant ratio, and sets the noise by it. No value leaves the device."""
        config = self.config
        self.dormant_ratio.copy_(
            dormant_ratio(self.acting.actor, features, config.dormant_threshold)
        )
        excess = self.dormant_ratio - config.target_dormant_ratio
        wakes = (self.awakening_step == _NOT_YET) & (excess < 0)
        self.awakening_step.copy_(self.global_step.where(wakes, self.awakening_step))
        progress = ((self.global_step - self.awakening_step) / config.noise_decay_steps).clamp(0, 1)
        scheduled = config.noise_start + progress * (config.noise_end - config.noise_start)
        least = scheduled.where(self.awakening_step != _NOT_YET, 0)
        self.noise_std.copy_((config.exploration_sharpness * excess).sigmoid().maximum(least))
        self.acting.noise_std.copy_(self.noise_std)

    def _value_loss(self, features: Tensor, taken: Tensor, weights: Tensor) -> Tensor:
        with torch.no_grad():
            taken_value = self._value(features, taken)
        advantage = taken_value - self.value(features)[:, 0]
        return (weights * expectile_errors(advantage, self.config.expectile)).mean()

    def _later_value(self, later: Tensor) -> Tensor:
        config, share = self.config, self.config.exploitation_weight
        if config.exploitation_sharpness is not None:
            margin = config.target_dormant_ratio - self.dormant_ratio
            share = share * (config.exploitation_sharpness * margin).sigmoid()
        return super()._later_value(later).lerp(self.value(later)[:, 0], share)
