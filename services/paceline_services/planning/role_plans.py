"""The part of a run's plan that each kind of worker gets, with its own sections of the settings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from paceline_actors.config import ActorConfig, EnvConfig, EvalConfig
from paceline_actors.tasks import Task
from paceline_learner.config import AgentConfig, LearnerConfig
from paceline_learner.plan import LearnerPlan
from paceline_replay.block_writer import PriorityRule
from paceline_replay.columns import Schema
from paceline_replay.config import DataConfig, ReplayConfig
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.pacing import Pace
from paceline_replay.shard import ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig, WeightsConfig
from paceline_services.planning.experience import Experience
from paceline_services.planning.gpu_budget import GpuBudget
from paceline_services.planning.gpu_shares import GpuShares
from paceline_services.planning.seeds import derive_seed


@dataclass(frozen=True)
class ShardPlan:
    """All that a replay shard needs."""

    layout: ShardLayout
    run_seed: int


@dataclass(frozen=True)
class EvaluationPlan:
    """All that an evaluator needs, within a run or after it."""

    run_seed: int
    task: str
    env: EnvConfig
    eval: EvalConfig
    agent: AgentConfig
    actor: ActorConfig  # It says whether the policy is a rehearsal's.
    learner: LearnerConfig  # An evaluator may share the learner's GPU.
    gpu_share: float
    data: DataConfig
    episodes_per_mark: int
    uses_simulator: bool
    is_pretraining: bool
    report_wait_seconds: float
    experience: Experience  # No episode is scored that the weights may have learned from.

    @classmethod
    def of(cls, config: RunConfig, experience: Experience) -> "EvaluationPlan":
        return cls(
            *(config.seed, config.task, config.env, config.eval, config.agent, config.actor),
            learner=config.learner,
            gpu_share=GpuShares.of(config).evaluator,
            data=config.data,
            episodes_per_mark=config.episodes_per_mark,
            uses_simulator=config.uses_simulator,
            is_pretraining=config.workflow == "pretrain",
            report_wait_seconds=config.recovery.report_wait_seconds,
            experience=experience,
        )


@dataclass(frozen=True)
class _SharedPlan:
    run_seed: int
    spec: EnvSpec
    pace: Pace
    schema: Schema
    replay: ReplayConfig
    weights: WeightsConfig
    gpu_share: float  # What one process may take of the learner's GPU.

    def seed(self, purpose: str, *indices: int) -> np.random.SeedSequence:
        return derive_seed(self.run_seed, purpose, *indices)


@dataclass(frozen=True)
class ActingPlan(_SharedPlan):
    """All that an actor or the inference server needs."""

    task: Task
    env: EnvConfig
    actor: ActorConfig
    agent: AgentConfig
    learner: LearnerConfig  # The inference server runs on the learner's device.
    priority_rule: PriorityRule | None  # None if actors give their steps no priorities.
    actor_gpu_share: float  # What an actor's own process may take of a GPU. It is 0 on the CPU.


@dataclass(frozen=True)
class LearningPlan(_SharedPlan):
    """All that a learner needs. `RunPlan` describes the fields."""

    learner: LearnerPlan
    has_policy: bool
    startup_seconds: float  # How long a first update may take, since it may compile.
    shards: int
    last_shard_share: float  # Of each batch, if that shard holds videos or demonstrations.
    shard_rows: list[int]
    frame_cache_bytes: int | None
    gpu_budget: GpuBudget | None
    data: Mixture | None
    demonstrations: Mixture | None
    pretrained: Mapping[str, np.ndarray] | None
    initial_weights: Mapping[str, np.ndarray] | None

    @property
    def learner_config(self) -> LearnerConfig:
        return self.learner.learner

    @property
    def writes_back(self) -> bool:
        """Whether each update gives replay new priorities, or new values of a column."""
        return self.learner.prioritized or bool(self.schema.writable)

    def data_shards(self, *stream: int) -> list[DatasetShard]:
        """Opens the shards of a run on data. `stream` sets their random numbers apart."""
        assert self.data is not None
        return self.data.shards(lambda index: self.seed("shard", index, *stream), self.schema)

    def importance_exponent(self, global_step: int) -> float:
        replay, warmup = self.replay, self.pace.warmup_steps
        span = max(1, (replay.importance_end_step or self.pace.total_steps) - warmup)
        progress = min(max(global_step - warmup, 0) / span, 1.0)
        return replay.importance_start + progress * (
            replay.importance_end - replay.importance_start
        )
