"""What a sweep's jobs would cost on this machine, from a short trial of each kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from actors.tasks import parse_task
from paceline.sweeps.checks import Size, resolve_run
from paceline.sweeps.grid import RUN_COMMANDS, Job
from paceline.sweeps.trial import Trial, run_trial
from paceline_base.errors import InputError, RunFailedError
from services.planning.config import RunConfig
from services.planning.plan import RunPlan, actor_bytes, learner_plan
from services.planning.task_facts import TaskFacts, probe_in_child

_ANY_MEMORY_BYTES = 10**15
_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Cost:
    """Without start-up, evaluation, and a frame cache that takes what a GPU can spare."""

    update_seconds: float
    wall_hours: float
    gpu_hours: float
    core_hours: float
    host_bytes: float
    gpu_bytes: float  # On each GPU.


def job_cost(config: RunConfig, size: Size, facts: TaskFacts, trial: Trial) -> Cost:
    learning_seconds, acting_seconds = (size.updates or 0) * trial.update_seconds, 0.0
    host_bytes = config.learner.count * trial.host_bytes
    if not config.from_data:
        plan, actor = RunPlan.build(config, facts, _ANY_MEMORY_BYTES), config.actor
        step_seconds = (facts.step_wall_seconds or 0) + trial.forward_seconds / actor.envs
        actors = 1 if config.serial else min(actor.count, size.cpus)
        acting_seconds = plan.pace.total_steps * step_seconds / actors
        host_bytes += plan.shards * plan.shard_bytes
        host_bytes += 0 if config.serial else actor.count * actor_bytes(config)
    stages = (learning_seconds, acting_seconds)
    overlaps = not config.serial and size.cpus + size.gpus > 1
    hours = (max(stages) if overlaps else sum(stages)) / _SECONDS_PER_HOUR
    return Cost(
        trial.update_seconds,
        hours,
        hours * size.gpus,
        hours * size.cpus,
        host_bytes,
        trial.gpu_bytes,
    )


class _Estimator:
    """It tries each task once, and each learner once for all the tasks that look alike to it."""

    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def cost(self, job: Job, size: Size) -> Cost | str:
        """Or why it has none."""
        if job.command not in RUN_COMMANDS:
            return f"{job.command} is not tried"
        config = resolve_run(job)
        if not parse_task(config.task).has_simulator:
            return "its observations are known only from its data"
        facts = self._once([config.task, config.env], probe_in_child, config.task, config.env)
        if isinstance(facts, str):
            return facts
        plan, threads = learner_plan(config), size.settings["learner.threads"]
        costly = plan.agent.model_dump(exclude={"noise_decay_steps", *plan.agent.schedule_keys})
        kind = [costly, plan.aux, plan.learner, config.actor, facts.spec.observation_shape, threads]
        trial = self._once(kind, run_trial, config, facts.spec, threads)
        return trial if isinstance(trial, str) else job_cost(config, size, facts, trial)

    def _once(self, key: list[Any], work: Callable[..., Any], *arguments: Any) -> Any:
        if repr(key) not in self._known:
            try:
                self._known[repr(key)] = work(*arguments)
            except (InputError, RunFailedError) as error:
                lines = str(error).strip().splitlines()
                self._known[repr(key)] = " ".join(dict.fromkeys([lines[0], lines[-1]]))
        return self._known[repr(key)]


def estimate_costs(jobs: list[Job], sizes: dict[str, Size]) -> dict[str, dict[str, Cost | str]]:
    """By stage and method, and then by job."""
    estimator, costs = _Estimator(), dict[str, dict[str, Cost | str]]()
    for job in jobs:
        label = "/".join(filter(None, (job.stage, job.method))) or job.command
        costs.setdefault(label, {})[job.name] = estimator.cost(job, sizes[job.name])
    return costs
