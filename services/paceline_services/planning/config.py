"""The settings of a whole run, and the sections that the services own."""

from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from paceline_actors.config import ActorConfig, EnvConfig, EvalConfig
from paceline_actors.tasks import parse_task
from paceline_base.section import Section
from paceline_learner.config import AgentConfig, LearnerConfig
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_replay.config import DataConfig, ReplayConfig

CONFIG_FORMAT = 3
CHECKPOINT_ROOT_VARIABLE = "PACELINE_CHECKPOINT_ROOT"
REQUIRE_GPU_VARIABLE = "PACELINE_REQUIRE_GPU"
REDIS_PASSWORD_VARIABLE = "PACELINE_REDIS_PASSWORD"

_COLLECTING = (
    *("frames", "serial", "actor", "replay", "weights"),
    *("eval.every_frames", "eval.workers"),
)


@dataclass(frozen=True)
class Workflow:
    unused: tuple[str, ...]  # Keys and sections that mean nothing to it.

    def uses(self, key: str) -> bool:
        return key not in self.unused and key.partition(".")[0] not in self.unused


WORKFLOWS = {
    "train": Workflow(("updates", "eval.every_updates")),
    "pretrain": Workflow((*_COLLECTING, "task", "env", "eval", "init_from", "data.share")),
    "imitate": Workflow(_COLLECTING),
    "offline": Workflow((*_COLLECTING, "data.share")),
}


def _holds_secret(url: str) -> bool:
    parts = [urlsplit(link) for link in url.split("::")]
    return any(part.password is not None or part.query for part in parts)


class WeightsConfig(Section):
    store: Literal["auto", "redis", "embedded"] = Field(
        "auto", description="`redis`, `embedded`, or `auto`: Redis if there is one."
    )
    redis_url: str | None = Field(
        None, description="Your own Redis. `null`: start a private `redis-server`."
    )
    publish_every_updates: int = Field(50, ge=1, description="Updates between broadcasts.")
    max_lag_updates: int = Field(
        1000,
        ge=1,
        description="An actor pauses while its weights are more than so many updates old.",
    )

    @field_validator("redis_url")
    @classmethod
    def _plain_redis_url(cls, url: str | None) -> str | None:
        if url is not None and _holds_secret(url):
            raise ValueError(f"remove the password or query, and set {REDIS_PASSWORD_VARIABLE}")
        if url is not None and urlsplit(url).scheme not in ("redis", "rediss", "unix"):
            raise ValueError("expected a URL such as redis://host:6379/0")
        return url

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_lag_updates < self.publish_every_updates:
            raise ValueError("max_lag_updates must be at least publish_every_updates")
        if self.redis_url and self.store == "embedded":
            raise ValueError("redis_url cannot be used with store=embedded")
        return self


class CheckpointConfig(Section):
    every_seconds: float = Field(300.0, gt=0, description="Time between checkpoints.")
    url: str | None = Field(
        None, description="A folder or fsspec URL for this run alone. `null`: the run directory."
    )

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is not None and _holds_secret(url):
            raise ValueError("remove the credentials, and give them through the environment")
        return url


class MetricsConfig(Section):
    host: str = Field(
        "127.0.0.1",
        pattern=r"^[\w.-]+$",
        description="The address on which `/metrics` listens. It has no password.",
    )
    port: int = Field(
        0, ge=0, le=65_535, description="The port on which `/metrics` listens. 0: a free one."
    )


class RecoveryConfig(Section):
    heartbeat_seconds: float = Field(
        180.0, ge=1, description="Seconds of silence after which a worker is replaced."
    )
    startup_seconds: float = Field(600.0, ge=1, description="Time that a worker has to start.")
    max_same_error: int = Field(3, ge=1, description="Repeats of one error that end the run.")
    max_deaths: int = Field(
        10, ge=1, description="Deaths of one worker within ten minutes that end the run."
    )
    report_wait_seconds: float = Field(
        30.0, gt=0, description="A wait of more than so many seconds is logged."
    )


class LogConfig(Section):
    trackers: list[Literal["wandb", "mlflow"]] = Field(
        [], description="`wandb` and `mlflow`, beside the files that every run writes."
    )
    project: str = Field(
        "paceline", min_length=1, description="The trackers' project, or experiment."
    )


class RunConfig(Section):
    format: int = Field(CONFIG_FORMAT, description="The version of this file's format.")
    workflow: str = Field("train", description="`train`, `pretrain`, `imitate` or `offline`.")
    task: str = Field(description="See `paceline tasks`.")
    preset: str = Field(description="See `paceline presets`.")
    seed: int = Field(0, ge=0, description="The seed from which every random stream derives.")
    frames: int = Field(ge=1, description="Simulator frames to collect.")
    updates: int = Field(ge=1, description="Updates to make, when learning from data.")
    encoder: str | None = Field(None, description="A run whose encoder this one starts from.")
    init_from: str | None = Field(None, description="A run whose weights this one starts from.")
    serial: bool = Field(False, description="Runs everything in one process, without Ray.")
    data: DataConfig
    env: EnvConfig
    actor: ActorConfig
    replay: ReplayConfig
    learner: LearnerConfig
    agent: SerializeAsAny[AgentConfig]
    aux: SerializeAsAny[ObjectiveConfig]
    eval: EvalConfig
    weights: WeightsConfig
    checkpoint: CheckpointConfig
    recovery: RecoveryConfig
    metrics: MetricsConfig
    log: LogConfig

    @property
    def episodes_per_mark(self) -> int:
        """Episode n is of task n, counted round and round."""
        return self.eval.episodes * max(len(parse_task(self.task).members), 1)

    def used_settings(self) -> dict[str, Any]:
        """Returns the settings without those that mean nothing to this run."""
        uses, tree = WORKFLOWS[self.workflow].uses, self.model_dump(mode="json")
        for name in ("eval", "data"):
            tree[name] = {key: value for key, value in tree[name].items() if uses(f"{name}.{key}")}
        if not self.data.paths:
            del tree["data"]
        return {name: value for name, value in tree.items() if uses(name)}

    @property
    def from_data(self) -> bool:
        return self.workflow != "train"

    @property
    def has_policy(self) -> bool:
        """Pretraining with objectives alone has only an encoder."""
        return self.agent.name != "none"

    @property
    def uses_simulator(self) -> bool:
        return self.workflow != "pretrain" and parse_task(self.task).has_simulator

    @property
    def evaluation_device(self) -> str:
        """`eval.device`, with `auto` made `cpu` wherever there is nothing to measure.

        A timing on a shared GPU would let the other runs decide how this run's scores round.
        Actors on a GPU may have their simulator there, and then evaluators need a GPU too.
        """
        if self.eval.device == "auto" and self.actor.device == "cuda":
            return "cuda"
        learner = self.learner
        may_use_gpu = learner.on_cuda and learner.gpu_share == 1
        is_open = may_use_gpu and not self.actor.simulated_forward_seconds
        return "cpu" if self.eval.device == "auto" and not is_open else self.eval.device

    @property
    def actor_device(self) -> str:
        """`actor.device`, with `auto` made the learner's in a serial run, and else `cpu`."""
        if self.actor.device != "auto":
            return self.actor.device
        return "cuda" if self.serial and self.learner.on_cuda else "cpu"

    @property
    def uses_ray(self) -> bool:
        return self.learner.count > 1 if self.from_data else not self.serial
