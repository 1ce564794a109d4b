"""What a sweep's jobs would cost on this machine, from a short trial of each kind."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from paceline.sweeps.checks import Size
from paceline.sweeps.job import Job
from paceline.sweeps.trial import Trial, run_trial
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError, RunFailedError
from paceline_services.distributed.starting.gpu_host import GpuHost
from paceline_services.planning.config import RunConfig
from paceline_services.planning.memory import actor_bytes
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.schedule import learner_plan
from paceline_services.planning.task_facts import TaskFacts, probe_in_child

log = logging.getLogger(__name__)
_ANY_MEMORY_BYTES = 10**15
_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Cost:
    """A run's estimated cost. It leaves out start-up, evaluation, and a frame cache that takes what
    a GPU can spare."""

    update_seconds: float
    wall_hours: float
    gpu_hours: float
    core_hours: float
    host_bytes: float
    gpu_bytes: float  # On each GPU.


def plan_anywhere(config: RunConfig, facts: TaskFacts) -> RunPlan:
    """Returns the run's plan for a machine that has all the memory that it could need."""
    return RunPlan.build(config, facts, _ANY_MEMORY_BYTES)


def host_bytes(config: RunConfig, plan: RunPlan | None, trial: Trial) -> float:
    """Returns the host memory of a run's learners, shards and actors. A run on data has no plan."""
    total = config.learner.count * trial.host_bytes
    if plan is not None:
        total += plan.shards * plan.shard_bytes
        total += 0 if config.serial else config.actor.first_count * actor_bytes(config)
    return total


def job_cost(config: RunConfig, size: Size, facts: TaskFacts, trial: Trial) -> Cost:
    """Runs that share a GPU are taken to take turns on it, as processes do without NVIDIA's MPS."""
    learning_seconds, acting_seconds = (size.updates or 0) * trial.update_seconds, 0.0
    if 0 < size.gpus < 1:
        learning_seconds *= int(1 / size.gpus + 1e-9)
    plan = None if config.from_data else plan_anywhere(config, facts)
    if plan is not None:
        actor = config.actor
        step_seconds = (facts.step_wall_seconds or 0) + trial.forward_seconds / actor.first_envs
        actors = max(size.cpus - 1, 1) if actor.is_auto else min(actor.first_count, size.cpus)
        acting_seconds = plan.pace.total_steps * step_seconds / (1 if config.serial else actors)
    stages = (learning_seconds, acting_seconds)
    overlaps = not config.serial and size.cpus + size.gpus > 1
    hours = (max(stages) if overlaps else sum(stages)) / _SECONDS_PER_HOUR
    return Cost(
        trial.update_seconds,
        hours,
        hours * size.gpus,
        hours * size.cpus,
        host_bytes(config, plan, trial),
        trial.gpu_bytes,
    )


class Estimator:
    """Estimates costs by trying each task once, and each learner once for all the tasks that look
    alike to it."""

    def __init__(self, host: GpuHost) -> None:
        self.host = host
        self._known: dict[str, Any] = {}

    def cost(self, config: RunConfig, size: Size) -> Cost | str:
        """Returns the run's cost, or the reason that it cannot be estimated."""
        tried = self.try_run(config, size.settings.get("learner.threads", 1))
        return tried if isinstance(tried, str) else job_cost(config, size, *tried)

    def try_run(self, config: RunConfig, threads: int) -> tuple[TaskFacts, Trial] | str:
        """Returns what was measured of the task and the learner, or the reason that it was not."""
        if not parse_task(config.task).has_simulator:
            return "its observations are known only from its data"
        facts = self._once([config.task, config.env], probe_in_child, config.task, config.env)
        if isinstance(facts, str):
            return facts
        plan, spec = learner_plan(config), facts.spec
        costly = plan.agent.model_dump(exclude={"noise_decay_steps", *plan.agent.schedule_keys})
        learner = plan.learner.model_dump(exclude={"gpu_share"})  # A trial has the whole GPU.
        kind = [costly, plan.aux, learner, config.actor, spec.observation_shape, threads]
        work = partial(self.host.call, run_trial) if plan.learner.on_cuda else run_trial
        trial = self._once(kind, work, config, spec, threads)
        return trial if isinstance(trial, str) else (facts, trial)

    def warn_once(self, message: str) -> None:
        self._once([message], log.warning, "%s", message)

    def _once(self, key: list[Any], work: Callable[..., Any], *arguments: Any) -> Any:
        if repr(key) not in self._known:
            try:
                self._known[repr(key)] = work(*arguments)
            except (InputError, RunFailedError) as error:
                lines = str(error).strip().splitlines()
                self._known[repr(key)] = " ".join(dict.fromkeys([lines[0], lines[-1]]))
        return self._known[repr(key)]


def estimate_costs(
    jobs: list[Job], configs: dict[str, RunConfig], sizes: dict[str, Size], estimator: Estimator
) -> dict[str, dict[str, Cost | str]]:
    """Returns the costs by stage and method, and then by job. `configs` has each run's settings."""
    costs: dict[str, dict[str, Cost | str]] = {}
    for job in jobs:
        label = "/".join(filter(None, (job.stage, job.method))) or job.command
        config = configs.get(job.name)
        cost = estimator.cost(config, sizes[job.name]) if config else f"{job.command} is not tried"
        costs.setdefault(label, {})[job.name] = cost
    return costs
