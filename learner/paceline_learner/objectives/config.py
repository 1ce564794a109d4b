"""Settings of the objectives, and the windows that they need."""

import math
from typing import Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from paceline_base.section import MethodConfig
from paceline_learner.config import AgentConfig
from paceline_replay.batch import Window
from paceline_replay.fields import Fields

_NEEDS_AN_IMAGE = "contrasts two augmentations of an image, and there is no image"
_NEEDS_ONE_IMAGE = "reconstructs the observation, which must be one uint8 image"


class ObjectiveConfig(MethodConfig):
    """The settings of an objective. Each field of a subclass is a setting, `aux.NAME`."""

    batch_size: int | None = Field(
        None,
        ge=2,
        le=65_536,
        description="Size of the objective's own uniform batch. `null`: the agent's.",
    )
    learning_rate: float | None = Field(
        None, gt=0, description="The objective's learning rate. `null`: the agent's."
    )
    weight: float = Field(
        1.0, description="Multiplies the objective's steps on the encoder. With 0 it moves none."
    )
    joint: bool = Field(
        False,
        description="Adds the objective's loss, times `weight`, to the agent's own loss, in place "
        "of a step of its own.",
    )

    @model_validator(mode="after")
    def _weight_has_meaning(self) -> Self:
        # It is no bound of the field, since a user's class may declare `weight` again.
        if not (isinstance(self.weight, int | float) and 0 <= self.weight < math.inf):
            raise ValueError("weight must be a number, 0 or more")
        if self.name == "none" and (self.weight != 1 or self.joint):
            raise ValueError("weight and joint need an objective, so name one with --aux")
        if self.is_joint and self.weight != 1 and "weight" in self.keys_with_user_defaults():
            raise ValueError(
                "joint multiplies the losses by weight, which an objective that declares `weight` "
                "itself may do a second time. Remove that field, and any such factor"
            )
        return self

    def window(self, agent: AgentConfig) -> Window:
        """Returns the states and steps that one sample must have, given the agent's settings."""
        return Window((0, 1), 1)

    def why_unfit(self, fields: Fields) -> str | None:
        """Returns why the objective cannot learn from such observations, or None if it can."""
        return None

    @property
    def is_joint(self) -> bool:
        """Whether the agent's own step minimises its losses, in place of a step of its own."""
        return self.joint is True or self.is_fused  # A user's `joint` may be a robot's.

    @property
    def is_fused(self) -> bool:
        """Whether it is joint, and its `losses` also take the features that the agent has made."""
        return False


class CombinedConfig(ObjectiveConfig):
    """Several objectives. Each has a section of its own, as in `aux.taco.steps`."""

    parts: dict[str, ObjectiveConfig]

    @model_serializer
    def _with_sections(self) -> dict[str, Any]:
        sections = {
            key: part.model_dump(mode="json", exclude={"name"}) for key, part in self.parts.items()
        }
        return {"name": self.name, **sections}


def section_of(name: str) -> str:
    """Returns the name of the section that holds an objective's settings, when it is one of
    several."""
    return name.rpartition(":")[2].lower().replace("-", "_")


class TacoConfig(ObjectiveConfig):
    steps: int = Field(3, ge=1, le=100, description="K: actions between the contrasted states.")
    feature_size: int = Field(50, ge=2, le=16_384, description="Width of the state projection.")
    hidden_size: int = Field(1024, ge=1, le=16_384, description="Width of both heads.")
    action_encoder: bool = Field(True, description="Encode actions, for DrQ-v2's critic too.")
    infonce: bool = Field(True, description="The temporal contrastive loss.")
    curl: bool = Field(True, description="The contrastive loss between two views.")
    reward: bool = Field(True, description="Reward prediction.")
    fused: bool = Field(
        False,
        description="Adds TACO's losses to the critic's, as `joint` does, and reuses DrQ-v2's "
        "encoder passes. TACO was not published so.",
    )

    @property
    def is_fused(self) -> bool:
        return self.fused

    @property
    def action_steps(self) -> int:
        return self.steps

    def window(self, agent: AgentConfig) -> Window:
        return Window((0, self.steps), max(self.steps, agent.n_step))


class DrimlConfig(TacoConfig):
    @property
    def action_steps(self) -> int:
        return 1


class PremierTacoConfig(ObjectiveConfig):
    steps: int = Field(3, ge=1, le=100, description="K: actions between the contrasted states.")
    negative_reach: int = Field(
        5, ge=1, le=100, description="The negative is at most so many steps from the positive."
    )
    feature_size: int = Field(100, ge=2, le=16_384, description="Width of the state projection.")
    hidden_size: int = Field(1024, ge=1, le=16_384, description="Width of the predictor.")
    loss: Literal["binary", "softmax"] = Field(
        "binary", description="`binary`, as in the authors' code, or the paper's `softmax`."
    )

    def window(self, agent: AgentConfig) -> Window:
        reach = self.negative_reach
        return Window((0, self.steps), self.steps + reach, nearby=(self.steps, reach))


