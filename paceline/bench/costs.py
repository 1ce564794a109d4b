"""CPU time of each unit of traffic, in the process that would have to serve all of it.

It uses a real Ray shard, a real Redis, MsPacman's frames and the `throughput` preset's sizes.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import psutil

from paceline.bench.lone_shard import lone_shard
from paceline.runs.training import check_options
from paceline_actors.envs.factory import make_list
from paceline_learner.agents.registry import make_policy
from paceline_learner.state import to_arrays
from paceline_replay.block import ENDS_EPISODE, Block
from paceline_replay.pacing import Pacer, Progress
from paceline_replay.sampler import Sampler
from paceline_replay.unpacking import Unpacker
from paceline_services.acting.assembly import make_actor
from paceline_services.acting.player import Player
from paceline_services.pacing.channel import Allowances, PacingChannel
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.store.redis_server import RedisServer
from paceline_services.store.redis_store import RedisStore
from paceline_services.system import machine
from paceline_services.weights.blob import Version, encode_weights
from paceline_services.weights.channel import WeightsChannel


def cpu_ms(work: Callable[[], object], times: int, **servers: psutil.Process) -> dict[str, float]:
    processes = {"caller": psutil.Process(), **servers}
    work()
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    for _ in range(times):
        work()
    return {
        name: round(1000 * (sum(process.cpu_times()[:2]) - before[name]) / times, 3)
        for name, process in processes.items()
    }


def real_chunk(plan: RunPlan) -> Block:
    envs = make_list(plan.task, plan.config.env, [0])
    policy = Player(plan.config.agent, envs.env_spec, np.random.SeedSequence(0))
    actor = make_actor(plan.for_acting, envs, policy, 0, 0)
    while len(actor.outbox) < 3:  # Past the opening tune, when nothing moves.
        actor.step(0, 0)
    actor.outbox[-1].layout[:, ENDS_EPISODE] = True
    return actor.outbox[-1]


def shard_costs(plan: RunPlan) -> dict[str, object]:
    chunk, numbers = real_chunk(plan), count()
    with lone_shard(plan) as shard:
        from paceline_services.distributed.transport.messages import Control

        assert shard.report is not None
        process, control = psutil.Process(shard.report.pid), Control()

        def insert() -> None:
            shard.proxy.insert(replace(chunk, number=next(numbers)))

        def exchange(calls: list[tuple]) -> list:
            return [shard.proxy.exchange(*calls[0])]

        sampler = Sampler(Unpacker(plan.facts.spec), 1, exchange, np.random.SeedSequence(0))

        def draw() -> None:
            for batch in sampler.sample([plan.learner.requests(1)["agent"]]) or []:
                sampler.update_priorities(batch.keys, np.ones(len(batch.keys)))

        return {
            "chunk_steps": chunk.steps,
            "chunk_bytes": len(chunk.frames.data),
            "chunk_ms": cpu_ms(insert, 1000, shard=process),
            "batch_ms": cpu_ms(draw, 100, shard=process),
            "poll_ms": cpu_ms(lambda: (shard.ask(control), shard.receive()), 500),
        }


def store_costs(plan: RunPlan) -> dict[str, object]:
    server = RedisServer("127.0.0.1")
    try:
        store, redis = RedisStore(server.address), psutil.Process(server.process.pid)
        publisher, channel = WeightsChannel(store, "costs"), PacingChannel(store, "costs")
        weights = to_arrays(make_policy(plan.config.agent, plan.facts.spec).state_dict())
        blob = encode_weights(Version(0, 0), weights)
        reader = WeightsChannel(RedisStore(server.address), "costs", maps_files=False)
        for _ in range(2):  # The store gets them once an actor has asked.
            publisher.publish_weights(Version(0, 0), weights)
            reader.fetch_weights(dict)
        costs = {
            "weights_bytes": len(blob),
            "pull_ms": cpu_ms(partial(reader.fetch_weights, dict), 60, redis=redis),
        }
        for actors in (100, 1000):
            pacer, roster = Pacer(plan.pace), dict.fromkeys(range(actors), 0)
            for actor in roster:
                channel.report_progress(actor, Progress(0, 10**6, 10**6))

            def pace(pacer: Pacer, roster: dict[int, int]) -> None:
                pacer.observe(roster, channel.read_progress())
                pacer.grant(10**5, 10**5, 0, 0)
                channel.publish_allowances(Allowances(10**5, 0, {0: pacer.allowances[0]}), [0])

            costs[f"pacing_round_ms_{actors}"] = cpu_ms(
                partial(pace, pacer, roster), 100, redis=redis
            )
            costs[f"sync_ms_{actors}"] = cpu_ms(
                lambda: (channel.read_allowance(0), reader.newest_version()), 2000, redis=redis
            )
        return costs
    finally:
        server.stop()


def throughput_plan() -> RunPlan:
    config = check_options("atari:MsPacman", {"preset": "throughput", "replay.capacity": "200k"})
    return RunPlan.build(config, probe_here(config.task, config.env), machine.memory_bytes())


def main() -> None:
    plan = throughput_plan()
    print(json.dumps(shard_costs(plan) | store_costs(plan), indent=1))


if __name__ == "__main__":
    main()
