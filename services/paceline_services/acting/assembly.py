"""Puts a run's players and actors together, for either runner."""

from typing import TYPE_CHECKING, Any

import numpy as np

from paceline_actors.action_sources import Explorer
from paceline_actors.actor import Actor
from paceline_actors.envs.batch import EnvBatch
from paceline_replay.block_writer import BlockWriter
from paceline_replay.spec import EnvSpec
from paceline_services.planning.role_plans import ActingPlan, EvaluationPlan

if TYPE_CHECKING:  # It loads torch, which an actor that asks the inference server never needs.
    from paceline_services.acting.player import Player


def make_player(
    plan: ActingPlan | EvaluationPlan,
    spec: EnvSpec,
    seed: np.random.SeedSequence | None = None,
    warmup_steps: int = 0,
    actor: int = 0,
    actors: int = 1,
) -> "Player":
    """Returns a player of the run's policy. A rehearsal's sleeping policy enters here alone."""
    from paceline_services.acting.player import Player
    from paceline_services.rehearsal.policy import policy_builder

    build_policy = policy_builder(plan.actor)
    return Player(plan.agent, spec, seed, warmup_steps, actor, actors, build_policy)


def make_actor_player(plan: ActingPlan, index: int, incarnation: int) -> "Player":
    """Returns an actor's player, which is on a GPU if the actor's process has a share of one."""
    seed, warmup_steps = plan.seed("policy", index, incarnation), plan.pace.warmup_steps
    player = make_player(plan, plan.spec, seed, warmup_steps, index, plan.actor.first_count)
    if plan.actor_gpu_share:
        from paceline_learner.hardware.tuning import prepare_gpu
        from paceline_services.acting.device_choice import move_or_refuse

        gpu = prepare_gpu(0, plan.learner.tf32, plan.actor_gpu_share)  # Ray shows it only its own.
        move_or_refuse(player, gpu, "actor.device")
    return player


def make_actor(
    plan: ActingPlan,
    envs: EnvBatch,
    player: Explorer,
    index: int,
    incarnation: int,
    state: dict[str, Any] | None = None,
) -> Actor:
    """Returns one of the run's actors. With a `state`, it goes on where a saved one stopped."""
    replay = plan.replay
    writer = BlockWriter(
        *(plan.spec, len(envs), index, incarnation),
        schema=plan.schema,
        shards=replay.shards,
        compress=replay.compress,
        priority_rule=plan.priority_rule,
    )
    block_steps = plan.pace.block_steps(len(envs))
    return Actor(envs, player, writer, block_steps, plan.agent.discount, state)
