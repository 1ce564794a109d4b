"""Fetches the files that ended workers leave on their nodes: a step count, or a stall's cause."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline_services.distributed.roles.worker_files import ExitRecord, read_exit_records
from paceline_services.distributed.supervising.worker import Worker

_PATIENCE_SECONDS = 10.0


class ExitRecords:
    """Ray takes up to a minute to notice that a node is lost. So all nodes are asked at once, and
    one that does not answer is not waited for again until it has been heard from."""

    def __init__(self, is_alive: Callable[[str], bool]) -> None:
        self._is_alive = is_alive
        self.silent_nodes: set[str] = set()

    def of(self, workers: Sequence[Worker]) -> dict[Worker, ExitRecord]:
        """Returns what each worker has left. That is nothing for one whose node is gone."""
        found = dict(zip(workers, read_exit_records([w.file_stem for w in workers]), strict=True))
        elsewhere = defaultdict[str, list[Worker]](list)
        for worker, record in found.items():
            if record == ExitRecord() and worker.is_on_another_node:
                elsewhere[worker.node].append(worker)
        asked = {
            self._ask(node, there): node
            for node, there in elsewhere.items()
            if self._is_alive(node) and node not in self.silent_nodes
        }
        if asked:
            answered, late = ray.wait([*asked], num_returns=len(asked), timeout=_PATIENCE_SECONDS)
            self.silent_nodes.update(asked[answer] for answer in late)
            for answer in answered:
                with suppress(RayError):
                    found.update(zip(elsewhere[asked[answer]], ray.get(answer), strict=True))
        return found

    def _ask(self, node: str, workers: Sequence[Worker]) -> Any:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        collect: Any = ray.remote(read_exit_records).options(num_cpus=0, scheduling_strategy=there)
        return collect.remote([worker.file_stem for worker in workers])
