"""The settings of the transformer policies that learn from demonstrations. It imports no torch."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from paceline_base.errors import InputError
from paceline_base.registry import Entry, Registry
from paceline_learner.config import AgentConfig
from paceline_replay.batch import Window
from paceline_replay.fields import Fields

TRACKERS = Registry(
    "tracker",
    "paceline_learner.agents.imitation.traces.trackers:PointTracker",
    {
        "lucas-kanade": Entry(
            "paceline_learner.agents.imitation.traces.trackers:LucasKanade", other_names="lk"
        )
    },
)


class TransformerPolicyConfig(AgentConfig):
    action_kinds, needs_rewards = ("continuous",), False
    workflows: ClassVar[tuple[str, ...]] = ("imitate",)
    network_keys = "width layers heads tokens_per_field"

    width: int = Field(64, ge=2, le=16_384, description="Width of a token.")
    layers: int = Field(4, ge=1, le=64, description="Transformer blocks.")
    heads: int = Field(8, ge=1, description="Attention heads.")
    tokens_per_field: int = Field(
        1, ge=1, le=1024, description="Made of each field's features, or of each patch's."
    )
    weight_decay: float = Field(0.0, ge=0, description="AdamW's weight decay.")

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("width must be even, and a multiple of heads")
        if self.vector_encoder == "raw":
            raise ValueError("a token needs field_size features, so vector_encoder cannot be raw")
        return self


class HistoryPolicyConfig(TransformerPolicyConfig):
    network_keys = "history_steps mixture_modes position_base"

    history_steps: int = Field(
        5, ge=1, le=100, description="Observations that the policy attends to."
    )
    position_base: float = Field(
        10_000.0,
        gt=1,
        description="The ratio of the position encoding's fastest and slowest waves.",
    )
    colour_jitter: float = Field(
        0.0,
        ge=0,
        le=0.5,
        description="The most by which a colour image's brightness, contrast, saturation and hue "
        "are changed in training.",
    )
    dropout: float = Field(0.1, ge=0, lt=1, description="Dropout rate in the transformer.")
    mixture_modes: int = Field(
        0, ge=0, le=64, description="Gaussians of the action head. 0: one action, by L1 error."
    )
    samples_actions: bool = Field(
        True, description="The policy samples its mixture, or takes the likeliest mode's mean."
    )

    def without_randomness(self) -> Self:
        return self.model_copy(update={"samples_actions": False})


class TransformerCloningConfig(HistoryPolicyConfig):
    usual_frame_stack = 1

    name: str = "bc-transformer"

    @property
    def window(self) -> Window:
        return Window((0,), 1, past_states=self.history_steps - 1)


class PriseConfig(HistoryPolicyConfig):
    workflows, takes_objectives = ("imitate", "pretrain"), False
    network_keys = "codes vocabulary_size max_token_steps"
    schedule_keys = (*AgentConfig.schedule_keys, "code_updates")

    name: str = "prise"
    codes: int = Field(10, ge=2, le=1024, description="Action codes.")
    model_steps: int = Field(
        3,
        ge=1,
        le=100,
        description="Steps that the forward model is unrolled, and that a token's decoder loss "
        "covers.",
    )
    code_updates: int | None = Field(
        None, ge=0, description="Updates that learn the codes. `null`: by `code_share`."
    )
    code_share: float = Field(
        200 / 230,
        gt=0,
        lt=1,
        description="Fraction of `imitate`'s updates that learn the codes. In `pretrain` all "
        "updates do.",
    )
    vocabulary_size: int = Field(
        200, ge=2, le=16_384, description="Tokens, the codes included. As many as those: no BPE."
    )
    min_pair_count: int = Field(
        5, ge=1, description="Times that a pair of tokens must occur to be merged."
    )
    max_token_steps: int = Field(20, ge=1, le=1000, description="Codes in the longest token.")
    decoder_weight: float = Field(1.0, gt=0, description="Weight of the action decoder's loss.")
    codeless_weight: float = Field(
        0.0,
        ge=0,
        description="The weight of a further loss while codes are learned, in which the decoder "
        "gets the state and no code. It makes the state hold what the action depends on.",
    )
    tune_decoder: bool = Field(True, description="Go on training the decoder with the policy.")

    @model_validator(mode="after")
    def _vocabulary_holds_codes(self) -> Self:
        if self.vocabulary_size < self.codes:
            raise ValueError("vocabulary_size must be at least codes")
        if self.encoder_mode == "reset":
            raise ValueError("encoder_mode=reset would undo PRISE's codes")
        return self

    @property
    def window(self) -> Window:
        steps = self.model_steps
        return Window(tuple(range(steps + 1)), steps, past_states=self.history_steps - 1)

    def settings_to_continue(self) -> dict[str, object]:
        return super().settings_to_continue() | {"code_updates": 0}

    def fitted_to_run(self, workflow: str, updates: int | None) -> Self:
        assert updates is not None
        is_pretraining, code_updates = workflow == "pretrain", self.code_updates
        if code_updates is None:
            code_updates = updates if is_pretraining else max(int(self.code_share * updates), 1)
        if code_updates + (not is_pretraining) > updates:
            raise InputError(
                f"The run's {updates} updates end before PRISE has learned its "
                f"{'skills' if is_pretraining else 'policy'}, with agent.code_updates="
                f"{code_updates}. Lower that, or raise --updates."
            )
        fitted = super().fitted_to_run(workflow, updates)
        return fitted.model_copy(update={"code_updates": code_updates})

    def draw(self, weights: Mapping[str, np.ndarray]) -> dict[str, bytes]:
        from paceline_learner.agents.imitation.skills.picture import draw_skills

        codes, starts = weights["skills.codes"], weights["skills.starts"]
        return {"skills": draw_skills(codes, starts)} if starts.any() else {}


class FlareConfig(TransformerPolicyConfig):
    why_not_exportable = "starts each chunk of actions from random noise, which a file cannot draw"
    usual_frame_stack = 1
    network_keys = "chunk_steps embedding_tokens fusion_layers"

    name: str = "flare"
    chunk_steps: int = Field(
        16, ge=1, le=1000, description="Actions that the policy predicts at once."
    )
    play_steps: int = Field(
        8, ge=1, description="Actions of each chunk that the policy takes before it predicts again."
    )
    flow_steps: int = Field(4, ge=1, le=1000, description="Euler steps from noise to actions.")
    embedding_tokens: int = Field(
        32,
        ge=1,
        le=1024,
        description="Tokens in an observation's embedding, which is also the number of future "
        "tokens.",
    )
    fusion_layers: int = Field(
        4,
        ge=0,
        le=64,
        description="Transformer blocks that fuse an observation's tokens before its embedding.",
    )
    alignment_weight: float = Field(
        0.2,
        ge=0,
        description="Weight λ of the alignment loss. 0 gives a plain flow policy, with no future "
        "tokens.",
    )
    alignment_layer: int = Field(
        3, ge=1, description="The block after which the future tokens are aligned."
    )
    target_rate: float = Field(0.005, gt=0, le=1, description="τ of the target embedding.")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.play_steps > self.chunk_steps:
            raise ValueError("play_steps must be at most chunk_steps")
        if self.alignment_weight and self.alignment_layer > self.layers:
            raise ValueError("alignment_layer must be at most layers")
        if self.layers < 2:
            raise ValueError("layers must be at least 2, since they take turns")
        return self

    @property
    def window(self) -> Window:
        return Window((0, self.chunk_steps) if self.alignment_weight else (0,), self.chunk_steps)

    @property
    def learns_from_videos(self) -> bool:
        return self.alignment_weight > 0


class TraceVlaConfig(TransformerPolicyConfig):
    why_not_exportable = "tracks points outside torch, which a file cannot hold"
    usual_frame_stack = 1
    network_keys = "backbone backbone_pixels lora_rank action_bins camera"

    name: str = "tracevla"
    backbone: str = Field(
        "small",
        pattern=r"^(small|transformers:.+)$",
        description="`small`, or `transformers:MODEL` of the SmolVLM or Idefics3 family.",
    )
    backbone_pixels: int | None = Field(
        None,
        ge=16,
        le=4096,
        description="The side, in pixels, of a pretrained backbone's images. `null`: the "
        "backbone's own.",
    )
    lora_rank: int = Field(
        32, ge=1, le=1024, description="Rank of the LoRA adapters that tune a pretrained backbone."
    )
    instruction: str = Field(
        "do the task", description="The backbone's prompt, for a task that observes no text."
    )
    action_bins: int = Field(
        255, ge=2, le=65_536, description="Bins into which each number of an action is divided."
    )
    camera: str | None = Field(None, description="The image that is traced. `null`: the first.")
    tracker: str = Field(
        "lucas-kanade", description="The point tracker: `lucas-kanade` or `module:Class`."
    )
    traces: int = Field(5, ge=0, le=64, description="Points that are drawn. 0 turns traces off.")
    trace_steps: int = Field(10, ge=2, le=100, description="Frames that a trace spans.")
    grid_side: int = Field(30, ge=2, le=256, description="Points along a side of the search grid.")
    search_every_steps: int = Field(25, ge=1, description="Steps between choices of new points.")
    retry_steps: int = Field(
        6,
        ge=1,
        description="Steps until new points are chosen, when too few of the last ones moved.",
    )
    trace_dropout: float = Field(0.2, ge=0, le=1, description="Share of samples shown no trace.")

    @field_validator("tracker")
    @classmethod
    def _canonical_tracker(cls, name: str) -> str:
        return TRACKERS.canonical_name(name)

    @property
    def window(self) -> Window:
        return Window((0,), 1)

    def traced_camera(self, fields: Fields) -> str:
        return self.camera if self.camera and len(fields) > 1 else next(iter(fields.images))

    def why_unfit(self, fields: Fields) -> str | None:
        image = fields.images and fields.images.get(self.traced_camera(fields))
        if image and image.dtype == "uint8" and image.channels in (1, 3):
            return None
        return "needs a grey or colour uint8 image to draw on, which agent.camera may name"
