"""What this machine offers, container limits included."""

import functools
import hashlib
import importlib.metadata
import importlib.resources
import math
import os
import platform
import shutil
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from paceline_base import PACKAGES

_COMPILERS = ("gcc", "clang")
_PACKAGES = """paceline torch numpy ray redis gymnasium ale-py dm_control metaworld mujoco envpool
mani_skill"""


def _cgroup_values(names: tuple[str, ...], root: Path, membership: Path) -> list[list[str]]:
    """The words of each such control file, in this process's groups and all their ancestors."""
    groups = membership.read_text().splitlines() if membership.exists() else []
    values = []
    for _, controller, group in (line.split(":", 2) for line in groups):
        relative = Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            files = (root / controller / folder / name for name in names)
            values += [file.read_text().split() for file in files if file.exists()]
    return values


def memory_bytes(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    limits = _cgroup_values(("memory.max", "memory.limit_in_bytes"), cgroup_root, membership)
    return min([psutil.virtual_memory().total, *(int(n) for (n,) in limits if n.isdigit())])


def core_count(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Returns the cores that this process may use, within any container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _cgroup_values(("cpu.max",), cgroup_root, membership)
    # Version 1 of the control groups has a file for the quota, and another for its period.
    older = _cgroup_values(("cpu.cfs_quota_us", "cpu.cfs_period_us"), cgroup_root, membership)
    quotas += [quota + period for quota, period in zip(older[::2], older[1::2], strict=True)]
    return min([cores or 1, *(math.ceil(int(n) / int(per)) for n, per in quotas if n.isdigit())])


@functools.cache
def gpu_name() -> str | None:
    if importlib.metadata.version("torch").endswith("+cpu"):  # Spares a slow import.
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def gpu_memory_bytes(index: int) -> int | None:
    """Returns the memory of this machine's GPU with that index, or None if it has no such GPU."""
    if gpu_name() is None:
        return None
    import torch

    has_it = index < torch.cuda.device_count()
    return torch.cuda.get_device_properties(index).total_memory if has_it else None


def missing_build_tools() -> list[str]:
    """The Debian packages that `torch.compile` lacks here. It builds a launcher for its kernels."""
    has_compiler = any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else _COMPILERS))
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return ["gcc"] * (not has_compiler) + ["python3-dev"] * (not has_headers)


def gpu_ids() -> list[str]:
    """Returns this machine's GPUs, as `CUDA_VISIBLE_DEVICES` names them."""
    if gpu_name() is None:
        return []
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return named.split(",")[:count]  # CUDA ignores the list from its first unknown name on.


def _source_digest() -> str:
    """Two checkouts can differ and still have one version number."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        for path in sorted(Path(str(importlib.resources.files(package))).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "paceline_source": _source_digest()}
    for package in _PACKAGES.split():
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return found


def version_differences(here: Mapping[str, str], there: Mapping[str, str]) -> list[str]:
    """Among what both have. A CPU and a CUDA build of one torch are the same version."""
    return [
        f"{name} is {there[name]} there and {version} here"
        for name, version in here.items()
        if there.get(name, version).partition("+")[0] != version.partition("+")[0]
    ]


def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cores": core_count(),
        "memory_bytes": memory_bytes(),
        "gpu": gpu_name(),
        "platform": platform.platform(),
    }
