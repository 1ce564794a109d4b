"""The built-in agents' settings, apart from the agents so that checking them loads no torch."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from learner.config import AgentConfig
from replay.batch import Window


class NoAgentConfig(AgentConfig):
    workflows = ("pretrain",)


class DrQV2Config(AgentConfig):
    action_kinds, workflows = ("continuous",), ("train",)
    layers_from: ClassVar = {"bc": {"trunk.": "actor.0.", "head.": "actor.1."}}
    network_keys = "critic_layer_norm"

    name: str = "drqv2"
    feature_size: int = Field(50, ge=2, le=16_384, description="Width of the trunks.")
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the target critic.")
    noise_start: float = Field(1.0, ge=0, description="Exploration σ at step 0.")
    noise_end: float = Field(0.1, ge=0, description="Exploration σ after the decay.")
    noise_decay_steps: int = Field(500_000, ge=1, description="Agent steps of linear decay.")
    noise_clip: float = Field(0.3, ge=0, description="Bound on the noise in updates.")
    action_penalty: float = Field(0.0, ge=0, description="Weight of the squared pre-tanh action.")
    critic_layer_norm: bool = Field(False, description="Normalise the critic's hidden layers.")

    def noise_at(self, global_step: int) -> float:
        progress = min(global_step / self.noise_decay_steps, 1.0)
        return self.noise_start + progress * (self.noise_end - self.noise_start)


class RainbowConfig(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "atoms value_min value_max noisy_std"

    name: str = "rainbow"
    atoms: int = Field(51, ge=2, le=1001, description="Atoms of the return distribution.")
    value_min: float | None = Field(-10.0, description="The lowest atom.")
    value_max: float | None = Field(
        10.0, description="The highest. Both `null`: fitted to the rewards."
    )
    noisy_std: float = Field(0.1, ge=0, description="σ₀ of the noisy layers; 0 makes them plain.")
    actor_epsilons: bool = Field(False, description="Ape-X's fixed ε for each actor.")
    actor_priorities: bool = Field(
        False, description="As in Ape-X: priorities are TD errors, and actors give the first."
    )
    eval_epsilon: float = Field(0.001, ge=0, le=1, description="ε during evaluation.")
    target_every_updates: int = Field(2000, ge=1, description="Updates between target copies.")
    optimizer: Literal["adam", "rmsprop"] = Field("adam", description="`adam` or `rmsprop`.")
    optimizer_epsilon: float = Field(1.5e-4, gt=0, description="The optimiser's ε.")
    weight_decay: float = Field(0.0, ge=0, description="Weight decay; decoupled under Adam.")
    max_gradient_norm: float = Field(10.0, gt=0, description="Gradients are clipped to this.")
    encoder_gradient_scale: float = Field(1.0, ge=0, description="Factor from head to encoder.")

    @model_validator(mode="before")
    @classmethod
    def _one_edge_fixes_both(cls, values: dict[str, Any]) -> dict[str, Any]:
        """An edge that is null beside a given one takes its default."""
        unset = [edge for edge in ("value_min", "value_max") if values.get(edge) is None]
        return {k: v for k, v in values.items() if k not in unset} if len(unset) == 1 else values

    @model_validator(mode="after")
    def _support_is_ordered(self) -> Self:
        if (self.value_min is None) != (self.value_max is None):
            raise ValueError("to fit the range, set both value_min and value_max to null")
        if self.value_range and self.value_range[0] >= self.value_range[1]:
            raise ValueError("value_min must be below value_max")
        if self.actor_priorities and not self.value_range:
            raise ValueError("actor_priorities needs a fixed value_min and value_max")
        return self

    @property
    def value_range(self) -> tuple[float, float] | None:
        """None if it is fitted."""
        if self.value_min is None or self.value_max is None:
            return None
        return self.value_min, self.value_max


class Td3BcConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "td3bc"
    value_weight: float = Field(2.5, ge=0, description="α: the value's weight beside cloning.")


class CqlConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "cql"
    penalty_weight: float = Field(1.0, ge=0, description="α: the conservative term's weight.")
    sampled_actions: int = Field(10, ge=1, le=1000, description="From each of its three sources.")


class IqlConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "iql"
    expectile: float = Field(0.7, gt=0, lt=1, description="Of the values that V fits.")
    inverse_temperature: float = Field(3.0, ge=0, description="β: the factor on advantages.")
    max_weight: float = Field(100.0, gt=0, description="Bound on an action's weight.")


class CloningConfig(AgentConfig):
    workflows, network_keys, needs_rewards = ("imitate", "offline"), "output", False

    name: str = "bc"
    feature_size: int = Field(
        50, ge=2, le=16_384, description="Width of its trunk, if the encoder ends in none."
    )
    output: Literal["tanh", "linear"] = Field(
        "tanh", description="Of continuous actions: `tanh`, or `linear` and clamped when acting."
    )

    @property
    def window(self) -> Window:
        return Window((0,), 1)


class DecisionTransformerConfig(AgentConfig):
    workflows, network_keys = ("offline",), "context_steps layers heads"

    name: str = "dt"
    context_steps: int = Field(20, ge=1, le=1000, description="Steps that it looks back over.")
    layers: int = Field(3, ge=1, le=64, description="Transformer blocks.")
    heads: int = Field(1, ge=1, description="Attention heads.")
    dropout: float = Field(0.1, ge=0, lt=1, description="On tokens, attention and residuals.")
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's weight decay.")
    warmup_updates: int = Field(10_000, ge=1, description="The learning rate rises over these.")
    target_return: float | None = Field(
        None, description="What it is asked to earn. `null`: the data's best."
    )
    return_scale: float | None = Field(
        None, gt=0, description="Returns are divided by it. `null`: the data's largest."
    )

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.hidden_size % self.heads:
            raise ValueError("hidden_size must be a multiple of heads")
        return self

    @property
    def window(self) -> Window:
        return Window(tuple(range(self.context_steps)), self.context_steps)

    def learning_rate_share(self, updates: int) -> float:
        return min((updates + 1) / self.warmup_updates, 1) * super().learning_rate_share(updates)

    def fitted_to_data(self, learning_returns: Callable[[], list[float]]) -> Self:
        returns = learning_returns()
        implied = {"target_return": max(returns), "return_scale": max(map(abs, returns)) or 1.0}
        return self.model_copy(
            update={k: v for k, v in implied.items() if getattr(self, k) is None}
        )
