"""Averages the gradients of a backward pass over the learners."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.shared_memory_link import SharedMemoryLink

_LARGE_NUMBERS = 2**18  # A gradient of so many travels alone, which spares two copies.
_ROUND_BYTES = 2**22  # Once so many bytes of gradients are ready, they leave.


def _travels_alone(gradient: Tensor) -> bool:
    return gradient.numel() >= _LARGE_NUMBERS and gradient.is_contiguous()


def _messages(gradients: Sequence[Tensor]) -> list[Tensor]:
    """Returns a flat view of each large gradient, and then all the others joined in one tensor."""
    large = [gradient.view(-1) for gradient in gradients if _travels_alone(gradient)]
    small = [gradient.flatten() for gradient in gradients if not _travels_alone(gradient)]
    return [*large, torch.cat(small)] if small else large


def _parts(messages: Sequence[Tensor], gradients: Sequence[Tensor]) -> Iterator[Tensor]:
    """Yields each gradient's part of its message, in the gradient's shape."""
    sizes = [gradient.numel() for gradient in gradients if not _travels_alone(gradient)]
    large, small = iter(messages), iter(messages[-1].split(sizes) if sizes else ())
    for gradient in gradients:
        yield next(large if _travels_alone(gradient) else small).view(gradient.shape)


def average_in_place(gradients: Sequence[Tensor]) -> None:
    """Averages them all at once. The host takes no decision, so a CUDA graph can record it."""
    ranks.sum_in_place(messages := _messages(gradients))
    torch._foreach_div_(messages, ranks.group.size)
    for gradient, mean in zip(gradients, _parts(messages, gradients), strict=True):
        if not _travels_alone(gradient):
            gradient.copy_(mean)


class OverlappedExchange:
    """Averages gradients on a CPU in a thread of its own, while their backward pass goes on.

    It works in rounds. Each begins with the ranks telling each other which gradients they have, and
    averages those that all have. So the ranks need not reach their parameters in the same order.
    Rounds are cut by bytes and never by time, so the rounding is the same in every run.

    The means go to new tensors, since the rest of the pass may still read a gradient's memory.
    """

    def __init__(self, modules: nn.Module, link: SharedMemoryLink | ranks.NetworkLink) -> None:
        self._link = link
        self._names = {parameter: name for name, parameter in modules.named_parameters()}
        self._thread = ThreadPoolExecutor(1, "gradients")
        self._latest_round: Future[bool] | None = None
        self._unsent: dict[nn.Parameter, Tensor] = {}
        self._unsent_bytes = 0
        # Only a round touches these two, until the pass has ended.
        self._awaiting_others: dict[nn.Parameter, Tensor] = {}
        self._means: dict[nn.Parameter, Tensor] = {}

    def add(self, parameter: nn.Parameter) -> None:
        """Takes a parameter whose gradient is complete."""
        assert parameter.grad is not None
        self._unsent[parameter] = parameter.grad.detach()
        self._unsent_bytes += parameter.grad.nbytes
        if self._unsent_bytes >= _ROUND_BYTES:
            earlier, ready = self._latest_round, self._take_unsent()
            self._latest_round = self._thread.submit(self._round, earlier, ready, has_ended=False)

    def finish(self) -> None:
        """Gives each parameter that was added the mean of its gradient, once the pass has ended."""
        earlier, self._latest_round = self._latest_round, None
        while not self._round(earlier, self._take_unsent(), has_ended=True):
            pass
        if unmatched := [self._names[parameter] for parameter in self._awaiting_others]:
            raise RuntimeError(
                f"{unmatched[0]} got a gradient on learner {ranks.group.rank}, but not on all "
                "learners. A loss must use the same parameters on every part of a batch."
            )
        while self._means:
            parameter, mean = self._means.popitem()
            parameter.grad = mean

    def _take_unsent(self) -> dict[nn.Parameter, Tensor]:
        unsent, self._unsent, self._unsent_bytes = self._unsent, {}, 0
        return unsent

    def _round(
        self, earlier: Future[bool] | None, ready: dict[nn.Parameter, Tensor], has_ended: bool
    ) -> bool:
        """Averages what all ranks have by now. Returns whether all have ended their pass."""
        if earlier is not None:
            earlier.result()  # If it failed, the ranks are out of step, and nothing more is sent.
        waiting = self._awaiting_others
        waiting |= ready
        flags = np.array([*(parameter in waiting for parameter in self._names), has_ended])
        *is_everywhere, has_ended_everywhere = self._link.true_everywhere(flags).tolist()
        if agreed := list(compress(self._names, is_everywhere)):
            gradients = [waiting.pop(parameter) for parameter in agreed]
            means = _parts(self._link.means(_messages(gradients)), gradients)
            for parameter, gradient, mean in zip(agreed, gradients, means, strict=True):
                # A fused optimiser needs each gradient in its parameter's layout and type.
                self._means[parameter] = (
                    mean if _travels_alone(gradient) else torch.empty_like(gradient).copy_(mean)
                )
        return has_ended_everywhere
