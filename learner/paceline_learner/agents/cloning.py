"""Behaviour cloning: the encoder and a head learn the data's actions."""

from torch import Tensor, nn

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import CloningConfig
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.layers import action_errors, mlp, orthogonal, trunk
from paceline_learner.objectives.losses import action_errors_at_chance
from paceline_learner.optimize import adam, minimise
from paceline_learner.policy import Policy
from paceline_replay.spec import EnvSpec


class CloningPolicy(Policy):
    """Observations to actions, or to their logits."""

    def __init__(self, config: CloningConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        inputs, size = self.encoder.feature_size, config.encoder_trunk or config.feature_size
        self.trunk = nn.Identity() if config.encoder_trunk else orthogonal(trunk(inputs, size))
        self.head = orthogonal(mlp(size, config.hidden_size, config.hidden_size, spec.action_size))
        self._squashes = config.output == "tanh" and not spec.discrete

    def forward(self, observations: Observations) -> Tensor:
        output = self.head(self.trunk(self.encoder(observations)))
        return output.tanh() if self._squashes else output


class Cloning(Agent):
    Config, Policy = CloningConfig, CloningPolicy
    traceable = True
    loss_methods = ("_loss",)
    acting: CloningPolicy

    def __init__(self, config: CloningConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        self.optimizers = {"cloning": adam(self.acting.parameters(), config.learning_rate)}

    def project(self, features: Tensor) -> Tensor:
        return self.acting.trunk(features)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        norm = minimise(loss := self._loss(batch), self.optimizers["cloning"])
        return AgentStep({"loss/cloning": loss, "gradient_norm": norm}, weights)

    def _loss(self, batch: DeviceBatch) -> Tensor:
        predicted = self.acting(self.augment(batch.states[0]))
        return action_errors(predicted, batch.actions[:, 0]).mean()

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"cloning": action_errors_at_chance(batch.actions[:, 0], self.context.spec)}
