"""The policy that an actor explores with, in either runner."""

from paceline_learner.player import Player, SleepingPlayer
from paceline_services.planning.plan import RunPlan


def actor_player(plan: RunPlan, index: int, incarnation: int) -> Player:
    config, spec, seed = plan.config, plan.facts.spec, plan.seed("policy", index, incarnation)
    if config.actor.simulated_forward_seconds:
        return SleepingPlayer(config.agent, spec, seed, config.actor.simulated_pass_seconds)
    warmup = plan.pace.warmup_steps
    return Player(config.agent, spec, seed, warmup, index, config.actor.first_count)
