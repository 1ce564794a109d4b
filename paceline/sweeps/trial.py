"""Times a run's updates on random batches, and sees how much memory they take."""

import math
import resource
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np

from paceline.settings.reading import Flat, flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline_base.errors import InputError
from paceline_learner.plan import LearnerPlan
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.planning.schedule import learner_plan
from paceline_services.system.child_calls import call_in_new_process

_TIMED_SECONDS = 2.0
_MOST_CPU_STATES = 192  # A published batch may take a CPU minutes, and all of its memory.


@dataclass(frozen=True)
class Trial:
    update_seconds: float
    host_bytes: float
    gpu_bytes: float
    forward_seconds: float = 0.0  # Of one actor's environments, on one core.
    gpu_total_bytes: float = 0.0  # All the memory of the GPU that it ran on.


def _gpu_seconds(work: Callable[[], object]) -> float:
    """Returns the mean time of a call, until the GPU has done what it queued."""
    import torch

    work()  # The first may compile.
    torch.cuda.synchronize()
    calls, began = 0, time.perf_counter()
    while calls < 2 or time.perf_counter() - began < _TIMED_SECONDS:
        work()
        calls += 1
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / calls


def _thread_seconds(work: Callable[[], object], least_seconds: float) -> float:
    """Returns this thread's usual CPU time for a call, which other programs' load leaves alone.

    Calls are timed in pairs, since many agents do more in every second update. The median leaves
    out those that compile.
    """
    pairs, began = list[float](), time.perf_counter()
    while len(pairs) < 2 or time.perf_counter() - began < least_seconds:
        before = time.thread_time()
        work()
        work()
        pairs.append(time.thread_time() - before)
    return median_low(pairs) / 2


def _cpu_seconds(work: Callable[[], object], threads: int) -> float:
    """Returns the time of a call on so many free cores, even if none is free now."""
    from paceline_learner.hardware.tuning import one_thread

    with one_thread():
        alone = _thread_seconds(work, _TIMED_SECONDS)
    # On busy cores, threads spend CPU time on waiting for each other. One thread bounds that.
    return min(alone, _thread_seconds(work, _TIMED_SECONDS)) if threads > 1 else alone


def run_trial(config: RunConfig, spec: EnvSpec, threads: int) -> Trial:
    """Tries the run's update in a process of its own, whose peak memory is the learner's."""
    settings = flatten(config.used_settings(), "the settings")
    arguments = (config.task, settings, spec.to_json(), threads)
    return Trial(**call_in_new_process("its trial", f"{__name__}:answer", *arguments))


def answer(
    task: str, settings: Flat, stored_spec: dict[str, Any], threads: int
) -> dict[str, float]:
    request, spec = UserSettings(Layer(None, settings)), EnvSpec.from_json(stored_spec)
    request.implied["task"] = task  # Pretraining has it from its data.
    config = request.assemble(spec.discrete)
    acting_envs = 0 if config.from_data else config.actor.first_envs
    return asdict(try_updates(learner_plan(config), spec, threads, acting_envs))


def try_updates(plan: LearnerPlan, spec: EnvSpec, threads: int, acting_envs: int) -> Trial:
    import torch

    from paceline_learner.agents.base import Agent
    from paceline_learner.hardware.tuning import one_thread, prepare_device
    from paceline_learner.learner import Learner
    from paceline_learner.random_batches import random_batch
    from paceline_services.acting.player import Player

    device = prepare_device(plan.learner.device, threads, plan.learner.tf32)
    learner, requests = Learner(plan, spec, device, 0), plan.requests(1, measures_rank=False)
    if type(learner.agent).use_data is not Agent.use_data:
        raise InputError(f"{plan.agent.name} cannot update without its data")
    on_cuda = device.type == "cuda"

    def measure(share: float) -> list[float]:
        """Measures an update on this share of each batch."""
        batches = {
            name: random_batch(
                spec,
                replace(asked, size=max(2, math.ceil(share * asked.size))),
                device,
                plan.schema(spec),
            )
            for name, asked in requests.items()
        }
        update = partial(learner.update, batches, 0, 1.0)
        seconds = _gpu_seconds(update) if on_cuda else _cpu_seconds(update, threads)
        host_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [seconds, host_bytes, torch.cuda.max_memory_reserved() if on_cuda else 0]

    states = sum(asked.size * len(asked.window.keys) for asked in requests.values())
    if on_cuda or (share := _MOST_CPU_STATES / states) >= 1:
        trial = Trial(*measure(1))
    else:
        smaller, larger = np.array([measure(share / 2), measure(share)])
        growth = (larger - smaller).clip(min=0) / (share / 2)
        trial = Trial(*(larger + (1 - share) * growth).tolist())
    if on_cuda:
        trial = replace(trial, gpu_total_bytes=torch.cuda.mem_get_info(device)[1])
    if not acting_envs:
        return trial
    player = Player(plan.agent, spec)
    stacks = np.zeros((acting_envs, *spec.observation_shape), np.uint8)
    with one_thread():
        seconds = _thread_seconds(lambda: player.explore(stacks, 0), _TIMED_SECONDS / 10)
    return replace(trial, forward_seconds=seconds)
