"""How large the learner's frame cache is, and whether that fits."""

import math
from collections.abc import Sequence

from paceline_base.errors import InputError
from paceline_learner.config import LearnerConfig
from paceline_learner.hardware.gpu_share import CONTEXT_BYTES, allocator_bytes
from paceline_services.planning.config import RunConfig
from paceline_services.system import machine

# A CPU's update dwarfs its decoding, so there the cache is not worth much memory.
_CPU_DEFAULT_BYTES = 400 * 10**6
_CPU_DEFAULT_MEMORY_SHARE = 0.05
# In a rehearsal the host's memory stands for the GPU's. Replay never gets this part of it.
_REHEARSAL_MEMORY_SHARE = 0.15


def ring_slots(shard_rows: Sequence[int], frame_bytes: int, budget_bytes: int) -> list[int]:
    """The cache's slots for each shard, in proportion to its rows. Empty if one would get none."""
    slots, total = min(budget_bytes // frame_bytes, sum(shard_rows)), sum(shard_rows)
    shares = [rows * slots // total for rows in shard_rows]
    return shares if all(shares) else []


def asked_bytes(config: LearnerConfig, whole_bytes: int) -> int:
    """What the user's own budget will take, where `whole_bytes` would hold every frame."""
    return math.floor(min((config.frame_cache_gb or 0) * 1e9, whole_bytes))


def cache_budget_bytes(run: RunConfig, whole_bytes: int, memory_bytes: int) -> int | None:
    """The cache's budget. None leaves it to the learner, which can see what its GPU has free."""
    config = run.learner
    room_bytes = _gpu_room_bytes(run) if config.on_cuda else None
    if config.frame_cache_gb is not None:
        asked = asked_bytes(config, whole_bytes)
        if room_bytes is not None:
            where = f"within learner.gpu_share={config.gpu_share:g}"
            require_room(
                config, asked, room_bytes, "on the GPU" if config.gpu_share == 1 else where
            )
        return asked
    if config.on_cuda:
        return None
    if config.simulated_update_seconds:
        return int(_REHEARSAL_MEMORY_SHARE * memory_bytes) // config.count
    return min(_CPU_DEFAULT_BYTES, int(_CPU_DEFAULT_MEMORY_SHARE * memory_bytes))


def _gpu_room_bytes(run: RunConfig) -> int | None:
    """Returns what the learner may allocate, or None if its GPU is on another machine."""
    if (gpu_bytes := machine.gpu_memory_bytes(run.learner.gpu_index or 0)) is None:
        return None
    if not (room_bytes := allocator_bytes(gpu_bytes, run.process_gpu_share)):
        raise InputError(
            f"learner.gpu_share={run.learner.gpu_share:g} leaves the learner "
            f"{run.process_gpu_share * gpu_bytes / 1e9:.2f} GB of the GPU, and CUDA itself takes "
            f"about {CONTEXT_BYTES / 1e9:g} GB. Give the run a larger share."
        )
    return room_bytes


def require_room(config: LearnerConfig, asked: int, room_bytes: int, where: str) -> None:
    if asked > room_bytes:
        raise InputError(
            f"learner.frame_cache_gb={config.frame_cache_gb:g} does not fit: the cache would take "
            f"{asked / 1e9:.2f} GB, and there are {room_bytes / 1e9:.2f} GB {where}. Lower it, or "
            "set it to null. Frames that it cannot hold are streamed."
        )
