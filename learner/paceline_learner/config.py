"""Settings of the learner and of all agents. It imports no torch, so bad input fails at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from paceline_base.errors import InputError
from paceline_base.section import MethodConfig, Section
from paceline_learner.encoders.config import EncoderConfig
from paceline_replay.ageing import Ageing
from paceline_replay.batch import Window
from paceline_replay.columns import Column, Statistic
from paceline_replay.fields import Fields
from paceline_replay.spec import EnvSpec


class LearnerConfig(Section):
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:(0|[1-9][0-9]?))?)$",
        description="`auto`, `cpu`, `cuda` or `cuda:N`.",
    )
    count: int = Field(
        1, ge=1, le=1024, description="Data-parallel learners, which share each batch."
    )
    gpu_share: float = Field(
        1.0,
        ge=0.01,
        le=1,
        description="The fraction of one GPU, and of its memory, that the run takes.",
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
        description="Gigabytes for frames on the learner's device; 0 streams all. `null`: what "
        "the device can spare.",
    )
    compile: bool | None = Field(None, description="Use `torch.compile`. `null`: on CUDA only.")
    cuda_graph: bool = Field(True, description="Replays each update as one graph, on CUDA.")
    tf32: bool = Field(True, description="Allows TF32 products and convolutions, on CUDA.")
    bf16: bool | Literal["auto"] = Field(
        False,
        description="Run the learner's encoders in bfloat16. `auto`: only on a GPU or a CPU that "
        "has instructions for it.",
    )
    simulated_update_seconds: float | None = Field(
        None, gt=0, le=60, description="Sleep instead of learning, to measure the feed."
    )
    rank_every_updates: int = Field(1000, ge=1, description="How often feature rank is measured.")
    rank_states: int = Field(
        640, ge=1, le=65_536, description="States on which the feature rank is measured."
    )

    @field_validator("device", mode="before")
    @classmethod
    def _lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @property
    def on_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def is_gpu_paced(self) -> bool:
        """Whether updates run on a GPU, or a rehearsal's sleeps stand for one."""
        return self.on_cuda or self.simulated_update_seconds is not None

    @property
    def gpu_index(self) -> int | None:
        """The number of the GPU that `device` names, or None if it names no particular one."""
        return int(self.device.partition(":")[2]) if ":" in self.device else None


