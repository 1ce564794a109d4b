"""`--runs-per-gpu`: how many of a sweep's runs share one GPU."""

import math
from typing import Annotated, Literal

from pydantic import Field

from paceline.settings.resolve import UserSettings
from paceline.sweeps.cost import Estimator, host_bytes, plan_anywhere
from paceline.sweeps.trial import Trial
from paceline_base.section import Section
from paceline_learner.hardware.gpu_share import Footprint
from paceline_services.distributed.starting.gpu_host import GpuHost
from paceline_services.planning.config import RunConfig
from paceline_services.planning.gpu_budget import GpuBudget
from paceline_services.planning.plan import RunPlan

RunsPerGpu = int | Literal["auto"]
_MOST_AUTO_RUNS = 8
_USABLE_HOST_MEMORY_SHARE = 0.7
_OVERHEAD_CORES = 1.0  # Of a run's learner, shard and driver together.


class _Flag(Section):
    runs_per_gpu: Annotated[int, Field(ge=1, le=100)] | Literal["auto"]


def read_runs_per_gpu(given: int | str) -> RunsPerGpu:
    return UserSettings().validate("", _Flag, {"runs_per_gpu": given}).runs_per_gpu


def _sharing(config: RunConfig, runs: int) -> RunConfig:
    shared = config.learner.model_copy(update={"gpu_share": 1 / runs})
    return config.model_copy(update={"learner": shared})


def runs_that_fit(plan: RunPlan, trial: Trial, host: GpuHost) -> int:
    """Returns how many such runs one GPU's memory, its host's memory and its cores all allow.

    Each run must have room to cache all of its frames, and cores for one actor and its learner.
    """
    config = plan.config
    frames_bytes = sum(plan.shard_rows) * math.prod(plan.facts.spec.frame_shape)
    if config.learner.frame_cache_gb is not None:
        frames_bytes = min(frames_bytes, int(config.learner.frame_cache_gb * 1e9))
    footprint = Footprint(0, int(trial.gpu_bytes), 0)

    def fits_gpu(runs: int) -> bool:
        budget = GpuBudget.of(_sharing(config, runs), plan.facts.spec, footprint, frames_bytes)
        return budget.least_gpu_bytes <= trial.gpu_total_bytes

    actor_cores = 1 if config.actor.is_auto or config.serial else config.actor.first_count
    limits = (
        max(filter(fits_gpu, range(1, _MOST_AUTO_RUNS + 1)), default=1),
        _USABLE_HOST_MEMORY_SHARE * host.memory_bytes_per_gpu / host_bytes(config, plan, trial),
        host.cores_per_gpu / (_OVERHEAD_CORES + actor_cores),
    )
    return max(int(min(limits)), 1)


def with_share(config: RunConfig, runs_per_gpu: RunsPerGpu, estimator: Estimator) -> RunConfig:
    """Returns a run's settings with its share of a GPU. `auto` leaves a share that was given."""
    learner = config.learner
    if not learner.on_cuda or learner.count > 1:
        return config
    if runs_per_gpu == "auto":
        if learner.gpu_share < 1:
            return config
        runs_per_gpu = _measure_runs(config, estimator)
    return _sharing(config, runs_per_gpu)


def _measure_runs(config: RunConfig, estimator: Estimator) -> int:
    if config.from_data:  # What its frames need is known only from data that may not exist yet.
        return 1
    if isinstance(tried := estimator.try_run(config, threads=1), str):
        estimator.warn_once(f"Some runs get a whole GPU, since their trial failed: {tried}")
        return 1
    facts, trial = tried
    return runs_that_fit(plan_anywhere(config, facts), trial, estimator.host)
