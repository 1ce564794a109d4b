"""Collects the step counts that actors leave on their nodes when they end."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline_services.distributed.step_counter import collect_step_count, collect_step_counts
from paceline_services.distributed.worker import Worker

_PATIENCE_SECONDS = 10.0


class FinalSteps:
    """Ray takes up to a minute to notice that a node is lost. So all nodes are asked at once, and
    one that does not answer is not waited for again until it has been heard from."""

    def __init__(self, run_token: str, is_alive: Callable[[str], bool]) -> None:
        self._run_token = run_token
        self._is_alive = is_alive
        self.silent_nodes: set[str] = set()

    def total_of(self, actors: Sequence[Worker]) -> int:
        """Returns the steps that these actors took. For one whose node is gone, it counts those of
        its last report."""
        steps, elsewhere = {}, defaultdict[str, list[Worker]](list)
        for actor in actors:
            steps[actor] = collect_step_count(self._run_token, actor.index, actor.incarnation)
            if steps[actor] is None and actor.report is not None:
                elsewhere[actor.node].append(actor)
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
                    steps.update(zip(elsewhere[asked[answer]], ray.get(answer), strict=True))
        return sum(a.news.get("steps", 0) if count is None else count for a, count in steps.items())

    def _ask(self, node: str, actors: Sequence[Worker]) -> Any:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        collect: Any = ray.remote(collect_step_counts).options(
            num_cpus=0, scheduling_strategy=there
        )
        return collect.remote(self._run_token, [(a.index, a.incarnation) for a in actors])
