"""What stands behind each GPU that a sweep's jobs may get, on this machine or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paceline_base.errors import InputError
from paceline_services.distributed.starting.runtime import memory_bytes_of
from paceline_services.system import machine

_SLIVER_OF_A_GPU = 0.01


def _call_here(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


def _call_on_a_gpu_node(work: Callable[..., Any], *arguments: Any) -> Any:
    import ray

    remote: Any = ray.remote(num_cpus=0, num_gpus=_SLIVER_OF_A_GPU)(_call_here)
    try:
        return ray.get(remote.remote(work, *arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


@dataclass(frozen=True)
class GpuHost:
    """A machine's cores and memory, divided by its GPUs."""

    cores_per_gpu: float
    memory_bytes_per_gpu: float
    call: Callable[..., Any] = _call_here  # Calls a function with its arguments on that machine.

    @classmethod
    def of_this_machine(cls, cores: int | None = None) -> "GpuHost":
        gpus = max(len(machine.gpu_ids()), 1)
        return cls((cores or machine.core_count()) / gpus, machine.memory_bytes() / gpus)

    @classmethod
    def of_cluster(cls) -> "GpuHost":
        """Returns the least that any node with a GPU offers, in the Ray that has been joined."""
        import ray

        nodes = [n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("GPU")]
        if not nodes:
            raise InputError("No node of the cluster has a GPU. Use learner.device=cpu.")
        return cls(
            min(node.get("CPU", 0) / node["GPU"] for node in nodes),
            min(memory_bytes_of(node) / node["GPU"] for node in nodes),
            _call_on_a_gpu_node,
        )
