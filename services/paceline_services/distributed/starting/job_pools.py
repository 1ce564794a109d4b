"""Starts commands as CPUs and GPUs come free, on this machine or on a Ray cluster."""

import logging
import math
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from paceline_base.errors import InputError
from paceline_services.distributed.starting.runtime import gpu_resource, ray_for_run
from paceline_services.system import machine
from paceline_services.system.processes import start_child

log = logging.getLogger(__name__)
_LOST_CODE = -signal.SIGKILL
_FULL = 1 + 1e-9  # Of a GPU. N shares of 1/N may add up to a little over one.


@dataclass(frozen=True)
class JobRequest:
    arguments: list[str]  # For the Python of the node that runs it.
    log: Path
    cpus: int
    gpus: float  # Whole GPUs, or a share of one.


class Started(Protocol):
    def poll(self) -> int | None:
        """Returns the job's exit code, or None until it has ended."""

    def interrupt(self) -> None: ...


class Pool(Protocol):
    def start(self, request: JobRequest) -> Started | None:
        """Starts the job, or returns None if it has to wait."""


class _Process:
    def __init__(self, request: JobRequest, variables: dict[str, str]) -> None:
        # A job starts a private Ray, which must know nothing of one that started the job.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        request.log.parent.mkdir(parents=True, exist_ok=True)
        with request.log.open("ab") as output:
            self._child = start_child(
                [sys.executable, *request.arguments],
                env=inherited | {"OMP_NUM_THREADS": str(request.cpus)} | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def poll(self) -> int | None:
        return self._child.poll()

    def interrupt(self) -> None:
        self._child.send_signal(signal.SIGINT)


class LocalPool:
    def __init__(self, cpus: int | None = None, gpus: list[str] | None = None) -> None:
        self._cpus = cpus or machine.core_count()
        self._gpus = machine.gpu_ids() if gpus is None else gpus
        self._running: list[tuple[_Process, JobRequest, list[str]]] = []

    def start(self, request: JobRequest) -> Started | None:
        """Starts the job if there is room. A job that needs more than the machine has runs
        alone."""
        self._running = [entry for entry in self._running if entry[0].poll() is None]
        free_cpus = self._cpus - sum(other.cpus for _, other, _ in self._running)
        taken, share = dict.fromkeys(self._gpus, 0.0), min(request.gpus, 1)
        for _, other, its_gpus in self._running:
            taken |= {gpu: taken[gpu] + min(other.gpus, 1) for gpu in its_gpus}
        # The emptiest first, so that the last few jobs of a sweep each have a GPU to themselves.
        with_room = [
            gpu for gpu in sorted(taken, key=taken.__getitem__) if taken[gpu] + share < _FULL
        ]
        gpus = with_room[: math.ceil(request.gpus)]
        if self._running and (request.cpus > free_cpus or len(gpus) < request.gpus):
            return None
        process = _Process(request, {"CUDA_VISIBLE_DEVICES": ",".join(gpus)})
        self._running.append((process, request, gpus))
        return process


class _RemoteProcess:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._answer = handle.poll.remote()
        self.is_placed = False
        self._code: int | None = None

    def poll(self) -> int | None:
        import ray

        if self._code is None and ray.wait([self._answer], timeout=0)[0]:
            try:
                self._code, self.is_placed = ray.get(self._answer), True
            except ray.exceptions.RayError:
                self._code, self.is_placed = _LOST_CODE, True
            if self._code is None:
                self._answer = self._handle.poll.remote()
            else:
                ray.kill(self._handle)
        return self._code

    def interrupt(self) -> None:
        import ray

        if self.is_placed:
            self._handle.interrupt.remote()
        else:
            ray.kill(self._handle)


class _RayPool:
    """Ray does the packing. It is given one more job than it has room for."""

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        (marker := folder / f".{secrets.token_hex(8)}").touch()
        try:
            look: Any = ray.remote(num_cpus=0)(lambda path: os.path.exists(path))
            nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
            there = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
            seen = ray.get([look.options(scheduling_strategy=s).remote(str(marker)) for s in there])
        finally:
            marker.unlink()
        self._nodes = {
            n: resources for (n, resources), sees in zip(nodes.items(), seen, strict=True) if sees
        }
        if len(self._nodes) < len(nodes):
            log.warning(
                "%d of %d nodes cannot see %s, and get no job. Put it on a shared file system.",
                *(len(nodes) - len(self._nodes), len(nodes), folder),
            )
        self._variables = dict(variables)
        self._newest: _RemoteProcess | None = None

    def start(self, request: JobRequest) -> Started | None:
        import ray

        if self._newest is not None and not self._newest.is_placed:
            return None
        able = {n: entry for n, entry in self._nodes.items() if entry.get("GPU", 0) >= request.gpus}
        if not able:
            raise InputError("No node that can see --out has a GPU. Use learner.device=cpu.")
        remote: Any = ray.remote(
            num_cpus=min(request.cpus, max(entry.get("CPU", 0) for entry in able.values())),
            num_gpus=gpu_resource(request.gpus),
            label_selector={"ray.io/node-id": f"in({','.join(able)})"},
        )(_Process)
        self._newest = _RemoteProcess(remote.remote(request, self._variables))
        return self._newest


@contextmanager
def open_pool(folder: Path, cpus: int | None, address: str | None) -> Iterator[Pool]:
    """`folder` is where the commands write."""
    if address is None:
        yield LocalPool(cpus)
        return
    with ray_for_run(address) as cluster:
        yield _RayPool(folder, cluster.worker_variables)
