"""How large the learner's frame cache is, and whether that fits."""

import math
from collections.abc import Sequence

from learner.config import LearnerConfig
from paceline_base.errors import InputError
from services.system import machine

# A CPU's update dwarfs its decoding, so there the cache is not worth much memory.
_CPU_DEFAULT_BYTES = 400 * 10**6
_CPU_DEFAULT_MEMORY_SHARE = 0.05


def ring_slots(shard_rows: Sequence[int], frame_bytes: int, budget_bytes: int) -> list[int]:
    """The cache's slots for each shard, in proportion to its rows. Empty if one would get none."""
    slots, total = min(budget_bytes // frame_bytes, sum(shard_rows)), sum(shard_rows)
    shares = [rows * slots // total for rows in shard_rows]
    return shares if all(shares) else []


def asked_bytes(config: LearnerConfig, whole_bytes: int) -> int:
    """What the user's own budget will take, where `whole_bytes` would hold every frame."""
    return math.floor(min((config.frame_cache_gb or 0) * 1e9, whole_bytes))


def cache_budget_bytes(config: LearnerConfig, whole_bytes: int, memory_bytes: int) -> int | None:
    """The cache's budget. None leaves it to the learner, which can see what its GPU has free."""
    if config.frame_cache_gb is None:
        on_cpu = min(_CPU_DEFAULT_BYTES, int(_CPU_DEFAULT_MEMORY_SHARE * memory_bytes))
        return None if config.on_cuda else on_cpu
    asked = asked_bytes(config, whole_bytes)
    if config.on_cuda and (gpu_bytes := machine.gpu_memory_bytes(config.gpu_index or 0)):
        require_room(config, asked, gpu_bytes, "on the GPU")
    return asked


def require_room(config: LearnerConfig, asked: int, room_bytes: int, where: str) -> None:
    if asked > room_bytes:
        raise InputError(
            f"learner.frame_cache_gb={config.frame_cache_gb:g} does not fit: the cache would take "
            f"{asked / 1e9:.2f} GB, and there are {room_bytes / 1e9:.2f} GB {where}. Lower it, or "
            "set it to null. Frames that it cannot hold are streamed."
        )