class SimTprConfig(ObjectiveConfig):
    sequence_states: int = Field(11, ge=2, le=200, description="States in each window.")
    width: int = Field(512, ge=2, le=16_384, description="Width of projector and transformer.")
    layers: int = Field(2, ge=1, le=64, description="Transformer blocks.")
    heads: int = Field(8, ge=1, description="Attention heads.")
    shift_pixels: int = Field(4, ge=0, le=64, description="Largest random shift.")
    intensity_noise: float = Field(0.05, ge=0, le=0.5, description="Scale of brightness jitter.")
    decorrelation_weight: float = Field(0.01, ge=0, description="Weight of decorrelation.")
    off_diagonal_weight: float = Field(
        0.005, ge=0, description="Weight of the off-diagonal terms in the decorrelation loss."
    )
    action_prediction: bool = Field(False, description="Interleave actions and predict them.")
    similarity: Literal["cosine", "contrastive"] = Field(
        "cosine", description="`cosine`, or `contrastive` with no predictor or stop-gradient."
    )
    temperature: float = Field(0.1, gt=0, description="Temperature of the contrastive loss.")
    projector_batch_norm: bool = Field(
        False, description="Adds batch normalisation after the projector's first layer."
    )
    transition: Literal["causal", "gru", "non-causal"] = Field(
        "causal", description="A `causal` transformer, a `gru`, or a `non-causal` transformer."
    )
    mask_share: float = Field(
        0.5,
        gt=0,
        lt=1,
        description="Fraction of the states that are masked, if the transformer is non-causal.",
    )
    weight_decay: float = Field(1e-5, ge=0, description="AdamW's weight decay.")
    max_gradient_norm: float = Field(0.5, gt=0, description="Gradients are clipped to this.")

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("width must be even, and a multiple of heads")
        if self.action_prediction and self.transition == "non-causal":
            raise ValueError("a non-causal transformer would see the actions that it predicts")
        return self

    def window(self, agent: AgentConfig) -> Window:
        return Window(tuple(range(self.sequence_states)), self.sequence_states - 1)


class ComparisonConfig(ObjectiveConfig):
    width: int = Field(512, ge=2, le=16_384, description="Width of the objective's layers.")
    action_encoder: bool = Field(False, description="Give DrQ-v2's critic TACO's action encoder.")

    def window(self, agent: AgentConfig) -> Window:
        return Window((0,), 1)


class MomentumConfig(ComparisonConfig):
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the momentum encoder.")


class CurlConfig(MomentumConfig):
    temperature: float = Field(0.1, gt=0, description="Temperature of the contrastive loss.")

    def why_unfit(self, fields: Fields) -> str | None:
        return None if fields.images else _NEEDS_AN_IMAGE


class AtcConfig(MomentumConfig):
    temperature: float = Field(0.1, gt=0, description="Temperature of the contrastive loss.")
    steps: int = Field(3, ge=1, le=100, description="Steps between the contrasted states.")

    def window(self, agent: AgentConfig) -> Window:
        return Window((0, self.steps), self.steps)


class SprConfig(MomentumConfig):
    steps: int = Field(5, ge=1, le=100, description="Steps for which the latent model is unrolled.")

    def window(self, agent: AgentConfig) -> Window:
        return Window(tuple(range(self.steps + 1)), self.steps)


class BarlowTwinsConfig(ComparisonConfig):
    off_diagonal_weight: float = Field(
        0.05, ge=0, description="Weight of the off-diagonal terms in the decorrelation loss."
    )

    def why_unfit(self, fields: Fields) -> str | None:
        return None if fields.images else _NEEDS_AN_IMAGE


class InverseDynamicsConfig(ComparisonConfig):
    def window(self, agent: AgentConfig) -> Window:
        return Window((0, 1), 1)


class Td3BcObjectiveConfig(ComparisonConfig):
    trunk_size: int = Field(50, ge=2, le=16_384, description="Width of both trunks.")
    value_weight: float = Field(2.5, ge=0, description="α: weight of the value, beside cloning.")
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the target critic.")

    def window(self, agent: AgentConfig) -> Window:
        return Window((0, 1), 1)


class ReconstructionConfig(ComparisonConfig):
    def why_unfit(self, fields: Fields) -> str | None:
        return None if fields.lone_uint8_image else _NEEDS_ONE_IMAGE


class VaeConfig(ReconstructionConfig):
    width: int = Field(256, ge=2, le=16_384, description="Size of the Gaussian.")
    kl_weight: float = Field(
        0.02, ge=0, description="Weight of the KL divergence, beside the summed squared error."
    )


class RssmConfig(ReconstructionConfig):
    sequence_states: int = Field(10, ge=2, le=200, description="States in each window.")
    latent_size: int = Field(128, ge=1, le=16_384, description="Size of the Gaussians.")
    kl_weight: float = Field(
        0.025, ge=0, description="Weight of the KL divergence, beside the summed squared error."
    )
    actions: bool = Field(False, description="Give the recurrent model the actions.")

    def window(self, agent: AgentConfig) -> Window:
        return Window(tuple(range(self.sequence_states)), self.sequence_states - 1)
