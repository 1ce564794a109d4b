"""The policy that an actor explores with, in either runner."""

from learner.policy import NetworkPolicy, SleepingPolicy
from services.planning.plan import RunPlan


def actor_policy(plan: RunPlan, index: int, incarnation: int) -> NetworkPolicy:
    config, spec, seed = plan.config, plan.facts.spec, plan.seed("policy", index, incarnation)
    if seconds := config.actor.simulated_forward_seconds:
        return SleepingPolicy(config.agent, spec, seed, seconds)
    warmup = plan.pace.warmup_steps
    return NetworkPolicy(config.agent, spec, seed, warmup, index, config.actor.count)
