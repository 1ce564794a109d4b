"""TACO (Zheng et al., 2023), as in the authors' released code."""

import torch
from torch import Tensor, nn

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import masked_mean, mlp, orthogonal, trunk
from paceline_learner.objectives.action_encoder import action_encoder
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.config import DrimlConfig, TacoConfig
from paceline_learner.objectives.losses import info_nce, info_nce_at_chance


class Taco(Objective):
    Config = TacoConfig
    traceable = True
    config: TacoConfig

    def __init__(self, config: TacoConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        features = config.feature_size
        self.action_encoder, self._code_size = action_encoder(context.spec, config.action_encoder)
        sequence_size = config.action_steps * self._code_size
        self.sequence_encoder = trunk(sequence_size, sequence_size)
        self.projection = trunk(context.encoder.feature_size, features)
        self.predictor = mlp(features + sequence_size, config.hidden_size, features)
        self.reward_head = mlp(features + sequence_size, config.hidden_size, 1)
        orthogonal(self)
        self.bilinear = nn.Parameter(torch.rand(features, features))

    def critic_action_encoder(self) -> tuple[nn.Module, int]:
        return self.action_encoder, self._code_size

    def project(self, features: Tensor) -> Tensor:
        return self.projection(features)

    def losses(
        self, encoder: Encoder, batch: DeviceBatch, encoded: dict[int, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Under `aux.fused` it reuses the features that the agent has `encoded`, by offset."""
        config, agent, features = self.config, self.context.agent, encoded or {}
        if not (config.infonce or config.curl or config.reward):
            return {}

        def fresh_view(offset: int) -> Tensor:
            return self.projection(encoder(self.context.augment(batch.states[offset])))

        def view(offset: int) -> Tensor:
            return self.projection(features[offset]) if offset in features else fresh_view(offset)

        state = view(0)
        whole = batch.lengths >= config.steps
        actions = self.context.action_vectors(batch.actions[:, : config.action_steps])
        sequence = self.sequence_encoder(self.action_encoder(actions).flatten(1))
        state_and_actions = torch.cat([state, sequence], dim=1)
        losses = {}
        if config.curl:
            with torch.no_grad():
                same_state = fresh_view(0)
            losses["curl"] = info_nce(state @ self.bilinear, same_state, torch.ones_like(whole))
        if config.infonce:
            with torch.no_grad():
                later_state = view(config.steps)
            predicted = self.predictor(state_and_actions)
            losses["taco"] = info_nce(predicted @ self.bilinear, later_state, whole)
        if config.reward:
            reward, _ = batch.n_step_return(agent.n_step, agent.discount)
            error = self.reward_head(state_and_actions)[:, 0] - reward
            losses["reward"] = masked_mean(error.square(), whole)
        return losses

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        config = self.config
        masks = {"curl": batch.lengths > 0} if config.curl else {}
        masks |= {"taco": batch.lengths >= config.steps} if config.infonce else {}
        return {name: info_nce_at_chance(mask) for name, mask in masks.items()}


class Driml(Taco):
    """DRIML (Mazoure et al., 2020), as TACO's paper compares it: given the first action alone."""

    Config = DrimlConfig
