"""Where each role runs, and with how many threads."""

from dataclasses import dataclass
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from services import machine
from services.distributed.runtime import Cluster
from services.plan import RunPlan

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_GPU_LEARNER_THREADS = 4


@dataclass(frozen=True)
class Placement:
    plan: RunPlan
    cluster: Cluster

    def threads(self, role: str) -> int:
        config, cores = self.plan.config, machine.core_count()
        if role != "learner":
            return 1
        if config.learner.threads:
            return config.learner.threads
        # Threads that share a core with an actor hold up all the others.
        spare = max(1, cores - min(config.actor.count, cores // 2))
        return min(spare, _GPU_LEARNER_THREADS) if config.learner.device == "cuda" else spare

    def options(self, role: str) -> dict[str, Any]:
        """For Ray's `options`."""
        variables = dict.fromkeys(_THREAD_VARIABLES, str(self.threads(role)))
        variables |= self.cluster.worker_variables
        if self.cluster.is_local and self.plan.facts.gl_backend:
            variables["MUJOCO_GL"] = self.plan.facts.gl_backend
        # No role reserves a core: more actors than cores should share them, not wait for ever.
        options: dict[str, Any] = {"num_cpus": 0, "runtime_env": {"env_vars": variables}}
        if role in ("actor", "evaluator"):
            return options | {"scheduling_strategy": "SPREAD"}
        options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(
            self.cluster.driver_node, soft=True
        )
        if role == "learner":
            # Only glibc's main arena can keep large blocks, and updates run on another thread.
            variables["MALLOC_ARENA_MAX"] = "1"
            options["max_concurrency"] = 2  # A save waits for the update; a poll must not.
            options["num_gpus"] = int(self.plan.config.learner.device == "cuda")
        return options
