"""The batches and the pace that follow from a run's settings alone."""

from paceline_learner.plan import LearnerPlan
from paceline_replay.pacing import Pace
from paceline_services.planning.config import RunConfig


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
        held_steps=learner_plan(config).held_steps + config.env.frame_stack,
        fast_learner=not config.serial and config.learner.is_gpu_paced,
    )


def with_schedules(config: RunConfig) -> RunConfig:
    """What follows from its length is written down, so that a run that is extended keeps it."""
    agent = config.agent.fitted_to_run(config.workflow, plan_pace(config).total_updates)
    return config.model_copy(update={"agent": agent})
