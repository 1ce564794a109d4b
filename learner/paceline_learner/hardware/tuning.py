"""Process-wide settings that decide how fast torch runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import torch

from paceline_base.errors import InputError
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_learner.hardware.gpu_share import allocator_bytes
from paceline_learner.hardware.spinning import SpinControl

# The one switch for `paceline_learner.kernels`. Without it, torch's own kernels do the same sums.
_CPU_KERNELS = os.environ.get("PACELINE_CPU_KERNELS") != "0" and bool(find_spec("numba"))
_spin_control = SpinControl()


def can_use_cpu_kernels() -> bool:
    return _CPU_KERNELS and not torch.compiler.is_compiling()


def is_eager_on_cpu(images: torch.Tensor) -> bool:
    """Whether a CPU-only path may take them, which neither a compiler nor a gradient can follow."""
    return images.is_cpu and not (images.requires_grad or torch.compiler.is_compiling())


def has_fast_bf16(device: torch.device) -> bool:
    """Whether a device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def tuning_undone() -> Iterator[None]:
    """Puts back, when the block ends, the settings of torch that `prepare_device` changes."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    threads, flags = torch.get_num_threads(), (cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32)
    try:
        yield
    finally:
        _spin_control.stop()
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
        cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32 = flags
        if torch.cuda.is_initialized():
            torch.cuda.set_per_process_memory_fraction(1.0)


def prepare_device(
    name: str, threads: int, tf32: bool = True, gpu_share: float = 1.0
) -> torch.device:
    torch.set_num_threads(threads)
    if threads > 1:
        _spin_control.start()
    # Adam's moments decay into denormal numbers, on which CPUs are many times slower.
    np.finfo(np.float32), np.finfo(np.float64)  # NumPy warns if it first asks afterwards.
    torch.set_flush_denormal(True)
    keep_freed_memory()
    device = torch.device(name)
    if device.type != "cuda":
        return device
    if not torch.cuda.is_available():
        raise InputError("learner.device=cuda, but torch finds no GPU. Use learner.device=cpu.")
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"learner.device={name}, but the last GPU here is cuda:{count - 1}.")
    # It picks kernels by timing them, so other runs on the GPU could change how this one rounds.
    torch.backends.cudnn.benchmark = gpu_share == 1
    return prepare_gpu(device.index or 0, tf32, gpu_share)


def prepare_gpu(index: int, tf32: bool, gpu_share: float) -> torch.device:
    """Makes a GPU current, and keeps this process within its share of that GPU's memory.

    So a run that needs too much raises an error itself, and takes nothing from its neighbours.
    """
    # With its number, since other threads have a current device of their own.
    torch.cuda.set_device(device := torch.device("cuda", index))
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    gpu_bytes = torch.cuda.get_device_properties(device).total_memory
    if gpu_share < 1:
        fraction = allocator_bytes(gpu_bytes, gpu_share) / gpu_bytes
        torch.cuda.set_per_process_memory_fraction(fraction, device)
    return device
