"""The settings of Beyond The Rainbow. It imports no torch."""

import math
from typing import Self

from pydantic import Field

from paceline_learner.config import AgentConfig


class BtrConfig(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "noisy_std"
    schedule_keys = (*AgentConfig.schedule_keys, "epsilon_end_update")
    head_kind = "btr"

    name: str = "btr"
    quantiles: int = Field(
        8, ge=1, le=1024, description="Quantiles of the return that each pass computes."
    )
    noisy_std: float = Field(0.5, ge=0, description="σ₀ of the noisy layers; 0 makes them plain.")
    temperature: float = Field(0.03, gt=0, description="Temperature of the target's soft policy.")
    munchausen_weight: float = Field(
        0.9, ge=0, le=1, description="Weight of the log-policy that is added to the reward."
    )
    train_epsilon: float = Field(0.01, ge=0, le=1, description="The ε toward which ε decays.")
    epsilon_decay_steps: int = Field(
        2_000_000, ge=1, description="Agent steps in which ε's excess falls by a factor of e."
    )
    epsilon_end_update: int | None = Field(
        None,
        ge=0,
        description="The update after which actors explore by the noisy layers alone. `null`: half "
        "of the run's, or never if it is free-running.",
    )
    eval_epsilon: float = Field(0.01, ge=0, le=1, description="ε during evaluation.")
    eval_epsilon_end_update: int = Field(
        489_000, ge=0, description="The update from which evaluation has no ε."
    )
    target_every_updates: int = Field(500, ge=1, description="Updates between target copies.")
    optimizer_epsilon: float = Field(0.005 / 256, gt=0, description="Adam's ε.")
    max_gradient_norm: float = Field(10.0, gt=0, description="Gradients are clipped to this.")

    def epsilon_at(self, explore: bool, global_step: int, updates: int) -> float:
        """Returns ε for weights that have had so many updates."""
        if not explore:
            return self.eval_epsilon if updates < self.eval_epsilon_end_update else 0.0
        if self.epsilon_end_update is not None and updates > self.epsilon_end_update:
            return 0.0
        excess = math.exp(-global_step / self.epsilon_decay_steps)
        return self.train_epsilon + (1 - self.train_epsilon) * excess

    def fitted_to_run(self, workflow: str, updates: int | None) -> Self:
        fitted = super().fitted_to_run(workflow, updates)
        if updates is None or self.epsilon_end_update is not None:
            return fitted
        return fitted.model_copy(update={"epsilon_end_update": updates // 2})
