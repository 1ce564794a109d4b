"""Sizes in a GPU's memory. It imports no torch, so that a run can be planned without it."""

from dataclasses import dataclass

# What a learner's process holds outside torch's allocator: its CUDA context, kernels and handles.
CONTEXT_BYTES = 10**9
GATHER_BYTES = 2**27  # Of stacked frames, the most that the cache gathers for several batches.


@dataclass(frozen=True)
class Footprint:
    """What a learner holds on its device, beside its batches."""

    state_bytes: int  # Every network, and the optimisers' moments.
    update_bytes: int  # The most that one update adds: activations, gradients and temporaries.
    policy_bytes: int  # One copy of the acting weights.


UNMEASURED = Footprint(0, 0, 0)


def allocator_bytes(gpu_bytes: int, gpu_share: float) -> int:
    """Returns the most that torch may allocate for a run with this share of such a GPU."""
    return gpu_bytes if gpu_share == 1 else max(int(gpu_share * gpu_bytes) - CONTEXT_BYTES, 0)
