"""Brings values from the learner's device to the host, while the updates go on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

Result = TypeVar("Result")
_reader = ThreadPoolExecutor(1, "readback")  # With one thread, results come in the order asked.


def record_event(stream: torch.cuda.Stream, timed: bool = False) -> torch.cuda.Event:
    """Returns an event that is done once the work queued on the stream so far is."""
    # Without `blocking`, a thread that waits for the event would spin on a core.
    (event := torch.cuda.Event(enable_timing=timed, blocking=True)).record(stream)
    return event


def start_copy_to_host(values: Any) -> Any:
    """Copies every tensor among some nested values. Await an event before reading a GPU's."""
    return tree_map_only(Tensor, lambda t: t.to("cpu", non_blocking=True, copy=True), values)


def when_on_host(values: Any, device: torch.device, use: Callable[[Any], Result]) -> Future[Result]:
    """Calls `use` with the host's copy of these values as they are now.

    On a GPU, another thread waits for the copy and makes the call. On a CPU it is made at once.
    """
    copies = start_copy_to_host(values)
    if device.type != "cuda":
        (result := Future[Result]()).set_result(use(copies))
        return result
    copied = record_event(torch.cuda.current_stream(device))

    def wait_and_use() -> Result:
        copied.synchronize()
        return use(copies)

    return _reader.submit(wait_and_use)
