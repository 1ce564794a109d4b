"""How much memory a run's replay and workers need, and whether they fit."""

import math

from paceline_base.errors import InputError
from paceline_replay.shard import ROW_OVERHEAD_BYTES
from paceline_replay.spec import EnvSpec
from paceline_services.planning.cache_budget import require_room
from paceline_services.planning.config import RunConfig
from paceline_services.planning.schedule import learner_plan, plan_pace
from paceline_services.planning.task_facts import TaskFacts

REPLAY_MEMORY_SHARE = 0.7  # The rest is for Ray, networks and simulators.
_LEAST_WORKER_BYTES = 200 * 10**6  # Of its own, once it has imported torch.


class ReplayTooLargeError(InputError):
    """The replay does not fit in the memory that it was planned for."""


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


def bytes_per_step(config: RunConfig, facts: TaskFacts) -> int:
    frame_bytes = facts.frame_bytes if config.replay.compress else math.prod(facts.spec.frame_shape)
    extra_bytes = learner_plan(config).schema(facts.spec).extra_bytes_per_step
    return frame_bytes + ROW_OVERHEAD_BYTES + 2 * extra_bytes


def replay_budget_bytes(
    config: RunConfig, facts: TaskFacts, memory_bytes: int, cache_bytes: int = 0
) -> int:
    """`cache_bytes` is what a frame cache takes of the same memory."""
    replay = config.replay
    # Runs that share a GPU also share its machine, where one must not crowd out the others.
    share = config.learner.gpu_share if config.learner.on_cuda else 1.0
    usable = int(REPLAY_MEMORY_SHARE * share * memory_bytes)
    whole = f"{memory_bytes / 1e9:.2f} GB{f', times learner.gpu_share={share:g}' * (share < 1)}"
    room = f"{usable / 1e9:.2f} GB ({REPLAY_MEMORY_SHARE:.0%} of {whole})"
    step_bytes = bytes_per_step(config, facts)
    if replay.max_bytes is None:
        if replay.capacity * step_bytes > usable:
            raise ReplayTooLargeError(
                f"replay.capacity={replay.capacity} does not fit in memory: at about {step_bytes} "
                f"bytes a step it needs {replay.capacity * step_bytes / 1e9:.2f} GB, and replay "
                f"may use {room}. Set it to {usable // step_bytes} or less, or allow "
                "more with replay.max_bytes."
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


def check_capacity_fits(config: RunConfig, facts: TaskFacts) -> None:
    """Refuses a new run whose `replay.max_bytes` would evict steps before replay is full, since it
    would be reported under a capacity that it never had."""
    replay, step_bytes = config.replay, bytes_per_step(config, facts)
    if config.from_data or replay.max_bytes is None:
        return
    steps = min(replay.capacity, plan_pace(config).total_steps)
    if steps * step_bytes > replay.max_bytes:
        raise InputError(
            f"replay.capacity={replay.capacity} does not fit in replay.max_bytes="
            f"{replay.max_bytes}: this run would hold {steps} steps of about {step_bytes} bytes, "
            "and a frame more for each episode. Set replay.capacity below "
            f"{replay.max_bytes // step_bytes}, or replay.max_bytes above {steps * step_bytes}."
        )


def _check_windows_fit(config: RunConfig, spec: EnvSpec) -> None:
    replay, envs = config.replay, config.actor.first_count * config.actor.first_envs
    window_steps = learner_plan(config).held_steps + spec.frame_stack + 2 * replay.chunk_steps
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
