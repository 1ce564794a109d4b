"""The settings of MR.Q and DR.Q. It imports no torch."""

from typing import Self

from pydantic import Field

from paceline_learner.config import AgentConfig
from paceline_replay.ageing import Ageing
from paceline_replay.batch import Window
from paceline_replay.columns import Statistic

MEAN_ABSOLUTE_REWARD = "mean_absolute_reward"


class MrqConfig(AgentConfig):
    workflows = ("train",)
    network_keys = "latent_size model_hidden_size action_code_size debiased"
    head_kind = "mrq"

    name: str = "mrq"
    debiased: bool = Field(
        False,
        description="Makes it DR.Q, which adds InfoNCE and samples by age. It drops the reward "
        "scale, the terminal loss, the gradient clipping and the action penalty.",
    )
    latent_size: int = Field(512, ge=2, le=16_384, description="Width of the latent states.")
    model_hidden_size: int = Field(
        512, ge=2, le=16_384, description="Width of the hidden layers of the latent model."
    )
    action_code_size: int = Field(
        256, ge=1, le=16_384, description="Width of the latent model's action embedding."
    )
    model_steps: int = Field(
        5, ge=1, le=100, description="Steps for which the latent model is unrolled."
    )
    encoder_learning_rate: float = Field(
        1e-4, gt=0, description="The learning rate of the encoder and the latent model."
    )
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's weight decay.")
    target_every_updates: int = Field(
        250,
        ge=1,
        description="Updates between copies of the encoder to the policy, and of all targets.",
    )
    reward_weight: float = Field(0.1, ge=0, description="Weight of the model's reward loss.")
    terminal_weight: float = Field(0.1, ge=0, description="Weight of the model's terminal loss.")
    infonce_weight: float = Field(0.1, ge=0, description="Weight of DR.Q's InfoNCE loss.")
    noise_std: float = Field(
        0.2,
        ge=0,
        description="σ of the noise on exploring and target actions. Discrete actions get half.",
    )
    noise_clip: float = Field(
        0.3, ge=0, description="Bound on the noise of target actions. Discrete actions get half."
    )
    action_penalty: float = Field(1e-5, ge=0, description="Weight of the squared pre-tanh action.")
    max_gradient_norm: float = Field(20.0, gt=0, description="The critic's gradient is clipped.")
    epsilon: float = Field(
        0.0, ge=0, le=1, description="The share of discrete actions that are uniformly random."
    )
    samples_actions: bool = Field(
        True, description="Evaluation samples a discrete action, as published, or takes the best."
    )
    age_decay: float = Field(
        0.9999, gt=0, le=1, description="DR.Q's factor on a step's priority, per step of its age."
    )
    least_age_weight: float = Field(
        0.1, gt=0, le=1, description="Smallest factor that age puts on a priority, in DR.Q."
    )

    @property
    def window(self) -> Window:
        return super().window | Window(tuple(range(self.model_steps + 1)), self.model_steps)

    @property
    def statistics(self) -> dict[str, Statistic]:
        statistic = Statistic("rewards", "mean_absolute")
        return {} if self.debiased else {MEAN_ABSOLUTE_REWARD: statistic}

    @property
    def ageing(self) -> Ageing | None:
        is_aged = self.debiased and self.age_decay < 1
        return Ageing(self.age_decay, self.least_age_weight) if is_aged else None

    def without_randomness(self) -> Self:
        return self.model_copy(update={"epsilon": 0.0, "samples_actions": False})
