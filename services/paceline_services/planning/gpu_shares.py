"""Divides GPUs among the processes of a run, and refuses actors that could get none."""

import math
from dataclasses import dataclass

from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_services.planning.config import RunConfig

_ACTORS_PART = 0.25  # Of `learner.gpu_share`, for all actors together, by default.
_EVALUATORS_PART = 0.25  # Of what such actors leave, since evaluators run their simulator too.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class GpuShares:
    """Holds each role's fraction of one GPU. A process with less than 1 can allocate no more.

    Attributes:
        reserved: What a learner asks of Ray, for itself, its evaluators and any inference server.
        learner: What a learner may take of that, and what the inference server may.
        evaluator: What an evaluator may take of that.
        actor: What each actor asks of Ray, and may take. It is 0 unless it is a process on a GPU.
    """

    reserved: float
    learner: float
    evaluator: float
    actor: float = 0.0

    @classmethod
    def of(cls, config: RunConfig) -> "GpuShares":
        whole, actors = config.learner.gpu_share, config.actor.first_count
        if not config.uses_ray:
            return cls(whole, whole, whole)
        evaluators = (config.eval.workers or 1) * (
            config.has_policy and config.evaluation_device == "cuda"
        )
        if config.actor.device != "cuda":
            processes = 1 + evaluators + (config.actor.inference == "server")
            each = whole / processes if whole < 1 else whole
            return cls(whole, each, each)
        actor = config.actor.gpu_share
        if config.learner.count > 1:  # Each learner keeps a whole GPU.
            actor, reserved = actor or 1 / actors, whole
        elif actor is None:
            actor, reserved = whole * _ACTORS_PART / actors, whole * (1 - _ACTORS_PART)
        else:
            makes_room = whole == 1 and actors * actor < 1 - _ROUNDING
            reserved = whole - actors * actor * makes_room
        for_evaluators = reserved * _EVALUATORS_PART * bool(evaluators)
        return cls(reserved, reserved - for_evaluators, for_evaluators / (evaluators or 1), actor)


def gpus_needed(config: RunConfig) -> float:
    """Returns the part of one GPU that a run's learners and actors take, or the whole GPUs."""
    shares, learners = GpuShares.of(config), config.learner.count
    if not shares.actor:
        return config.learner.on_cuda * learners * shares.reserved
    actors = config.actor.first_count
    if (total := learners * shares.reserved + actors * shares.actor) <= 1 + _ROUNDING:
        return round(total, 6)
    beside_learners = learners * int((1 - shares.reserved) / shares.actor + _ROUNDING)
    return learners + math.ceil((actors - beside_learners) / int(1 / shares.actor + _ROUNDING))


def require_gpus_for_actors(config: RunConfig, gpus: int) -> None:
    """Refuses a run whose actors would wait for ever on a machine with so many GPUs."""
    if (share := GpuShares.of(config).actor) and (needed := gpus_needed(config)) > gpus:
        raise InputError(
            f"This run needs {needed:g} GPUs for {counted(config.learner.count, 'learner')} and "
            f"{counted(config.actor.first_count, 'actor')} with actor.gpu_share={share:g}, and "
            f"torch finds {gpus}. Lower actor.gpu_share or learner.gpu_share, or use fewer."
        )


def check_actor_device(config: RunConfig, simulates_on_gpu: bool) -> None:
    """Refuses settings under which actors, or their simulator, could not have their GPU."""
    actor, learner = config.actor, config.learner
    on_cpu = "let the simulator run on the CPU"
    for key, device in (("actor.device", actor.device), ("eval.device", config.eval.device)):
        if simulates_on_gpu and device == "cpu" and not config.serial:
            raise InputError(
                f"{config.task} gives tensors on a GPU, and a process with {key}=cpu is given "
                f"none. Remove that setting, or {on_cpu}."
            )
    if actor.device != "cuda":
        return
    conflicts = {
        "needs a learner on a GPU. Use learner.device=cuda": not learner.on_cuda,
        "keeps the policy in the actor, so it cannot take actor.inference=server. Remove that": (
            actor.inference == "server"
        ),
        "divides a GPU among a fixed number of actors. Give --actors a number in place of auto": (
            actor.is_auto and not config.serial
        ),
        f"reserves a GPU from Ray, which cannot reserve learner.device={learner.device}. Use "
        "learner.device=cuda, and choose GPUs with CUDA_VISIBLE_DEVICES": (
            learner.gpu_index is not None and not config.serial
        ),
    }
    if conflict := next((text for text, holds in conflicts.items() if holds), None):
        why = f", which {config.task} has since it gives tensors on a GPU," * simulates_on_gpu
        other = on_cpu if simulates_on_gpu else "use actor.device=cpu"
        raise InputError(f"actor.device=cuda{why} {conflict}, or {other}.")
