"""Process-wide settings that decide how fast torch runs."""

import ctypes
import platform

import numpy as np
import torch

from replay.settings import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. Page faults on fresh ones cost more than the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def prepare_device(name: str, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    # Adam's moments decay into denormal numbers, on which CPUs are many times slower.
    np.finfo(np.float32), np.finfo(np.float64)  # NumPy warns if it first asks afterwards.
    torch.set_flush_denormal(True)
    keep_freed_memory()
    if name == "cuda":
        if not torch.cuda.is_available():
            raise InputError("learner.device=cuda, but torch finds no GPU. Use learner.device=cpu.")
        torch.backends.cudnn.benchmark = True
    return torch.device(name)
