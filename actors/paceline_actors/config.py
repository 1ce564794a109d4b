"""Settings of environments, actors and evaluation."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from paceline_actors.distractor_names import NO_DISTRACTORS, canonical_distractors
from paceline_base.errors import InputError
from paceline_base.section import Section

MOST_ACTORS = 4096
MOST_ENVS = 8192  # Of one actor.
_FIRST_AUTO_ACTORS = 2


class EnvConfig(Section):
    size: int = Field(84, ge=8, le=480, description="Height and width of a frame, in pixels.")
    keep_aspect: bool | None = Field(
        None,
        description="`gym:` only: `size` is the shorter side. `null`: all but a lone uint8 image.",
    )
    pixels: bool | None = Field(
        None, description="`false`: the state alone. `true`: a `gym:` task is rendered if need be."
    )
    cameras: list[Annotated[str, BeforeValidator(str)]] = Field(
        [],
        max_length=16,
        description="The cameras to observe, by name or number. `[]`: the task's usual ones.",
    )
    proprio: bool = Field(False, description="Adds the body's own positions to the observation.")
    grayscale: bool = Field(
        False, description="Gives images one grey channel instead of three colour channels."
    )
    frame_stack: int = Field(3, ge=1, le=32, description="Frames in an observation.")
    action_repeat: int = Field(2, ge=1, le=100, description="Simulator frames in an agent step.")
    max_episode_frames: int | None = Field(
        None, ge=1, description="Time limit of an episode. `null`: the task's own."
    )
    success: Literal["last", "any"] | None = Field(
        None,
        description="An episode succeeds if its task says so at its `last` step, or at `any`. "
        "`null`: the benchmark's rule, which is `last` for Gymnasium's `is_success` and `any` for "
        "all else.",
    )
    render: Literal["exact", "fast", "draft"] = Field(
        "exact", description="MuJoCo image quality: `exact`, `fast` or `draft`."
    )
    supersample: int = Field(
        1,
        ge=1,
        le=8,
        description="MuJoCo draws so many times `size`, and squares of pixels are averaged.",
    )
    distractors: Annotated[str, BeforeValidator(canonical_distractors)] = Field(
        NO_DISTRACTORS,
        description="DMC only: `none`, `colours`, `camera`, `background`, or a list of them. They "
        "change the images alone, anew in each episode.",
    )
    protocol: Literal["atari100k", "simtpr", "sticky", "mrq", "btr", "r2d2"] | None = Field(
        None, description="Atari only: `atari100k`, `simtpr`, `sticky`, `mrq`, `btr` or `r2d2`."
    )
    bddl_instruction: bool = Field(
        False,
        description="LIBERO only: the instruction is the BDDL file's sentence, which datasets "
        "before format 3 hold, and not the published one.",
    )
    blank_first_stack: bool = Field(
        False,
        description="Atari only: zeros fill a game's first stack under `mrq` and `btr` too, as "
        "they did in settings before format 3.",
    )
    round_small_images: bool = Field(
        False,
        description="`gym:` only: a uint8 image of few levels stays uint8 when it is shrunk, as "
        "it did in settings before format 3.",
    )
    vectorised: bool = Field(
        False, description="`gym:Id` only: all of an actor's environments are one `make_vec`."
    )
    kwargs: dict[str, Any] = Field(
        {},
        description="Keyword arguments for `gymnasium.make`, EnvPool or ManiSkill, or the settings "
        "of a `simulated:` task.",
    )

    def require_fit_for_vector(self, task: str) -> None:
        """Refuses settings that a vector environment could follow only for all its rows at once."""
        for key, plain in (("action_repeat", 1), ("max_episode_frames", None)):
            if getattr(self, key) != plain:
                raise InputError(
                    f"{task} is a vector environment, which ends its own episodes, so it cannot "
                    f"take env.{key}={getattr(self, key)}. Remove that, and give the environment "
                    "its own setting under env.kwargs."
                )
        self.refuse_kwargs({})

    def refuse_kwargs(self, reasons: dict[str, str]) -> None:
        """Refuses a vector environment's `num_envs`, and each argument that has a reason here."""
        for key, reason in (reasons | {"num_envs": "actor.envs and eval.envs set it."}).items():
            if key in self.kwargs:
                raise InputError(f"Remove env.kwargs.{key}. {reason}")

    @property
    def distractor_kinds(self) -> list[str]:
        return [] if self.distractors == NO_DISTRACTORS else self.distractors.split("+")

    @property
    def clips_atari_rewards(self) -> bool:
        """Whether an agent on Atari learns from the signs of the rewards alone."""
        return self.protocol not in ("mrq", "r2d2")


