"""The part of a run's plan that each kind of worker gets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from paceline_actors.tasks import Task
from paceline_learner.plan import LearnerPlan
from paceline_replay.block_writer import PriorityRule
from paceline_replay.columns import Schema
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.pacing import Pace
from paceline_replay.shard import ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.planning.experience import Experience
from paceline_services.planning.gpu_budget import GpuBudget
from paceline_services.planning.seeds import derive_seed


@dataclass(frozen=True)
class ShardPlan:
    """All that a replay shard needs."""

    layout: ShardLayout
    run_seed: int


@dataclass(frozen=True)
class _SharedPlan:
    config: RunConfig
    spec: EnvSpec
    pace: Pace
    schema: Schema

    def seed(self, purpose: str, *indices: int) -> np.random.SeedSequence:
        return derive_seed(self.config.seed, purpose, *indices)


@dataclass(frozen=True)
class ActingPlan(_SharedPlan):
    """All that an actor, an evaluator or the inference server needs."""

    task: Task
    priority_rule: PriorityRule | None  # None if actors give their steps no priorities.
    inherited: Experience  # That of the run's first weights.


@dataclass(frozen=True)
class LearningPlan(_SharedPlan):
    """All that a learner needs. `RunPlan` describes the fields."""

    learner: LearnerPlan
    shards: int
    shard_rows: list[int]
    frame_cache_bytes: int | None
    gpu_budget: GpuBudget | None
    data: Mixture | None
    demonstrations: Mixture | None
    pretrained: Mapping[str, np.ndarray] | None
    initial_weights: Mapping[str, np.ndarray] | None

    @property
    def writes_back(self) -> bool:
        """Whether each update gives replay new priorities, or new values of a column."""
        return self.learner.prioritized or bool(self.schema.writable)

    def data_shards(self, *stream: int) -> list[DatasetShard]:
        """Opens the shards of a run on data. `stream` sets their random numbers apart."""
        assert self.data is not None
        return self.data.shards(lambda index: self.seed("shard", index, *stream), self.schema)

    def importance_exponent(self, global_step: int) -> float:
        replay, warmup = self.config.replay, self.pace.warmup_steps
        span = max(1, (replay.importance_end_step or self.pace.total_steps) - warmup)
        progress = min(max(global_step - warmup, 0) / span, 1.0)
        return replay.importance_start + progress * (
            replay.importance_end - replay.importance_start
        )