class AgentConfig(EncoderConfig, MethodConfig):
    """The settings of an agent. Each field of a subclass is a setting, `agent.NAME`.

    Attributes:
        action_kinds: The actions that the agent can take: `"continuous"`, `"discrete"` or both.
        workflows: The commands that it fits, of `"train"`, `"imitate"` and `"offline"`.
    """

    action_kinds: ClassVar[tuple[str, ...]] = ("continuous", "discrete")
    workflows: ClassVar[tuple[str, ...]] = ("train", "imitate", "offline")
    # For `--init-from`: by another agent's name, what its policy's layers are called in this one's.
    layers_from: ClassVar[dict[str, dict[str, str]]] = {}
    # `--init-from` takes these over: without them the weights would not fit, or not mean the same.
    network_keys: ClassVar[str] = "hidden_size feature_size normalise_rewards"
    # `--init-from` takes only the encoder between agents whose heads are of different kinds.
    head_kind: ClassVar[str] = "plain"
    schedule_keys: ClassVar[tuple[str, ...]] = ("learning_rate_end_update",)  # See `fitted_to_run`.
    usual_frame_stack: ClassVar[int | None] = None  # On data. None: that of the data.
    needs_rewards: ClassVar[bool] = True
    takes_objectives: ClassVar[bool] = True
    why_not_exportable: ClassVar[str | None] = None  # It follows "The policy of NAME".
    shares_features: ClassVar[bool] = False  # Whether its update calls `encode`, for `aux.fused`.

    reset_every_updates: int = Field(
        40_000,
        ge=1,
        description="Updates between resets of the heads, under `encoder_mode=reset`.",
    )
    hidden_size: int = Field(1024, ge=1, le=16_384, description="Width of the heads.")
    n_step: int = Field(3, ge=1, le=1000, description="Steps in a return.")
    discount: float = Field(0.99, ge=0, le=1, description="γ, per agent step.")
    learning_rate: float = Field(
        1e-4, gt=0, description="The learning rate of every optimiser of the agent."
    )
    learning_rate_schedule: Literal["constant", "linear", "cosine"] = Field(
        "constant", description="`constant`, or a `linear` or `cosine` decay. Objectives follow it."
    )
    learning_rate_warmup_updates: int = Field(
        0, ge=0, description="Updates at the start over which the learning rate rises."
    )
    learning_rate_end_update: int | None = Field(
        None,
        ge=1,
        description="The update at which the learning rate's decay ends. `null`: the run's last "
        "update.",
    )
    learning_rate_end_share: float = Field(
        0.0, ge=0, le=1, description="Final learning rate, as a fraction of the initial one."
    )
    shift_pixels: int = Field(4, ge=0, le=64, description="Largest random shift.")
    intensity_noise: float = Field(0.0, ge=0, le=0.5, description="Scale of brightness jitter.")
    random_warmup: bool = Field(True, description="Uniform actions during warm-up.")
    normalise_rewards: bool = Field(
        False,
        description="Updates count rewards in units of their root mean square, so that the "
        "task's own unit does not matter. Presets turn it on for your own tasks.",
    )

    @property
    def window(self) -> Window:
        """The steps of replay that one sample must have."""
        return Window((0, self.n_step), self.n_step)

    def columns(self, spec: EnvSpec) -> dict[str, Column]:
        """Declares, by name, what replay stores with each step beside its action and reward.

        The policy gives the values by `mode.record`, and an update finds them in `batch.columns`.
        """
        return {}

    @property
    def statistics(self) -> dict[str, Statistic]:
        """The means over all of replay that an update finds, by these names, in `batch.columns`."""
        return {}

    @property
    def priority_rule(self) -> Callable[[Sequence[dict[str, Any]]], np.ndarray] | None:
        """A function by which actors give new steps their priorities, in place of the largest.

        It takes an episode's latest steps, oldest first, each a dictionary of `actions`,
        `rewards`, `flags` and the declared columns. It returns a priority for each, or NaN.
        """
        return None

    @property
    def ageing(self) -> Ageing | None:
        """How a step's age lowers its chance of being drawn, or None if it does not."""
        return None

    def learning_rate_share(self, updates: int) -> float:
        """Returns the factor on every learning rate, in the update that follows so many others."""
        warmup, end_share = self.learning_rate_warmup_updates, self.learning_rate_end_share
        if updates < warmup:
            return (updates + 1) / warmup
        if self.learning_rate_schedule == "constant" or self.learning_rate_end_update is None:
            return 1.0
        done = min((updates - warmup) / max(self.learning_rate_end_update - warmup, 1), 1.0)
        is_linear = self.learning_rate_schedule == "linear"
        left = 1 - done if is_linear else (1 + math.cos(math.pi * done)) / 2
        return end_share + (1 - end_share) * left

    @property
    def learns_from_videos(self) -> bool:
        """Whether its update can tell, by `data_rows`, the windows that have no actions."""
        return False

    def why_unfit(self, fields: Fields) -> str | None:
        """Returns what the agent needs and these observations lack, such as "needs an image"."""
        return None

    def without_randomness(self) -> Self:
        """Returns these settings with whatever makes an evaluation's actions random turned off."""
        has_epsilon = hasattr(self, "eval_epsilon")
        return self.model_copy(update={"eval_epsilon": 0.0} if has_epsilon else {})

    def settings_to_continue(self) -> dict[str, Any]:
        """Returns the settings that a run needs, if it starts from weights that were learned under
        these."""
        keys = EncoderConfig.model_fields.keys() - {"encoder_mode"}
        for kind in type(self).__mro__:
            keys |= set(vars(kind).get("network_keys", "").split())
        return self.model_dump(include=keys) | {"random_warmup": False}

    def draw(self, weights: Mapping[str, np.ndarray]) -> dict[str, bytes]:
        """Returns PNG pictures, by name, of what a policy with these weights has learned."""
        return {}

    def fitted_to_run(self, workflow: str, updates: int | None) -> Self:
        """Returns these settings with the `schedule_keys` that follow from a run of so many
        updates, if that number is known."""
        if self.learning_rate_schedule == "constant" or self.learning_rate_end_update:
            return self
        if updates is None:
            raise InputError(
                "A free-running run has no known last update. Set agent.learning_rate_end_update."
            )
        return self.model_copy(update={"learning_rate_end_update": max(updates, 1)})

    def fitted_to_data(self, learning_returns: Callable[[], list[float]]) -> Self:
        """Returns these settings with any that follow from the returns of a dataset's episodes."""
        return self


class ProbeConfig(Section):
    max_steps: int = Field(100_000, ge=10, description="Steps used, at most.")
    max_feature_bytes: int = Field(
        2 * 10**9,
        ge=10**6,
        description="Bytes that the probed features may take. Fewer steps are used if they need "
        "more.",
    )
    held_out_share: float = Field(
        0.2,
        gt=0,
        lt=1,
        description="Fraction of the episodes on which the probes are scored, and not fitted.",
    )
    standardise: bool = Field(
        False, description="Give the action probe features of mean 0 and deviation 1."
    )
    epochs: int = Field(50, ge=1, description="Training epochs of the probe for discrete actions.")
    iterations: int = Field(
        300, ge=1, description="L-BFGS iterations of the probes for rewards and continuous actions."
    )
    rank_states: int = Field(640, ge=2, le=65_536, description="States for the feature rank.")
    max_gap_steps: int = Field(
        50,
        ge=1,
        le=1000,
        description="Largest number of steps between two states in the similarity plot.",
    )
    seed: int = Field(
        0, ge=0, description="Seed of the random encoder, and of the states that are drawn."
    )
