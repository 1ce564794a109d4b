"""A real shard in a Ray of its own, with no run around it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from paceline_services.distributed.starting.runtime import local_ray
from paceline_services.planning.plan import RunPlan

if TYPE_CHECKING:
    from paceline_services.distributed.supervising.worker import Worker


@contextmanager
def lone_shard(plan: RunPlan) -> Iterator["Worker"]:
    with local_ray() as cluster:  # It must be the first to import Ray.
        from paceline_services.distributed.supervising.worker import Worker
        from paceline_services.distributed.transport.messages import Assignment, Control

        assignment = Assignment(plan.for_shards, "bench", "shard", 0, 0, 1, tuple(sys.path))
        shard = Worker(assignment, {}, cluster.driver_node, cluster.driver_node)
        while not (shard.ask(Control()) and (report := shard.receive()) and report.ready):
            if shard.failure:
                raise RuntimeError(f"the shard did not start: {shard.failure}")
            time.sleep(0.1)
        yield shard
