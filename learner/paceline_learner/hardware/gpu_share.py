"""How much of a GPU's memory belongs to a run that shares the GPU with others."""

# What a learner's process holds outside torch's allocator: its CUDA context, kernels and handles.
CONTEXT_BYTES = 10**9


def allocator_bytes(gpu_bytes: int, gpu_share: float) -> int:
    """Returns the most that torch may allocate for a run with this share of such a GPU."""
    return gpu_bytes if gpu_share == 1 else max(int(gpu_share * gpu_bytes) - CONTEXT_BYTES, 0)
