"""A real shard's CPU time for a chunk and for a draw, called directly and called through Ray.

It uses MsPacman's frames, and the sizes of the `throughput` preset. The draws use no frame cache.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from paceline.bench.lone_shard import lone_shard
from paceline.bench.rows import Options, interleave, timed
from paceline.runs.training import check_options
from paceline_actors.envs.factory import make_list
from paceline_replay.block import ENDS_EPISODE, Block
from paceline_replay.sampler import Sampler
from paceline_replay.unpacking import Unpacker
from paceline_services.acting.assembly import make_actor
from paceline_services.acting.player import Player
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.system import machine

_CHUNKS, _DRAWS = 1000, 50


def _throughput_plan() -> RunPlan:
    config = check_options("atari:MsPacman", {"preset": "throughput", "replay.capacity": "200k"})
    return RunPlan.build(config, probe_here(config.task, config.env), machine.memory_bytes())


def _real_chunk(plan: RunPlan) -> Block:
    envs = make_list(plan.task, plan.config.env, [0])
    policy = Player(plan.config.agent, envs.env_spec, np.random.SeedSequence(0))
    actor = make_actor(plan.for_acting, envs, policy, 0, 0)
    while len(actor.outbox) < 3:  # Past the opening tune, when nothing moves.
        actor.step(0, 0)
    actor.outbox[-1].layout[:, ENDS_EPISODE] = True
    return actor.outbox[-1]


def _cpu_clock_of(pid: int) -> int:
    """Returns Linux's number for a process's CPU clock, which is finer than psutil's 10 ms."""
    return ~pid << 3 | 2


def shard_cpu(options: Options, unit: str) -> dict[str, Any]:
    plan = _throughput_plan()
    chunk, numbers, scale = _real_chunk(plan), count(), 0.02 if options.quick else 1
    with lone_shard(plan) as shard:
        from paceline_services.distributed.transport import calls

        def insert(call: Callable[..., list[Any]]) -> None:
            call("insert", [(replace(chunk, number=next(numbers)),)])

        def draw(sampler: Sampler) -> None:
            (batch,) = sampler.sample([plan.learner.requests(1)["agent"]]) or []
            sampler.update_priorities(batch.keys, np.ones(len(batch.keys)))

        ways = [
            partial(way, [shard.handle], whom="the shard")
            for way in (calls.call_each, calls.call_through_ray)
        ]
        # A full shard evicts a chunk for each that it takes, as it does for most of a long run.
        for _ in range(int(scale * plan.config.replay.capacity / chunk.steps)):
            insert(ways[0])
        works = [partial(insert, way) for way in ways]
        if unit == "draws":
            seed, exchanges = np.random.SeedSequence(0), (partial(way, "exchange") for way in ways)
            samplers = (Sampler(Unpacker(plan.facts.spec), 1, own, seed) for own in exchanges)
            works = [partial(draw, sampler) for sampler in samplers]
        assert shard.report is not None
        clock = partial(time.clock_gettime, _cpu_clock_of(shard.report.pid))
        times = int(scale * (_DRAWS if unit == "draws" else _CHUNKS))
        ours, through_ray = (timed(work, times, clock=clock) for work in works)
        row = interleave(ours, through_ray, options.rounds_or(9)).row(f"{unit}/CPU-s")
    note = f"{1000 / row['ours']:.3g} ms against {1000 / row['baseline']:.3g}"
    return row | {"note": note, "chunk_bytes": len(chunk.frames.data)}
