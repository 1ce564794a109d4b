"""The load of the learner's GPU, as NVIDIA's driver reports it."""

import logging
from functools import cache

import torch

log = logging.getLogger(__name__)


def gpu_busy(device: torch.device) -> float | None:
    """Returns the share of the driver's last sample, of up to a second, in which any program ran a
    kernel on the device. It is None on a CPU, and on a GPU that does not tell."""
    if device.type != "cuda":
        return None
    try:
        import pynvml

        pynvml.nvmlInit()
        # By its UUID, since CUDA numbers GPUs from the fastest, and NVML by their slots.
        gpu = pynvml.nvmlDeviceGetHandleByUUID(
            f"GPU-{torch.cuda.get_device_properties(device).uuid}"
        )
        return pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100
    except Exception as error:  # A slice of a GPU (MIG) has no such figure. That ends no run.
        _say_once(f"The GPU's load cannot be read, so gpu_busy stays empty: {error}")
        return None


@cache
def _say_once(message: str) -> None:
    log.info("%s", message)
