"""The settings of SAC, which also make DrQ and CURL. It imports no torch."""

from typing import Self

from pydantic import Field, model_validator

from paceline_learner.config import AgentConfig
from paceline_replay.fields import Fields


class SacConfig(AgentConfig):
    action_kinds, workflows = ("continuous",), ("train",)
    network_keys = "trunk_tanh critic_layer_norm log_std_min log_std_max"
    head_kind = "sac"

    name: str = "sac"
    feature_size: int = Field(
        50, ge=2, le=16_384, description="Width of the trunks. A task without images has none."
    )
    trunk_tanh: bool = Field(
        True, description="Ends the actor's and the critic's trunk with a tanh."
    )
    critic_layer_norm: bool = Field(False, description="Normalise the critic's hidden layers.")
    log_std_min: float = Field(-10.0, description="Least log σ of the policy's Gaussian.")
    log_std_max: float = Field(2.0, description="Greatest log σ of the policy's Gaussian.")
    initial_temperature: float = Field(0.1, gt=0, description="The entropy's weight α at first.")
    temperature_learning_rate: float | None = Field(
        None, gt=0, description="The learning rate of log α. `null`: `learning_rate`."
    )
    temperature_beta: float = Field(0.9, ge=0, lt=1, description="Adam's β₁ for log α.")
    target_entropy: float | None = Field(
        None, description="The entropy, in nats, that α steers to. `null`: -1 for each action."
    )
    actor_every_updates: int = Field(
        2, ge=1, description="Updates between the steps of the actor and of α."
    )
    target_every_updates: int = Field(2, ge=1, description="Updates between the target's moves.")
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the target critic.")
    encoder_target_rate: float | None = Field(
        None, gt=0, le=1, description="τ of the target's encoder and trunk. `null`: `target_rate`."
    )
    views: int = Field(
        1, ge=1, le=16, description="Augmentations of each image that the critic's loss averages."
    )
    contrastive: bool = Field(
        False, description="Adds CURL's loss, between the critic's trunk and its target's."
    )

    @model_validator(mode="after")
    def _log_stds_are_ordered(self) -> Self:
        if self.log_std_min >= self.log_std_max:
            raise ValueError("log_std_min must be below log_std_max")
        return self

    def why_unfit(self, fields: Fields) -> str | None:
        if self.contrastive and not fields.images:
            return "needs an image for agent.contrastive, which compares two views of it"
        return None
