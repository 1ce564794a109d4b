"""Decides where each role runs, and with how many threads."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import starmap
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline_actors.gl import egl_variables
from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.starting.runtime import Cluster, gpu_resource, memory_bytes_of
from paceline_services.planning.gpu_shares import GpuShares
from paceline_services.planning.memory import actor_bytes
from paceline_services.planning.plan import RunPlan
from paceline_services.system import machine

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_GPU_LEARNER_THREADS = 4
_SUSPICION_SECONDS = 60.0
_ACTOR_MEMORY_SHARE = 0.5  # Of a node, for actors that have no core of their own.
_INLINE_BYTES = 2 * 2**20


class Placement:
    def __init__(self, plan: RunPlan, cluster: Cluster) -> None:
        self._plan = plan
        self._cluster = cluster
        shares = GpuShares.of(plan.config)
        # By role, the part of a GPU that each worker asks of Ray.
        self.gpus = {
            "learner": shares.reserved * plan.config.learner.on_cuda,
            "actor": shares.actor,
        }
        self._nodes: dict[str, dict[str, float]] = {}
        self._suspected_at: dict[str, float] = {}
        self._node_of: dict[tuple[str, int], str] = {}  # Each worker's, by its role and index.
        self._load: defaultdict[str, Counter[str]] = defaultdict(Counter)  # By role and node.
        # For each role, the nodes by how crowded they are. Any fall in a load empties it.
        self._node_heaps: dict[str, list[tuple[float, int, str, float]]] = {}
        self.refresh()

    def refresh(self) -> None:
        self._nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        self._node_heaps.clear()

    def put(self, key: tuple[str, int], node: str) -> None:
        """Notes the node of the worker that has this role and index."""
        if self._node_of.get(key) != node:
            self.remove(key)
            self._node_of[key] = node
            self._load[key[0]][node] += 1

    def remove(self, key: tuple[str, int]) -> None:
        if key in self._node_of:
            self._load[key[0]][self._node_of.pop(key)] -= 1
            self._node_heaps.clear()

    @property
    def cores(self) -> int:
        return int(sum(resources.get("CPU", 0) for resources in self._nodes.values()))

    @property
    def is_private(self) -> bool:
        return self._cluster.is_private

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    def suspect(self, node: str) -> None:
        """A worker vanished there. If the node went too, Ray takes a while to notice."""
        if node != self._cluster.driver_node:
            self._suspected_at[node] = time.monotonic()
            self._node_heaps.clear()

    def is_alive(self, node: str | None) -> bool:
        return node in self._nodes

    def is_usable(self, node: str | None) -> bool:
        suspected_at = self._suspected_at.get(str(node), float("-inf"))
        return self.is_alive(node) and time.monotonic() - suspected_at > _SUSPICION_SECONDS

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
        config = self._plan.config
        cores = config.actor.core_budget or machine.core_count()
        cores = min(cores, machine.core_count()) if self.is_private else cores
        if role != "learner":
            return 1
        if config.learner.threads:
            return config.learner.threads
        # Threads that share a core with an actor hold up all the others.
        actors = cores if config.actor.is_auto else config.actor.first_count
        spare = cores - min(1 if config.from_data else actors, cores // 2)
        share = max(1, spare // -(-config.learner.count // self.node_count))
        return min(share, _GPU_LEARNER_THREADS) if config.learner.on_cuda else share

    def resources(self, role: str, node: str) -> dict[str, float]:
        """What a worker reserves on a shared cluster. Its GPU is in its `options`."""
        config, has = self._plan.config, self._nodes.get(node, {})
        if self._cluster.is_private or role in ("store", "relay"):
            return {}
        if role == "actor":
            return {"CPU": config.actor.cpus}
        if role == "shard":
            return {"memory": min(self._plan.shard_bytes, has.get("memory", 0))}
        return {"CPU": min(self.threads(role), has.get("CPU", 0))}

    def node_for(self, role: str, index: int) -> str:
        """Returns the node on which one more worker should run, given where the others do."""
        if ROLES[role].is_spread and not self.gpus.get(role):
            return self._emptiest_node(role)
        if role == "shard" and self._plan.spreads_shards:
            return self._roomiest_node(role, memory_bytes_of)
        if role == "learner" and index and not self._plan.config.learner.on_cuda:
            return self._roomiest_node(role, lambda has: has.get("CPU", 0))
        return self.learner_node  # Ray moves a worker whose GPU is taken here.

    def _roomiest_node(self, role: str, amount: Callable[[dict[str, float]], float]) -> str:
        taken, learner_node = self._load[role], self.learner_node

        def share(node: str) -> tuple[float, bool]:
            return amount(self._nodes[node]) / (taken[node] + 1), node == learner_node

        return max(filter(self.is_usable, self._nodes), key=share)

    def has_room(self, node: str) -> bool:
        """Whether a node can take one more actor, for which no core is reserved."""
        actors = self._load["actor"][node]
        memory = _ACTOR_MEMORY_SHARE * memory_bytes_of(self._nodes.get(node, {}))
        return self._cluster.is_private or actors * actor_bytes(self._plan.config) <= memory

    def _actor_cores(self) -> dict[str, float]:
        cores = {
            node: resources["CPU"]
            for node, resources in self._nodes.items()
            if resources.get("CPU") and self.is_usable(node)
        }
        learner_cores = cores.get(self.learner_node, 0)
        if learner_cores or not cores:
            cores[self.learner_node] = max(1, learner_cores - self.threads("learner"))
        return cores

    def _emptiest_node(self, role: str) -> str:
        """Returns the node on which one more such worker would have the largest share of a core.

        The nodes are kept in a heap, so that placing each of many actors looks at few of them.
        """

        def crowding(node: str, cores: float) -> tuple[float, int, str, float]:
            load = sum(self._load[kind][node] for kind in {"actor", role})
            return (load + 1) / cores, load, node, cores

        if role not in self._node_heaps:
            self._node_heaps[role] = sorted(starmap(crowding, self._actor_cores().items()))
        heap = self._node_heaps[role]
        while (current := crowding(*heap[0][2:])) != heap[0]:  # Loads have only risen since.
            heapq.heapreplace(heap, current)
        return current[2]

    def overfull_node(self) -> str | None:
        """A node whose actors lack cores, and of which one would be better off elsewhere."""
        load, cores = self._load["actor"], self._actor_cores()
        fullest = max(cores, key=lambda node: load[node] / cores[node])
        least = min((load[node] + 1) / cores[node] for node in cores)
        return fullest if load[fullest] / cores[fullest] > max(1, least) else None

    def options(self, role: str, node: str, visible_gpus: str | None) -> dict[str, Any]:
        """Returns Ray's `options`. `visible_gpus` is for a worker on the learner's GPU."""
        variables = dict.fromkeys(_THREAD_VARIABLES, str(self.threads(role)))
        # Ray's object store costs more than it saves on a chunk or a draw.
        variables["RAY_max_direct_call_object_size"] = str(_INLINE_BYTES)
        variables |= self._cluster.worker_variables
        if node == self._cluster.driver_node and self._plan.facts.gl_backend:
            variables["MUJOCO_GL"] = self._plan.facts.gl_backend
            variables |= egl_variables()
        options: dict[str, Any] = {
            "num_cpus": 0,  # Its cores are in a reservation, for which it need not wait.
            "runtime_env": {"env_vars": variables},
            # Given a soft wish, Ray puts an actor that asks for nothing on a node at random.
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
        }
        variables |= ROLES[role].variables
        if ROLES[role].concurrent_calls > 1:
            options["max_concurrency"] = ROLES[role].concurrent_calls
        if role in ("inference", "evaluator"):  # Ray would hide the learner's GPU from it.
            variables["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
        if visible_gpus is not None:
            variables["CUDA_VISIBLE_DEVICES"] = visible_gpus
        if role == "learner" and self._plan.config.learner.gpu_index is not None:
            # Ray reserves GPUs by count alone, and would hide the one that was named.
            variables["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"] = "1"
        elif share := self.gpus.get(role):
            options["num_gpus"] = gpu_resource(share)
            # Follow a free GPU, if this node's is taken.
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(
                node, soft=True, _spill_on_unavailable=True
            )
        return options
