"""The learner against the textbook updates, in one process and so with one allocator."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from paceline.bench.learners import CHEETAH, MS_PACMAN, SMALL_CHEETAH, paper_plan
from paceline.bench.rows import Options, interleave, timed
from paceline.bench.textbook.drqv2 import TextbookDrQV2
from paceline.bench.textbook.rainbow import TextbookRainbow
from paceline.bench.textbook.replay import TextbookReplay
from paceline.bench.textbook.simtpr import TextbookSimTpr
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.frame_cache import FrameCache
from paceline_learner.hardware.tuning import prepare_device
from paceline_learner.learner import Learner
from paceline_learner.plan import LearnerPlan
from paceline_learner.random_batches import random_batch

Work = Callable[[], object]
_CUDA_CALLS = 30
_SIMTPR_CPU_SEQUENCES = 16  # The published 64 would take the textbook update 10 GB.
_IMPORTANCE_EXPONENT = 0.4


def bench_device(options: Options, default_threads: int | None = None) -> torch.device:
    threads = options.threads or default_threads or torch.get_num_threads()
    return prepare_device(options.device, threads)


def compare_updates(
    options: Options, ours: Work, textbook: Work, cpu_calls: int = 1, **details: Any
) -> dict[str, Any]:
    on_cuda = options.device == "cuda"
    calls = 1 if options.quick else _CUDA_CALLS if on_cuda else cpu_calls

    def finished(update: Work) -> Work:
        def work() -> None:
            for _ in range(calls):
                update()
            if on_cuda:
                torch.cuda.synchronize()

        return work

    first, second = (timed(finished(update), 1, calls) for update in (ours, textbook))
    rates = interleave(first, second, options.rounds_or(5 if calls == 1 else 15))
    device = torch.cuda.get_device_name() if on_cuda else "cpu"
    return rates.row("updates/s", device=device, threads=torch.get_num_threads(), **details)


def textbook_drqv2(batch: DeviceBatch, taco: bool) -> Work:
    textbook = TextbookDrQV2(9, CHEETAH.action_size, taco, batch.rewards.device)
    states, later = (batch.states[offset].contiguous() for offset in (0, 3))
    return lambda: textbook.update(states, batch.actions, batch.rewards, later, 1.0)


def drqv2(options: Options, taco: bool = False, fused: bool = False) -> dict[str, Any]:
    device, size = bench_device(options), 4 if options.quick else 256
    changes: dict[str, Any] = {"learner.batch_size": size, **({"aux.fused": True} if fused else {})}
    plan = paper_plan(CHEETAH, "taco" if taco else "none", changes)
    learner = Learner(plan, CHEETAH, device, 0)
    batch = random_batch(CHEETAH, plan.requests(1)["agent"], device)
    row = compare_updates(
        options, lambda: learner.update({"agent": batch}, 0, 1.0), textbook_drqv2(batch, taco)
    )
    return row | {"update_path": learner.update_path, "note": f"batch {size}"}


def fast(options: Options) -> dict[str, Any]:
    """Times DrQ-v2's update under `fast` and under `cpu`, on the same batch of small images."""
    device = bench_device(options, default_threads=1)  # What a Ray learner gets on two cores.
    plan = paper_plan(SMALL_CHEETAH, "none", {}, preset="fast", device=device.type)
    size = plan.learner.batch_size
    same_batch = {"learner.batch_size": size, "agent.n_step": plan.agent.n_step}
    usual = paper_plan(SMALL_CHEETAH, "none", same_batch, preset="cpu")
    learners = [Learner(each, SMALL_CHEETAH, device, 0) for each in (plan, usual)]
    batches = {"agent": random_batch(SMALL_CHEETAH, plan.requests(1)["agent"], device)}
    ours, theirs = (partial(learner.update, batches, 0, 1.0) for learner in learners)
    row = compare_updates(options, ours, theirs, cpu_calls=20)
    return row | {"update_path": learners[0].update_path, "note": f"batch {size}"}


def rainbow(options: Options) -> dict[str, Any]:
    device = bench_device(options, default_threads=1)  # What a Ray learner gets on two cores.
    plan = paper_plan(MS_PACMAN, "none", {})
    learner = Learner(plan, MS_PACMAN, device, 0)
    textbook = TextbookRainbow(4, MS_PACMAN.action_size, device)
    if all(importlib.util.find_spec(name) for name in ("ale_py", "cv2", "numba", "lz4")):
        ours, theirs = _with_sampling(plan, learner, textbook, 3000 if options.quick else 100_000)
        note = "sampling included"
    else:
        batch = random_batch(MS_PACMAN, plan.requests(1)["agent"], device)
        states, later = (batch.states[offset].contiguous() for offset in (0, 20))
        arguments = (states, batch.actions[:, 0], batch.rewards, later, batch.terminal)
        ours = partial(learner.update, {"agent": batch}, 0, _IMPORTANCE_EXPONENT)
        theirs = partial(textbook.update, *arguments, batch.probabilities.float())
        note = "WITHOUT sampling, which needs ale-py, OpenCV, numba and lz4"
    row = compare_updates(options, ours, theirs, cpu_calls=20)
    return row | {"update_path": learner.update_path, "note": note}


def _with_sampling(
    plan: LearnerPlan, learner: Learner, textbook: TextbookRainbow, steps: int
) -> tuple[Work, Work]:
    from paceline.bench.recordings import Recording

    recording, device = Recording.play(games=3), learner.device
    sampler, request = recording.sampler(steps, plan.horizon_steps), plan.requests(1)["agent"]
    stacker = FrameCache(recording.spec.fields, device)
    games = recording.repeated(steps)
    replay = TextbookReplay(
        np.concatenate([game.frames[:-1, 0] for game in games]),
        np.concatenate([game.actions for game in games]),
        np.concatenate([game.rewards for game in games]),
        np.concatenate([np.arange(len(game.actions))[::-1] == 0 for game in games]),
    )

    def ours() -> None:
        (batch,) = sampler.sample([request]) or []
        batches = {"agent": next(stacker.gather(batch))}
        priorities = learner.update(batches, 0, _IMPORTANCE_EXPONENT).priorities
        sampler.update_priorities(batch.keys, priorities.cpu().numpy())

    def theirs() -> None:
        drawn, arrays = replay.sample(request.size, _IMPORTANCE_EXPONENT)
        _, priorities = textbook.update(*(torch.from_numpy(array).to(device) for array in arrays))
        replay.update_priorities(drawn, priorities.cpu().numpy())

    return ours, theirs


def simtpr(options: Options) -> dict[str, Any]:
    """The objective's own step, which is the whole of a pretraining update."""
    device = bench_device(options)
    size = 2 if options.quick else 64 if device.type == "cuda" else _SIMTPR_CPU_SEQUENCES
    plan = paper_plan(MS_PACMAN, "simtpr", {"agent.encoder": "simtpr", "aux.batch_size": size})
    learner, textbook = Learner(plan, MS_PACMAN, device, 0), TextbookSimTpr(4, device)
    batch = random_batch(MS_PACMAN, plan.requests(1)["aux"], device)
    sequences = torch.stack(list(batch.states.values()), dim=1).contiguous()
    step, path = learner.accelerate(learner.objective_step, (batch,))
    row = compare_updates(options, lambda: step(batch), lambda: textbook.update(sequences))
    return row | {"update_path": path, "note": f"{size} sequences of 11"}