class SimulatedConfig(Section):
    """The `env.kwargs` of a `simulated:` task."""

    step_seconds: float = Field(0.01, ge=0, le=60, description="The sleep in each agent step.")


class ActorConfig(Section):
    count: Annotated[int, Field(ge=1, le=MOST_ACTORS)] | Literal["auto"] = Field(
        _FIRST_AUTO_ACTORS,
        description="Actor processes. `auto`, the default on a GPU: as many as feed the learner.",
    )
    envs: Annotated[int, Field(ge=1, le=MOST_ENVS)] | Literal["auto"] = Field(
        1,
        description="Environments in each actor, batched. `auto`, the default under "
        "`actor.count=auto`: four on a GPU, else one, and more if that saves cores.",
    )
    core_budget: int | None = Field(
        None, ge=1, description="Cores that `auto` may fill with the whole run. `null`: all."
    )
    cpus: float = Field(
        1.0, ge=0, le=1024, description="CPUs that each actor reserves on a cluster."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto",
        description="Where actors' simulators and policies run. `auto`: `cuda` for a simulator "
        "that gives CUDA tensors, the learner's device in a serial run, and otherwise `cpu`.",
    )
    gpu_share: float | None = Field(
        None,
        ge=0.01,
        le=1,
        description="The fraction of a GPU, and of its memory, that each actor on `cuda` reserves. "
        "`null`: the actors divide a quarter of `learner.gpu_share`.",
    )
    inference: Literal["local", "server"] = Field(
        "local", description="Forward passes: `local`, or batched across actors on a `server`."
    )
    inference_wait_seconds: float = Field(
        0.002, ge=0, le=1, description="How long the server waits for a batch to fill."
    )
    simulated_forward_seconds: float | None = Field(
        None, gt=0, le=60, description="Every policy sleeps and acts at random, for a rehearsal."
    )
    simulated_row_seconds: float = Field(
        0.0, ge=0, le=60, description="A simulated forward pass sleeps this for each further row."
    )

    @property
    def is_auto(self) -> bool:
        """Whether the run chooses its number of actors as it goes."""
        return self.count == "auto"

    @property
    def first_count(self) -> int:
        """The number of actors that a run is planned for, and that a serial run keeps."""
        return _FIRST_AUTO_ACTORS if self.count == "auto" else self.count

    @property
    def first_envs(self) -> int:
        """The environments of an actor that has not been widened. Marks are multiples of it."""
        return 1 if self.envs == "auto" else self.envs

    def simulated_pass_seconds(self, rows: int) -> float:
        """Returns how long a simulated forward pass over so many environments sleeps."""
        return (self.simulated_forward_seconds or 0) + (rows - 1) * self.simulated_row_seconds


class EvalConfig(Section):
    episodes: int = Field(10, ge=1, le=100_000, description="Episodes of each task at each mark.")
    envs: int = Field(
        5, ge=1, le=MOST_ENVS, description="Episodes that an evaluator plays at once."
    )
    workers: int | None = Field(
        None, ge=1, le=1024, description="Evaluator processes. `null`: enough to keep up."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto",
        description="Evaluators' forward passes run on the `cpu`, on the learner's GPU (`cuda`), "
        "or where a measurement finds it better (`auto`).",
    )
    every_frames: int = Field(10_000, ge=1, description="Frames between marks.")
    every_updates: int = Field(
        1000, ge=1, description="Updates between evaluations, when learning from data."
    )
    at_start: bool = Field(
        True, description="Adds an evaluation of the untrained weights, at frame 0."
    )
    video: bool = Field(True, description="Record the first episode of the last mark.")
    random_score: float | None = Field(None, description="The score that reports normalise to 0.")
    expert_score: float | None = Field(
        None, description="The score that reports normalise to 1. `null`: the suite's own scale."
    )

    @model_validator(mode="after")
    def _scale_is_whole(self) -> Self:
        scale = (self.random_score, self.expert_score)
        if scale != (None, None) and (None in scale or scale[0] == scale[1]):
            raise ValueError("give both random_score and expert_score, and let them differ")
        return self
