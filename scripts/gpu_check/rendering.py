"""What rendering on the learner's GPU costs its updates, frame by frame and as tiles."""

import multiprocessing
import time
from multiprocessing.connection import Connection
from typing import Any

from paceline.bench.children import call_in_child
from paceline.bench.rows import Options

_FRAMES_PER_SECOND = 1600  # What actors and evaluators draw for 400 updates a second of DrQ-v2.
_DRAWERS, _ENVS, _SECONDS = 4, 4, 3.0
_TINY = 1, 2, 0.5
_WAYS = ("one_by_one", "as_tiles")


def _draw_on_request(pipe: Connection, count: int) -> None:
    """Draws in each way that it is sent, no faster than asked, and answers with its rate."""
    from paceline.bench import tiles
    from paceline_actors.gl import prepare_gl

    prepare_gl()
    envs = tiles.cheetahs(count)
    draws = {way: getattr(tiles, way)(envs) for way in _WAYS}
    pipe.send([len(draw()) for draw in draws.values()])  # Each makes its contexts at first use.
    while request := pipe.recv():
        way, most_per_second, seconds = request
        began, frames = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            frames += len(draws[way]())
            time.sleep(max(began + frames / most_per_second - time.monotonic(), 0))
        pipe.send(frames / (time.monotonic() - began))
    envs.close()


def check(options: Options) -> dict[str, Any]:
    import torch

    from paceline.bench.learners import CHEETAH, paper_plan
    from paceline_learner.hardware.tuning import prepare_device
    from paceline_learner.learner import Learner
    from paceline_learner.random_batches import random_batch

    alone = call_in_child("tiles:against_lone_frames", options)
    drawers, envs, seconds = _TINY if options.quick else (_DRAWERS, _ENVS, _SECONDS)
    context, pipes = multiprocessing.get_context("spawn"), []
    for _ in range(drawers):
        ours, theirs = context.Pipe()
        context.Process(target=_draw_on_request, args=(theirs, envs), daemon=True).start()
        theirs.close()  # So that a drawer's crash is an error here, and no endless wait.
        pipes.append(ours)
    device = prepare_device(options.device, 1)
    plan = paper_plan(CHEETAH, "none", {"learner.batch_size": 2} if options.quick else {})
    learner = Learner(plan, CHEETAH, device, 0)
    batches = {"agent": random_batch(CHEETAH, plan.requests(1)["agent"], device)}

    def updates_per_second(least_seconds: float) -> float:
        began, before = time.monotonic(), learner.updates
        while learner.updates == before or time.monotonic() - began < least_seconds:
            for _ in range(1 if options.quick else 10):
                learner.update(batches, 0, 1.0)
            if device.type == "cuda":
                torch.cuda.synchronize()
        return (learner.updates - before) / (time.monotonic() - began)

    updates_per_second(0)  # It compiles.
    for pipe in pipes:
        pipe.recv()
    rates = {"no_rendering": {"updates_per_second": updates_per_second(seconds)}}
    for way in _WAYS:
        for pipe in pipes:
            pipe.send((way, _FRAMES_PER_SECOND / drawers, seconds))
        rates[way] = {"updates_per_second": updates_per_second(seconds)}
        rates[way]["frames_per_second"] = sum(pipe.recv() for pipe in pipes)
    for pipe in pipes:
        pipe.send(None)
    found = {"beside_updates": rates, "alone": alone, "update_path": learner.update_path}
    if alone["largest_pixel_error"]:
        return found | {"problem": f"tiles differ from lone frames: {alone['note']}"}
    shown = (
        f"{rate['updates_per_second']:.0f} {way.replace('_', ' ')}" for way, rate in rates.items()
    )
    return found | {"summary": f"updates/s: {', '.join(shown)} ({alone['renderer']})"}
