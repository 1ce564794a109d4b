"""Records the kernels of one update as a CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from paceline_learner import ranks

Result = TypeVar("Result")
_WARMUP_CALLS = 3


@contextmanager
def _mended_if_it_fails() -> Iterator[None]:
    """A capture that fails leaves its side stream current. In older releases of torch it leaves the
    random generator in capture mode, where every later draw raises."""
    stream = torch.cuda.current_stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    before = generator.clone_state()
    try:
        yield
    except BaseException:
        torch.cuda.set_stream(stream)
        generator.graphsafe_set_state(before)
        raise


def capture(work: Callable[[], Result]) -> tuple[Callable[[], object], Result]:
    """Returns a function that replays `work`, and the result that each replay writes over.

    It waits for no other learner: the warm-up sends nothing, and a capture only records messages.
    """
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream), ranks.alone():
        for _ in range(_WARMUP_CALLS):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    graph, causes = torch.cuda.CUDAGraph(), list[Exception]()
    try:
        # Thread-local, since the prefetch thread goes on copying meanwhile.
        with (
            _mended_if_it_fails(),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            try:
                result = work()
            except Exception as error:
                causes.append(error)
                raise
    except Exception as error:  # Ending a broken capture raises too, and names no cause.
        raise (causes.pop() if causes else error) from None
    return graph.replay, result
