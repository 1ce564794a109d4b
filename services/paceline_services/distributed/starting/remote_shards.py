"""Replay shards as Ray actors, for a training loop that is not Paceline's."""

from typing import Any

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.shard import Shard, ShardLayout
from paceline_services.distributed.starting.runtime import is_ray_running


def start_remote_shard(layout: ShardLayout, seed: np.random.SeedSequence) -> Any:
    if not is_ray_running():
        raise InputError("on_ray=True needs a Ray. Use `with paceline.local_ray():`, or ray.init.")
    import ray

    # Ray ignores the strategy of an actor that asks for nothing.
    remote: Any = ray.remote(num_cpus=0, memory=1, scheduling_strategy="SPREAD")
    return remote(Shard).remote(layout, seed)


def call_shards(shards: list[Any], method: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
    """Calls them all at once if they are remote, and in turn if they are here."""
    calls = [
        (getattr(shard, method), given) for shard, given in zip(shards, arguments, strict=True)
    ]
    if isinstance(shards[0], Shard):
        return [function(*given) for function, given in calls]
    import ray

    return ray.get([function.remote(*given) for function, given in calls])
