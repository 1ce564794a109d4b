"""Settings of the learner and the agents. Imports no torch, so that bad input fails at once."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from paceline_base.section import Section
from replay.batch import Window

EncoderName = Literal["drqv2", "small", "der", "nature", "simtpr"]

# (channels, kernel, stride) of each unpadded convolution. SimTPR's are its shortcuts.
ENCODER_LAYERS: dict[str, tuple[tuple[int, int, int], ...]] = {
    "drqv2": ((32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1)),
    "small": ((16, 4, 2), (32, 3, 2), (32, 3, 2)),
    "der": ((32, 5, 5), (64, 5, 5)),
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "simtpr": ((32, 3, 3), (64, 2, 2), (64, 2, 2)),
}


def encoded_side(encoder: str, size: int) -> int:
    """The height and width of the last feature map; below 1 if the image is too small."""
    for _, kernel, stride in ENCODER_LAYERS[encoder]:
        size = (size - kernel) // stride + 1
    return size


class LearnerConfig(Section):
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$",
        description="`auto`, `cpu`, `cuda` or `cuda:N`.",
    )
    threads: int | None = Field(None, ge=1, le=256, description="CPU threads. `null`: derived.")
    batch_size: int = Field(256, ge=2, le=65_536, description="Windows in each update.")
    prefetch_batches: int | None = Field(
        None,
        ge=1,
        le=64,
        description="Batches drawn ahead. `null`: 4, or more if updates are fast.",
    )
    frame_cache_gb: float | None = Field(
        None,
        ge=0,
        description="For frames on its device; 0 streams all. `null`: what it can spare.",
    )
    compile: bool | None = Field(None, description="Use `torch.compile`. `null`: on CUDA only.")
    cuda_graph: bool = Field(True, description="On CUDA, replay each update as one graph.")
    tf32: bool = Field(True, description="On CUDA, allow TF32 products and convolutions.")
    bf16: bool = Field(False, description="Run the learner's encoders in bfloat16.")
    simulated_update_seconds: float | None = Field(
        None, gt=0, le=60, description="Sleep instead of learning, to measure the feed."
    )
    rank_every_updates: int = Field(1000, ge=1, description="How often feature rank is measured.")
    rank_states: int = Field(640, ge=1, le=65_536, description="States that it is measured on.")

    @field_validator("device", mode="before")
    @classmethod
    def _lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @property
    def on_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def gpu_index(self) -> int | None:
        """Only if `device` names one."""
        return int(self.device.partition(":")[2]) if ":" in self.device else None


class AgentConfig(Section):
    """On its own, that of pretraining, which has an encoder and no agent."""

    name: str = "none"
    encoder: EncoderName = Field(
        "drqv2", description="`drqv2`, `small`, `der`, `nature` or `simtpr`."
    )
    encoder_trunk: int | None = Field(
        None, ge=2, le=16_384, description="Width of a trunk that ends the encoder. `null`: none."
    )
    encoder_mode: Literal["finetune", "frozen", "reset"] = Field(
        "finetune", description="`finetune`, `frozen`, or `reset`: fine-tune, and reset the heads."
    )
    reset_every_updates: int = Field(40_000, ge=1, description="Updates between those resets.")
    hidden_size: int = Field(1024, ge=1, le=16_384, description="Width of the heads.")
    n_step: int = Field(3, ge=1, le=1000, description="Steps in a return.")
    discount: float = Field(0.99, ge=0, le=1, description="γ, per agent step.")
    learning_rate: float = Field(1e-4, gt=0, description="Of every optimiser of the agent.")
    shift_pixels: int = Field(4, ge=0, le=64, description="Largest random shift.")
    intensity_noise: float = Field(0.0, ge=0, le=0.5, description="Scale of brightness jitter.")
    random_warmup: bool = Field(True, description="Uniform actions during warm-up.")

    @property
    def window(self) -> Window:
        return Window((0, self.n_step), self.n_step)


class DrQV2Config(AgentConfig):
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
    name: str = "rainbow"
    atoms: int = Field(51, ge=2, le=1001, description="Atoms of the return distribution.")
    value_min: float | None = Field(-10.0, description="The lowest atom.")
    value_max: float | None = Field(
        10.0, description="The highest. Both `null`: fitted to the rewards."
    )
    noisy_std: float = Field(0.1, ge=0, description="σ₀ of the noisy layers; 0 makes them plain.")
    actor_epsilons: bool = Field(False, description="Ape-X's fixed ε for each actor.")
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
        return self

    @property
    def value_range(self) -> tuple[float, float] | None:
        """None if it is fitted."""
        if self.value_min is None or self.value_max is None:
            return None
        return self.value_min, self.value_max


class Td3BcConfig(DrQV2Config):
    name: str = "td3bc"
    value_weight: float = Field(2.5, ge=0, description="α: the value's weight beside cloning.")


class CqlConfig(DrQV2Config):
    name: str = "cql"
    penalty_weight: float = Field(1.0, ge=0, description="α: the conservative term's weight.")
    sampled_actions: int = Field(10, ge=1, le=1000, description="From each of its three sources.")


class IqlConfig(DrQV2Config):
    name: str = "iql"
    expectile: float = Field(0.7, gt=0, lt=1, description="Of the values that V fits.")
    inverse_temperature: float = Field(3.0, ge=0, description="β: the factor on advantages.")
    max_weight: float = Field(100.0, gt=0, description="Bound on an action's weight.")


class CloningConfig(AgentConfig):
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


class ProbeConfig(Section):
    max_steps: int = Field(100_000, ge=10, description="Steps used, at most.")
    max_feature_bytes: int = Field(2 * 10**9, ge=10**6, description="Fewer are, if they need more.")
    held_out_share: float = Field(0.2, gt=0, lt=1, description="Of the episodes.")
    epochs: int = Field(50, ge=1, description="Of the probe for discrete actions.")
    iterations: int = Field(300, ge=1, description="Of L-BFGS, in the other probes.")
    rank_states: int = Field(640, ge=2, le=65_536, description="States for the feature rank.")
    max_gap_steps: int = Field(50, ge=1, le=1000, description="Of the similarity plot.")
    seed: int = Field(0, ge=0, description="Of the random encoder, and of what is drawn.")


AGENT_CONFIGS: dict[str, type[AgentConfig]] = {
    "none": AgentConfig,
    "drqv2": DrQV2Config,
    "rainbow": RainbowConfig,
    "td3bc": Td3BcConfig,
    "cql": CqlConfig,
    "iql": IqlConfig,
    "bc": CloningConfig,
    "dt": DecisionTransformerConfig,
}
