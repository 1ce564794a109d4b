"""The CPU time, memory, network bytes and GPU load of a run's processes, and their sums by role."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import psutil

from paceline_base import traffic

MOST_LISTED_PROCESSES = 32  # Of one role. The metrics pool the others.
# An agent replaces its command by a title, once it has started.
_RAY_PROGRAM = re.compile(r"^ray::\w+Agent|/ray/.*(gcs_server|raylet|(agent|main|monitor)\.py)$")


class ProcessKey(NamedTuple):
    role: str
    number: int  # Among the processes of its role.
    node: str


@dataclass(frozen=True)
class ProcessUsage:
    """What one process has used since it started, and the memory that it has now."""

    pid: int
    cpu_seconds: float
    memory_bytes: int
    sent_bytes: int = 0
    store_read_bytes: int = 0
    gpu_memory_bytes: int | None = None  # Only a learner has these two.
    gpu_busy: float | None = None


_UNUSED = ProcessUsage(0, 0.0, 0)


def _usage_of(process: psutil.Process) -> ProcessUsage:
    times = process.cpu_times()
    return ProcessUsage(process.pid, times.user + times.system, process.memory_info().rss)


def own_usage(gpu_memory_bytes: int | None = None, gpu_busy: float | None = None) -> ProcessUsage:
    return replace(
        _usage_of(psutil.Process()),
        cpu_seconds=time.process_time(),  # psutil's ticks of 10 ms would hide a shard's cost.
        sent_bytes=traffic.sent.total,
        store_read_bytes=traffic.read_from_store.total,
        gpu_memory_bytes=gpu_memory_bytes,
        gpu_busy=gpu_busy,
    )


def usage_by_pid(role: str, pids: list[int], node: str) -> dict[ProcessKey, ProcessUsage]:
    """Returns the usage of processes on this machine that report nothing themselves."""
    found = {}
    for number, pid in enumerate(pids):
        with suppress(psutil.Error):  # It has ended.
            found[ProcessKey(role, number, node)] = _usage_of(psutil.Process(pid))
    return found


def own_ray_pids() -> list[int]:
    """Returns the servers and agents of a Ray that this process started, without its workers."""
    pids = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(map(_RAY_PROGRAM.search, child.cmdline()[:3])):
                pids.append(child.pid)
    return pids


class UsageTotals:
    """Sums each role's usage. What a process has used stays in the sums after it has gone."""

    def __init__(self) -> None:
        self.processes: dict[ProcessKey, ProcessUsage] = {}
        self.cpu_seconds: dict[str, float] = defaultdict(float)
        self.pooled_cpu_seconds: dict[str, float] = defaultdict(float)  # Of those not listed.
        self.gpu_seconds: dict[str, float] = defaultdict(float)  # `busy`, out of `watched`.
        self.network_bytes: Counter[str] = Counter()
        self.memory_bytes: Counter[str] = Counter()
        # A driver or a Ray may have served other runs before this one.
        older = [own_usage(), *usage_by_pid("ray", own_ray_pids(), "").values()]
        self._at_start = {usage.pid: usage for usage in older}
        self._by_node: dict[tuple[str, int], ProcessUsage] = {}
        self._updated_at = time.monotonic()

    def update(self, processes: dict[ProcessKey, ProcessUsage]) -> None:
        """Takes the latest usage of every process that is up."""
        before, self._by_node = self._by_node, {}
        self.processes, self.memory_bytes = processes, Counter()
        for (role, number, node), now in processes.items():
            if (node, now.pid) in self._by_node:  # Emulated actors share a process.
                continue
            self._by_node[node, now.pid] = now
            at_start = self._at_start if role in ("driver", "ray") else {}
            last = before.get((node, now.pid)) or at_start.get(now.pid, _UNUSED)
            if now.cpu_seconds < last.cpu_seconds:  # A new process has the old one's id.
                last = _UNUSED
            self.memory_bytes[role] += now.memory_bytes
            self.cpu_seconds[role] += now.cpu_seconds - last.cpu_seconds
            if number >= MOST_LISTED_PROCESSES:
                self.pooled_cpu_seconds[role] += now.cpu_seconds - last.cpu_seconds
            self.network_bytes[role] += now.sent_bytes - last.sent_bytes
            if read_bytes := now.store_read_bytes - last.store_read_bytes:
                self.network_bytes["store"] += read_bytes
        last_at, self._updated_at = self._updated_at, time.monotonic()
        if (busy := self.gpu_busy) is not None:
            self.gpu_seconds["watched"] += self._updated_at - last_at
            self.gpu_seconds["busy"] += busy * (self._updated_at - last_at)

    @property
    def gpu_busy(self) -> float | None:
        """The latest load of the learners' GPUs, from 0 to 1, or None if none has one."""
        loads = [usage.gpu_busy for usage in self.processes.values() if usage.gpu_busy is not None]
        return fmean(loads) if loads else None

    def describe(self, earlier: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Returns the sums as a status holds them, added to an `earlier` status's."""
        described = {}
        for role in sorted({*earlier, *self.network_bytes}):
            before = earlier.get(role, {"cpu_seconds": 0.0, "network_bytes": 0})
            described[role] = {
                "cpu_seconds": round(before["cpu_seconds"] + self.cpu_seconds.get(role, 0.0), 6),
                "memory_bytes": self.memory_bytes[role],
                "network_bytes": before["network_bytes"] + self.network_bytes[role],
            }
        return described
