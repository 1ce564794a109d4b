"""Chooses between the real learner and a rehearsal's, for either runner."""

from collections.abc import Callable

from paceline_replay.sampler import Exchange
from paceline_services.learning.batch_source import BatchSource
from paceline_services.learning.updater import Updater
from paceline_services.planning.role_plans import LearningPlan
from paceline_services.rehearsal.learner import SimulatedBatchSource, SimulatedUpdater


def make_learner_parts(
    plan: LearningPlan,
    exchange: Exchange,
    incarnation: int,
    threads: int,
    on_episode: Callable[[], None] = lambda: None,
) -> tuple[Updater, BatchSource]:
    """Returns a run's updater and batch source. A rehearsal's stand-ins enter here alone."""
    is_real = plan.learner_config.simulated_update_seconds is None
    updater = (Updater if is_real else SimulatedUpdater)(plan, incarnation, threads, on_episode)
    source_class = BatchSource if is_real else SimulatedBatchSource
    return updater, source_class(plan, exchange, incarnation, updater.device)
