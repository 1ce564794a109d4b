"""Everything that follows from a run's settings and its task. Building one checks that they fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from paceline_actors.tasks import Task, parse_task
from paceline_learner.hardware.gpu_share import UNMEASURED, Footprint
from paceline_learner.plan import LearnerPlan
from paceline_replay.block_writer import PriorityRule
from paceline_replay.columns import Schema
from paceline_replay.config import ReplayConfig
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.pacing import Pace
from paceline_replay.shard import ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_services.planning.cache_budget import asked_bytes, cache_budget_bytes, require_room
from paceline_services.planning.checks import (
    check_agent_fits,
    check_columns,
    check_fields,
    check_rewards,
)
from paceline_services.planning.config import RunConfig, WeightsConfig
from paceline_services.planning.experience import Experience
from paceline_services.planning.gpu_budget import GpuBudget
from paceline_services.planning.gpu_shares import GpuShares, check_actor_device
from paceline_services.planning.memory import (
    REPLAY_MEMORY_SHARE,
    bytes_per_step,
    replay_budget_bytes,
)
from paceline_services.planning.role_plans import (
    ActingPlan,
    EvaluationPlan,
    LearningPlan,
    ShardPlan,
)
from paceline_services.planning.schedule import learner_plan, plan_pace
from paceline_services.planning.task_facts import TaskFacts


@dataclass(frozen=True)
class RunPlan:
    config: RunConfig
    facts: TaskFacts
    task: Task
    pace: Pace
    learner: LearnerPlan
    shard_layout: ShardLayout
    shard_rows: list[int]  # The most that each shard will hold in this run.
    frame_cache_bytes: int | None  # None: what the GPU can spare.
    data: Mixture | None = None
    pretrained: Mapping[str, np.ndarray] | None = None  # The encoder's first weights.
    initial_weights: Mapping[str, np.ndarray] | None = None  # Of any of the learner's modules.
    demonstrations: Mixture | None = None  # Mixed into online batches, as one more shard.
    inherited: Experience = field(default_factory=Experience)  # That of the first weights.
    spreads_shards: bool = False  # Over a cluster's nodes, since no one of them has the memory.
    footprint: Footprint = UNMEASURED  # Of the learner. It is measured only for a GPU.

    @classmethod
    def build(
        cls, config: RunConfig, facts: TaskFacts, memory_bytes: int, data: Mixture | None = None
    ) -> "RunPlan":
        check_agent_fits(config.workflow, config.agent.name, config.task, facts.spec.discrete)
        check_fields(config, facts.spec.fields)
        check_actor_device(config, facts.is_on_gpu and not config.from_data)
        if data is not None and config.workflow in ("train", "offline"):
            check_rewards(config, data)
        check_columns(config, schema := learner_plan(config).schema(facts.spec), data)
        data, demonstrations = (data, None) if config.from_data else (None, data)
        replay, learner, pace = config.replay, learner_plan(config), plan_pace(config)
        layout = ShardLayout(
            spec=facts.spec,
            capacity_steps=0 if data else replay.capacity // replay.shards,
            max_bytes=0,
            horizon_steps=learner.horizon_steps,
            priority_exponent=replay.priority_exponent,
            schema=schema,
            burn_in_steps=learner.burn_in_steps,
            ageing=ageing.of_one_shard(replay.shards) if (ageing := config.agent.ageing) else None,
        )
        if data:
            rows = data.rows_by_shard
        else:
            most_steps = min(layout.capacity_steps, pace.total_steps)
            rows = [replace(layout, capacity_steps=most_steps).slots] * replay.shards
            rows += demonstrations.rows_by_shard if demonstrations else []
        whole_bytes = sum(rows) * math.prod(facts.spec.frame_shape)
        # A CPU's default is small, and comes out of the share that replay never gets.
        on_host = 0 if config.learner.on_cuda else asked_bytes(config.learner, whole_bytes)
        on_host *= config.learner.count
        if data:
            usable = int(REPLAY_MEMORY_SHARE * memory_bytes)
            require_room(config.learner, on_host, usable, "for it in memory")
        else:
            budget = replay_budget_bytes(config, facts, memory_bytes, on_host)
            layout = replace(layout, max_bytes=budget // replay.shards)
        cache = cache_budget_bytes(config, whole_bytes, memory_bytes)
        task = parse_task(config.task)
        return cls(
            config,
            facts,
            task,
            pace,
            learner,
            layout,
            rows,
            cache,
            data,
            demonstrations=demonstrations,
        )

    def inheriting(self, experience: Experience) -> "RunPlan":
        """Returns the plan for weights with this experience, which holds out nothing they saw."""
        if self.data is None:
            return replace(self, inherited=experience)
        data = self.data.for_weights_that_saw(experience.may_have_seen)
        return replace(self, inherited=experience, data=data, shard_rows=data.rows_by_shard)

    def experience_after(self, updates: int, frames: int = 0) -> Experience:
        """Returns what this run's weights have learned from, once it has come so far."""
        own = Experience(frames, updates=updates)
        if data := self.data or self.demonstrations:
            steps = sum(entry.steps for entry in data.entries)
            own = replace(own, data_steps=steps, episodes=data.learned_identities)
        return self.inherited + own

    @property
    def shards(self) -> int:
        return len(self.data.rows_by_shard) if self.data else self.config.replay.shards

    @property
    def shard_bytes(self) -> int:
        """What a full shard is expected to take."""
        step_bytes = bytes_per_step(self.config, self.facts)
        return min(self.shard_rows[0] * step_bytes, self.shard_layout.max_bytes)

    @property
    def schema(self) -> Schema:
        return self.shard_layout.schema

    @property
    def gpu_budget(self) -> GpuBudget | None:
        if not self.config.learner.on_cuda:
            return None
        cache_bytes = self.frame_cache_bytes or 0
        return GpuBudget.of(self.config, self.facts.spec, self.footprint, cache_bytes)

    @property
    def for_shards(self) -> ShardPlan:
        return ShardPlan(self.shard_layout, self.config.seed)

    @property
    def _shared_fields(
        self,
    ) -> tuple[int, EnvSpec, Pace, Schema, ReplayConfig, WeightsConfig, float]:
        config = self.config
        sections = (config.replay, config.weights, GpuShares.of(config).learner)
        return config.seed, self.facts.spec, self.pace, self.schema, *sections

    @property
    def for_acting(self) -> ActingPlan:
        compute = self.config.agent.priority_rule if self.learner.prioritized else None
        rule = PriorityRule(compute, self.learner.horizon_steps) if compute else None
        config = self.config
        sections = (config.env, config.actor, config.agent, config.learner)
        return ActingPlan(
            *self._shared_fields, self.task, *sections, rule, GpuShares.of(config).actor
        )

    @property
    def for_evaluation(self) -> EvaluationPlan:
        return EvaluationPlan.of(self.config, self.inherited)

    @property
    def for_learning(self) -> LearningPlan:
        data = self.config.data
        return LearningPlan(
            *self._shared_fields,
            learner=self.learner,
            has_policy=self.config.has_policy,
            startup_seconds=self.config.recovery.startup_seconds,
            shards=self.shards,
            last_shard_share=data.share if data.videos or self.demonstrations else 0.0,
            shard_rows=self.shard_rows,
            frame_cache_bytes=self.frame_cache_bytes,
            gpu_budget=self.gpu_budget,
            data=self.data,
            demonstrations=self.demonstrations,
            pretrained=self.pretrained,
            initial_weights=self.initial_weights,
        )

    @property
    def tasks_text(self) -> str:
        return ", ".join(self.data.tasks) if self.data else self.config.task
