"""Builds the learner before a run starts, if only that can tell whether its parts fit each other,
or whether it fits its GPU."""

import logging
import traceback
from dataclasses import replace

from paceline_base.errors import InputError, RunFailedError
from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODER_LAYERS
from paceline_services.planning.gpu_shares import require_gpus_for_actors
from paceline_services.planning.plan import RunPlan
from paceline_services.system import machine

log = logging.getLogger(__name__)
_POLICY_PREFIX = "agent.acting."


def try_building(plan: RunPlan, is_gpu_here: bool) -> RunPlan:
    """Raises if the learner cannot work. A GPU run's plan comes back with the learner's size."""
    _check_parts(plan)
    if not plan.config.learner.on_cuda:
        return plan
    if is_gpu_here:
        require_gpus_for_actors(plan.config, len(machine.gpu_ids()))
    from paceline_learner.footprint import measure_footprint

    plan = replace(plan, footprint=measure_footprint(plan.learner, plan.facts.spec))
    gpu_bytes = is_gpu_here and machine.gpu_memory_bytes(plan.config.learner.gpu_index or 0)
    if gpu_bytes and plan.gpu_budget:
        plan.gpu_budget.require_fit(gpu_bytes)
    return plan


def _check_parts(plan: RunPlan) -> None:
    agent = plan.config.agent
    loads_more = any(isinstance(value, str) and ":" in value for _, value in agent)
    is_built_in = agent.encoder.removesuffix(CROPPED_SUFFIX) in ENCODER_LAYERS
    is_known = is_built_in and not (agent.encoder_kwargs or loads_more)
    if is_known and plan.initial_weights is None:
        return  # Which spares the driver the import of torch.
    import torch

    from paceline_learner.learner import Learner

    try:
        with torch.random.fork_rng(devices=[]):
            learner = Learner(
                plan.learner, plan.facts.spec, torch.device("cpu"), 0, plan.pretrained
            )
    except InputError:
        raise
    except Exception as error:
        problem = f"The learner cannot be built: {type(error).__name__}: {error}"
        raise RunFailedError(f"{problem}\n\n{traceback.format_exc()}") from error
    if plan.initial_weights is not None:
        fresh = [
            n for n in learner.start_from(plan.initial_weights) if n.startswith(_POLICY_PREFIX)
        ]
        if parts := sorted({name.removeprefix(_POLICY_PREFIX).partition(".")[0] for name in fresh}):
            log.warning(
                "%s has no weights that carry over to the policy's %s, which start untrained.",
                *(plan.config.init_from, ", ".join(parts)),
            )
