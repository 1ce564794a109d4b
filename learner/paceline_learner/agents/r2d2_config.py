"""The settings of R2D2, and the priorities that its actors compute. It imports no torch."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, model_validator

from paceline_learner.agents.actor_priorities import ACTION_VALUES, REWARD_UNIT, n_step_errors
from paceline_learner.agents.value_rescaling import rescale, undo_rescaling
from paceline_learner.config import AgentConfig
from paceline_replay.batch import Window
from paceline_replay.columns import Column
from paceline_replay.spec import EnvSpec


class R2d2Config(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "advantage_bias"
    head_kind = "r2d2"

    name: str = "r2d2"
    sequence_steps: int = Field(
        80, ge=1, le=10_000, description="Steps of a sequence that are learned from."
    )
    burn_in_steps: int = Field(
        40, ge=0, le=10_000, description="Steps before those, which only refresh the stored state."
    )
    sequence_every_steps: int = Field(
        40, ge=1, description="Steps between the starts of sequences, and between stored states."
    )
    forget_bias: float = Field(
        1.0, description="The LSTM's first forget-gate bias. A larger one starts a longer memory."
    )
    advantage_bias: bool = Field(
        True, description="The advantages' last layer has a bias. The presets have none, as SEED's."
    )
    largest_error_weight: float = Field(
        0.9, ge=0, le=1, description="η: the largest error's share of a priority, beside the mean."
    )
    actor_priorities: bool = Field(
        True, description="Actors compute a sequence's first priority from their action values."
    )
    train_epsilon: float | None = Field(
        None,
        ge=0,
        le=1,
        description="ε while collecting. `null`: Ape-X's ladder, over all actors' environments.",
    )
    eval_epsilon: float = Field(0.001, ge=0, le=1, description="ε during evaluation.")
    target_every_updates: int = Field(2500, ge=1, description="Updates between target copies.")
    optimizer_epsilon: float = Field(1e-3, gt=0, description="Adam's ε.")
    max_gradient_norm: float = Field(80.0, gt=0, description="Gradients are clipped to this.")

    @model_validator(mode="after")
    def _sequences_tile(self) -> Self:
        every = self.sequence_every_steps
        if self.burn_in_steps % every or every > self.sequence_steps:
            raise ValueError(
                "sequence_every_steps must divide burn_in_steps, and be at most sequence_steps"
            )
        return self

    @property
    def window(self) -> Window:
        return Window.sequence(self.sequence_steps, self.burn_in_steps)

    def columns(self, spec: EnvSpec) -> dict[str, Column]:
        """The memory is the LSTM's two vectors, then the last reward and the last action."""
        size = 2 * self.hidden_size + 1 + spec.action_size
        memory = Column((size,), every_steps=self.sequence_every_steps, fill=0)
        for_priorities = ACTION_VALUES | (REWARD_UNIT if self.normalise_rewards else {})
        return {"memory": memory} | (for_priorities if self.actor_priorities else {})

    @property
    def priority_rule(self) -> Callable[[Sequence[dict[str, Any]]], np.ndarray] | None:
        return self._first_priorities if self.actor_priorities else None

    def _first_priorities(self, steps: Sequence[dict[str, Any]]) -> np.ndarray:
        """Returns the priority of the sequence that would start at each step, or NaN."""
        errors = n_step_errors(steps, self.n_step, self.discount, rescale, undo_rescaling)
        padded = np.pad(errors, (0, self.sequence_steps - 1), constant_values=np.nan)
        windows = sliding_window_view(padded, self.sequence_steps)
        largest, known = np.fmax.reduce(windows, axis=1), np.isfinite(windows).sum(1)
        return self.mixed_priority(largest, np.nansum(windows, axis=1) / known.clip(min=1))

    def mixed_priority(self, largest_error: Any, mean_error: Any) -> Any:
        """Returns a sequence's priority, given its steps' largest and mean absolute errors."""
        return mean_error + self.largest_error_weight * (largest_error - mean_error)
