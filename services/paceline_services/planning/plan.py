"""Everything that follows from a run's settings and its task. Building one checks that they fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from paceline_actors.first_priorities import PriorityRule
from paceline_actors.tasks import Task, parse_task
from paceline_base.errors import InputError
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODER_LAYERS, encoded_side
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.plan import LearnerPlan
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.fields import Fields
from paceline_replay.pacing import Pace
from paceline_replay.shard import ROW_OVERHEAD_BYTES, ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_services.planning.cache_budget import asked_bytes, cache_budget_bytes, require_room
from paceline_services.planning.config import RunConfig
from paceline_services.planning.experience import Experience
from paceline_services.planning.seeds import derive_seed
from paceline_services.planning.task_facts import TaskFacts

_REPLAY_MEMORY_SHARE = 0.7  # The rest is for Ray, networks and simulators.
_LEAST_WORKER_BYTES = 200 * 10**6  # Of its own, once it has imported torch.


class ReplayTooLargeError(InputError):
    """The replay does not fit in the memory that it was planned for."""


def fitting_agents(workflow: str, discrete: bool) -> list[str]:
    """Returns the built-in agents that fit the workflow and kind of action. The first is the
    default."""
    return [name for name in AGENTS if not _misfit(AGENTS.config_class(name), workflow, discrete)]


def _misfit(agent: type[AgentConfig], workflow: str, discrete: bool, task: str = "") -> str | None:
    actions = "discrete" if discrete else "continuous"
    if workflow not in agent.workflows:
        return f"`paceline {workflow}`"
    return None if actions in agent.action_kinds else f"{task}, whose actions are {actions}"


def check_agent_fits(workflow: str, agent: str, task: str, discrete: bool) -> None:
    if misfit := _misfit(AGENTS.config_class(agent), workflow, discrete, task):
        fitting = " or ".join(fitting_agents(workflow, discrete))
        flag = "--objective" if workflow == "pretrain" else "--aux"
        namesake = f" For the objective, use {flag} {agent}." if agent in OBJECTIVES else ""
        raise InputError(
            f"The agent {agent} does not fit {misfit}. Use --agent {fitting}.{namesake}"
        )


def learner_plan(config: RunConfig) -> LearnerPlan:
    return LearnerPlan(
        config.learner, config.agent, config.aux, config.replay.priority_exponent > 0
    )


def plan_pace(config: RunConfig) -> Pace:
    if config.workflow == "pretrain":  # Nothing is scored.
        return Pace.of_updates(config.updates, config.updates, mark_at_start=False)
    if config.from_data:
        return Pace.of_updates(config.updates, config.eval.every_updates, config.eval.at_start)
    repeat = config.env.action_repeat
    return Pace.plan(
        config.replay,
        batch_size=config.learner.batch_size,
        total_steps=-(-config.frames // repeat),
        mark_every_steps=-(-config.eval.every_frames // repeat),
        mark_at_start=config.eval.at_start,
        actors=config.actor.first_count,
        envs_per_actor=config.actor.first_envs,
        horizon_steps=learner_plan(config).horizon_steps,
        frame_stack=config.env.frame_stack,
        fast_learner=not config.serial and config.learner.is_gpu_paced,
    )


def check_settings(config: RunConfig) -> None:
    """Checks the settings against each other, as far as that needs no simulator."""
    plan_pace(config)
    learner_plan(config)
    if not config.has_policy and config.aux.name == "none":
        raise InputError("Pretraining needs an objective. Add --objective, such as simtpr.")
    if config.aux.name != "none" and not config.agent.takes_objectives:
        raise InputError(
            f"The agent {config.agent.name} freezes its encoder, which an objective would go on "
            "training. Drop the objective, or pretrain with it first and use --encoder."
        )
    if config.data.videos and not (config.from_data and config.agent.learns_from_videos):
        raise InputError(
            f"The agent {config.agent.name} cannot learn from episodes without actions. Drop "
            "data.videos, or use `paceline imitate --agent flare` with its alignment on."
        )
    if config.data.videos and config.aux.name != "none":
        raise InputError("An objective would learn from videos' missing actions. Drop one of them.")
    if config.workflow == "pretrain" and config.agent.encoder_mode != "finetune":
        raise InputError(
            "Pretraining trains the encoder and has no heads. Drop agent.encoder_mode."
        )
    if not config.task.startswith(("gym:", "robot:")) and config.env.pixels is not False:
        _check_image_side(config.agent.encoder, config.env.size, f"env.size={config.env.size}")
    if config.serial and (config.weights.store == "redis" or config.weights.redis_url):
        raise InputError("A serial run keeps its weights in process. Drop the Redis settings.")
    if config.serial and (config.learner.count > 1 or config.actor.inference == "server"):
        raise InputError(
            "A serial run is one process, so it has one learner and no inference server. Drop "
            "--serial, or --learners and actor.inference."
        )
    if config.learner.count > 1 and config.learner.gpu_index is not None:
        raise InputError(
            "Each learner needs a GPU of its own. Use learner.device=cuda, and choose the GPUs "
            "with CUDA_VISIBLE_DEVICES."
        )
    if config.learner.count > 1 and config.learner.gpu_share < 1 and config.learner.on_cuda:
        raise InputError(
            "Several learners need a whole GPU each, since NCCL refuses two on one. Drop "
            "learner.gpu_share, or --learners."
        )
    if config.eval.device == "cuda" and not config.learner.on_cuda:
        raise InputError(
            "eval.device=cuda uses the learner's GPU, and this learner runs on the CPU. Use "
            "eval.device=auto, or learner.device=cuda."
        )


def _check_image_side(encoder: str, side: int, source: str) -> None:
    """Other encoders are tried out, which needs torch."""
    layers = encoder.removesuffix(CROPPED_SUFFIX)
    if layers in ENCODER_LAYERS and encoded_side(layers, side) < 1:
        smallest = next(larger for larger in count(side) if encoded_side(layers, larger) >= 1)
        raise InputError(
            f"{source} is too small for agent.encoder={encoder}. Use {smallest} or more."
        )


def _check_fields(config: RunConfig, fields: Fields) -> None:
    for name, image in fields.images.items():
        for side in (image.height, image.width):
            source = f"The side of {side} pixels that {name} has (see env.keep_aspect)"
            _check_image_side(
                config.agent.encoder,
                side,
                f"env.size={side}" if side == config.env.size else source,
            )
    if reason := config.agent.why_unfit(fields):
        raise InputError(f"The agent {config.agent.name} {reason}. The task has {fields}.")
    for aux in learner_plan(config).objectives.values():
        if reason := aux.why_unfit(fields):
            raise InputError(
                f"The objective {aux.name} {reason}. The task has {fields}. Use one like taco."
            )


def _check_rewards(config: RunConfig, data: Mixture) -> None:
    lacking = [name for name, task in data.tasks.items() if not task.has_rewards]
    if lacking and config.agent.needs_rewards:
        raise InputError(
            f"The data of {lacking[0]} has no rewards, and {config.agent.name} learns from them. "
            "Use `paceline imitate`."
        )


def with_schedules(config: RunConfig) -> RunConfig:
    """What follows from its length is written down, so that a run that is extended keeps it."""
    agent = config.agent.fitted_to_run(config.workflow, plan_pace(config).total_updates)
    return config.model_copy(update={"agent": agent})


def actor_bytes(config: RunConfig) -> int:
    """The least memory that an actor takes. One that asks a server never imports torch."""
    return _LEAST_WORKER_BYTES // (2 if config.actor.inference == "server" else 1)


def check_workers_fit(config: RunConfig, memory_bytes: int) -> None:
    """Refuses a Ray run on one machine whose workers would not fit in its memory."""
    actors = config.actor.first_count
    others = (config.eval.workers or 1) + config.replay.shards + config.learner.count
    if (needed := actors * actor_bytes(config) + others * _LEAST_WORKER_BYTES) > memory_bytes:
        raise InputError(
            f"{actors} actors and {others} other workers need at least {needed / 1e9:.1f} GB, and "
            f"this machine has {memory_bytes / 1e9:.1f} GB. Use fewer of them, with more "
            "actor.envs, or a cluster."
        )


def _step_bytes(config: RunConfig, facts: TaskFacts) -> int:
    frame_bytes = facts.frame_bytes if config.replay.compress else math.prod(facts.spec.frame_shape)
    return frame_bytes + ROW_OVERHEAD_BYTES


def _replay_budget_bytes(
    config: RunConfig, facts: TaskFacts, memory_bytes: int, cache_bytes: int = 0
) -> int:
    """`cache_bytes` is what a frame cache takes of the same memory."""
    replay = config.replay
    # Runs that share a GPU also share its machine, where one must not crowd out the others.
    share = config.learner.gpu_share if config.learner.on_cuda else 1.0
    usable = int(_REPLAY_MEMORY_SHARE * share * memory_bytes)
    whole = f"{memory_bytes / 1e9:.2f} GB{f', times learner.gpu_share={share:g}' * (share < 1)}"
    room = f"{usable / 1e9:.2f} GB ({_REPLAY_MEMORY_SHARE:.0%} of {whole})"
    step_bytes = _step_bytes(config, facts)
    if replay.max_bytes is None:
        if replay.capacity * step_bytes > usable:
            raise ReplayTooLargeError(
                f"replay.capacity={replay.capacity} does not fit in memory: at about {step_bytes} "
                f"bytes a step it needs {replay.capacity * step_bytes / 1e9:.2f} GB, and replay "
                f"may use {room}. Set it to {usable // step_bytes} or less, or set "
                "replay.max_bytes."
            )
        left = usable - replay.capacity * step_bytes
        require_room(config.learner, cache_bytes, left, "beside replay")
        return usable - cache_bytes
    if replay.max_bytes + replay.capacity * ROW_OVERHEAD_BYTES > memory_bytes:
        raise ReplayTooLargeError(
            f"replay.max_bytes={replay.max_bytes} and the index of replay.capacity="
            f"{replay.capacity} do not fit in {memory_bytes / 1e9:.2f} GB of memory. Lower them."
        )
    left = memory_bytes - replay.max_bytes - replay.capacity * ROW_OVERHEAD_BYTES
    require_room(config.learner, cache_bytes, left, "beside replay")
    _check_windows_fit(config, facts.spec)
    return replay.max_bytes


def _check_windows_fit(config: RunConfig, spec: EnvSpec) -> None:
    replay, envs = config.replay, config.actor.first_count * config.actor.first_envs
    window_steps = learner_plan(config).horizon_steps + spec.frame_stack + 2 * replay.chunk_steps
    least = replay.shards * envs * window_steps * (math.prod(spec.frame_shape) + ROW_OVERHEAD_BYTES)
    if replay.max_bytes is not None and replay.max_bytes < least:
        raise InputError(
            f"replay.max_bytes={replay.max_bytes} may not hold a whole window from every "
            f"environment. Set it to {least} or more."
        )


def with_actors(config: RunConfig, spec: EnvSpec, count: int) -> RunConfig:
    """Returns the settings with another number of actors. It raises if replay cannot serve them."""
    scaled = config.model_copy(update={"actor": config.actor.model_copy(update={"count": count})})
    plan_pace(scaled)
    _check_windows_fit(scaled, spec)
    return scaled


@dataclass(frozen=True)
class ShardPlan:
    """All of the plan that a shard needs."""

    layout: ShardLayout
    run_seed: int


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

    @classmethod
    def build(
        cls, config: RunConfig, facts: TaskFacts, memory_bytes: int, data: Mixture | None = None
    ) -> "RunPlan":
        check_agent_fits(config.workflow, config.agent.name, config.task, facts.spec.discrete)
        _check_fields(config, facts.spec.fields)
        if data is not None and config.workflow in ("train", "offline"):
            _check_rewards(config, data)
        data, demonstrations = (data, None) if config.from_data else (None, data)
        replay, learner, pace = config.replay, learner_plan(config), plan_pace(config)
        layout = ShardLayout(
            spec=facts.spec,
            capacity_steps=0 if data else replay.capacity // replay.shards,
            max_bytes=0,
            horizon_steps=learner.horizon_steps,
            priority_exponent=replay.priority_exponent,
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
            usable = int(_REPLAY_MEMORY_SHARE * memory_bytes)
            require_room(config.learner, on_host, usable, "for it in memory")
        else:
            budget = _replay_budget_bytes(config, facts, memory_bytes, on_host)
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
        step_bytes = _step_bytes(self.config, self.facts)
        return min(self.shard_rows[0] * step_bytes, self.shard_layout.max_bytes)

    @property
    def priority_rule(self) -> PriorityRule | None:
        """The rule by which actors give first priorities, or None if they give none."""
        agent = self.config.agent
        if not (getattr(agent, "actor_priorities", False) and self.learner.prioritized):
            return None
        return PriorityRule(agent.n_step, agent.discount, self.learner.horizon_steps)

    @property
    def for_shards(self) -> ShardPlan:
        return ShardPlan(self.shard_layout, self.config.seed)

    @property
    def for_acting(self) -> "RunPlan":
        """Returns the plan without the weights and data that only the learner needs."""
        return replace(self, pretrained=None, initial_weights=None, demonstrations=None, data=None)

    @property
    def tasks_text(self) -> str:
        return ", ".join(self.data.tasks) if self.data else self.config.task

    def seed(self, purpose: str, *indices: int) -> np.random.SeedSequence:
        return derive_seed(self.config.seed, purpose, *indices)

    def importance_exponent(self, global_step: int) -> float:
        replay, warmup = self.config.replay, self.pace.warmup_steps
        span = max(1, (replay.importance_end_step or self.pace.total_steps) - warmup)
        progress = min(max(global_step - warmup, 0) / span, 1.0)
        return replay.importance_start + progress * (
            replay.importance_end - replay.importance_start
        )
