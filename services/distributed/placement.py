"""Where each role runs, and with how many threads."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.gl import egl_variables
from services.distributed.roles.table import ROLES
from services.distributed.runtime import Cluster
from services.planning.plan import RunPlan
from services.system import machine

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_GPU_LEARNER_THREADS = 4
_SUSPICION_SECONDS = 60.0
_INLINE_BYTES = 2 * 2**20


class Placement:
    def __init__(self, plan: RunPlan, cluster: Cluster) -> None:
        self._plan = plan
        self._cluster = cluster
        self._nodes: dict[str, dict[str, float]] = {}
        self._suspected_at: dict[str, float] = {}
        self.refresh()

    def refresh(self) -> None:
        self._nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

    @property
    def cores(self) -> int:
        return int(sum(resources.get("CPU", 0) for resources in self._nodes.values()))

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    def suspect(self, node: str) -> None:
        """A worker vanished there. If the node went too, Ray takes a while to notice."""
        if node != self._cluster.driver_node:
            self._suspected_at[node] = time.monotonic()

    def is_alive(self, node: str | None) -> bool:
        return node in self._nodes

    @property
    def learner_node(self) -> str:
        """The driver's, unless the learner needs a GPU that only another node has."""
        driver = self._cluster.driver_node
        learner = self._plan.config.learner
        index = learner.gpu_index or 0
        with_gpu = sorted(
            node for node, resources in self._nodes.items() if resources.get("GPU", 0) > index
        )
        if learner.on_cuda and with_gpu and driver not in with_gpu:
            return with_gpu[0]
        return driver

    def threads(self, role: str) -> int:
        config, cores = self._plan.config, machine.core_count()
        if role != "learner":
            return 1
        if config.learner.threads:
            return config.learner.threads
        # Threads that share a core with an actor hold up all the others.
        spare = max(1, cores - min(config.actor.count, cores // 2))
        return min(spare, _GPU_LEARNER_THREADS) if config.learner.on_cuda else spare

    def _actor_cores(self) -> dict[str, float]:
        cores = {
            node: resources["CPU"]
            for node, resources in self._nodes.items()
            if resources.get("CPU")
        }
        for node, then in self._suspected_at.items():
            if time.monotonic() - then < _SUSPICION_SECONDS:
                cores.pop(node, None)
        learner_cores = cores.get(self.learner_node, 0)
        if learner_cores or not cores:
            cores[self.learner_node] = max(1, learner_cores - self.threads("learner"))
        return cores

    def emptiest_node(self, actor_nodes: Iterable[str]) -> str:
        """Where one more actor would have the largest share of a core."""
        load, cores = Counter(actor_nodes), self._actor_cores()
        return min(cores, key=lambda node: ((load[node] + 1) / cores[node], load[node], node))

    def overfull_node(self, actor_nodes: list[str]) -> str | None:
        """A node whose actors lack cores, and of which one would be better off elsewhere."""
        load, cores = Counter(actor_nodes), self._actor_cores()
        fullest = max(cores, key=lambda node: load[node] / cores[node])
        emptiest = self.emptiest_node(actor_nodes)
        share = load[fullest] / cores[fullest]
        return fullest if share > max(1, (load[emptiest] + 1) / cores[emptiest]) else None

    def options(self, role: str, node: str) -> dict[str, Any]:
        """For Ray's `options`."""
        variables = dict.fromkeys(_THREAD_VARIABLES, str(self.threads(role)))
        # Ray's object store costs more than it saves on a chunk or a draw.
        variables["RAY_max_direct_call_object_size"] = str(_INLINE_BYTES)
        variables |= self._cluster.worker_variables
        if node == self._cluster.driver_node and self._plan.facts.gl_backend:
            variables["MUJOCO_GL"] = self._plan.facts.gl_backend
            variables |= egl_variables()
        options: dict[str, Any] = {
            "num_cpus": 0,  # More actors than cores should share them, not wait for ever.
            "runtime_env": {"env_vars": variables},
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True),
        }
        variables |= ROLES[role].variables
        if ROLES[role].concurrent_calls > 1:
            options["max_concurrency"] = ROLES[role].concurrent_calls
        if role == "learner":
            if self._plan.config.learner.gpu_index is not None:
                # Ray reserves GPUs by count alone, and would hide the one that was named.
                variables["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
            elif self._plan.config.learner.on_cuda:
                options["num_gpus"] = 1
                # Follow a free GPU, if this node's is taken.
                options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(
                    node, soft=True, _spill_on_unavailable=True
                )
        return options
