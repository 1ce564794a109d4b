"""What the parts of the stand-in share."""

import os
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
CONTEXT_BYTES = 10**9  # What CUDA itself takes of the device.
HAZARDS_VARIABLE, SIZE_VARIABLE = "STANDIN_GPU_HAZARDS", "STANDIN_GPU_GB"
lock = threading.RLock()


@dataclass
class Device:
    used_bytes: int = 0
    peak_bytes: int = 0
    allowed_share: float = 1.0
    has_run: bool = False
    capture: Any = None  # The graph that is being captured.

    @property
    def total_bytes(self):
        return int(float(os.environ.get(SIZE_VARIABLE, 16)) * 1e9)


class _Thread(threading.local):
    stream = None
    has_mode = False
    is_raw = False  # The stand-in itself is calling torch.
    is_compiled = False
    making = None  # Where the running factory function was asked to put its tensor.
    waits = 0  # How often this thread has waited for the device.
    downloads = uploads = 0  # How many tensors it has copied from the device, and to it.


device, thread = Device(), _Thread()


@contextmanager
def setting(**values):
    """Gives attributes of this thread other values for a while."""
    before = {name: getattr(thread, name) for name in values}
    vars(thread).update(values)
    try:
        yield
    finally:
        vars(thread).update(before)


@contextmanager
def raw():
    """Within it, torch works as it does without the stand-in."""
    with setting(is_raw=True), _disable_current_modes():
        yield


def caller():
    """Names the innermost lines of code that are neither torch's nor the stand-in's."""
    lines = (
        f"{Path(frame.f_code.co_filename).name}:{number}"
        for frame, number in traceback.walk_stack(None)
        if not any(part in frame.f_code.co_filename for part in ("/torch/", "/standin_gpu/"))
    )
    return " < ".join(line for line, _ in zip(lines, range(4), strict=False))


def report_hazard(text):
    """Appends a hazard to the file that all processes of a test share."""
    if path := os.environ.get(HAZARDS_VARIABLE):
        with open(path, "a") as file:
            print(f"{text}, at {caller()}", file=file)


def refuse_in_capture(what):
    device.capture.is_broken = True
    raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({what})")
