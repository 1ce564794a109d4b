"""Arithmetic across data-parallel learners, each of which holds an equal part of the batch.

With one learner every function returns its input. With more, all must make the same calls in the
same order. So whatever depends on the rank happens inside an operator that the compiler cannot see
into: every rank then compiles the same graph, and no rank's call is folded away.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from paceline_base import traffic

# A rank may wait for as long as an evaluation lasts. Heartbeats are what finds a hung one.
_PATIENCE = timedelta(days=7)


@dataclass
class Group:
    rank: int = 0
    size: int = 1
    unsent_calls: list[str] | None = None  # A list while this rank works `alone`.


group = Group()  # This process's.


def join(store: distributed.Store, rank: int, size: int, on_cuda: bool, interface: str) -> None:
    """Returns once all have joined. They talk through the network interface that is named."""
    for library in ("GLOO", "NCCL"):
        os.environ.setdefault(f"{library}_SOCKET_IFNAME", interface)
    backend = "cpu:gloo,cuda:nccl" if on_cuda else "gloo"
    distributed.init_process_group(backend, None, _PATIENCE, size, rank, store)
    group.rank, group.size = rank, size


def is_lost_peer(error: BaseException) -> bool:
    """gloo raises a plain RuntimeError, which names one of its source files."""
    return isinstance(error, distributed.DistError) or "gloo/transport" in str(error)


@contextmanager
def alone() -> Iterator[list[str]]:
    """Lets this rank try an update without the others, so that its failure leaves none waiting.

    Each sum over ranks acts as if all ranks had given this one's values. The list that is yielded
    gets the type and shape of each message that would have been sent, in order.
    """
    group.unsent_calls = calls = list[str]()
    try:
        yield calls
    finally:
        group.unsent_calls = None


def sum_in_place(messages: Sequence[Tensor]) -> None:
    """Replaces each contiguous tensor by its sum over the ranks."""
    if group.unsent_calls is not None:
        group.unsent_calls += [f"{message.dtype} {tuple(message.shape)}" for message in messages]
        torch._foreach_mul_(list(messages), group.size)
        return
    traffic.sent.add(sum(message.nbytes for message in messages))
    for sent in [distributed.all_reduce(message, async_op=True) for message in messages]:
        sent.wait()


@torch.library.custom_op("paceline::sum_over_ranks", mutates_args=())
def _sum_over_ranks(values: Tensor) -> Tensor:
    sum_in_place([result := values.clone(memory_format=torch.contiguous_format)])
    return result


@torch.library.custom_op("paceline::stack_over_ranks", mutates_args=())
def _stack_over_ranks(values: Tensor, size: int) -> Tensor:
    """The group's `size` is an argument, so that the compiler's cache tells two sizes apart."""
    stacked = values.new_empty(size, *values.shape)
    if group.unsent_calls is not None:
        group.unsent_calls.append(f"gather of {values.dtype} {tuple(values.shape)}")
        return stacked.copy_(values)
    traffic.sent.add(values.nbytes)
    distributed.all_gather(list(stacked), values.contiguous())
    return stacked


@torch.library.custom_op("paceline::own_row", mutates_args=())
def _own_row(stacked: Tensor) -> Tensor:
    return stacked[group.rank].clone(memory_format=torch.contiguous_format)


def _sum_gradient(_context: Any, gradient: Tensor) -> Tensor:
    return _sum_over_ranks(gradient)


def _stack_gradient(_context: Any, gradient: Tensor) -> tuple[Tensor, None]:
    return _own_row(_sum_over_ranks(gradient)), None


_sum_over_ranks.register_fake(lambda values: values.new_empty(values.shape))
_stack_over_ranks.register_fake(lambda values, size: values.new_empty(size, *values.shape))
_own_row.register_fake(lambda stacked: stacked.new_empty(stacked.shape[1:]))
_sum_over_ranks.register_autograd(_sum_gradient)
_stack_over_ranks.register_autograd(_stack_gradient)


def total(values: Tensor) -> Tensor:
    """The sum over ranks. Each rank's values get the gradient of every rank's loss."""
    return _sum_over_ranks(values) if group.size > 1 else values


def mean(values: Tensor) -> Tensor:
    return total(values) / group.size if group.size > 1 else values


def of_first(values: Tensor) -> Tensor:
    """Rank 0's values, for a random draw that the whole batch shares."""
    return _stack_over_ranks(values, group.size)[0] if group.size > 1 else values


def whole_batch(*parts: Tensor) -> Sequence[Tensor]:
    """Returns each tensor of (B, ...) rows with the rows of all ranks. The tensors travel as one
    message."""
    if group.size == 1:
        return parts
    rows = len(parts[0])
    joined = torch.cat([part.reshape(rows, -1) for part in parts], dim=1)
    gathered = _stack_over_ranks(joined, group.size).flatten(0, 1)
    columns = gathered.split([part[0].numel() for part in parts], dim=1)
    return [
        column.reshape(-1, *part.shape[1:]).to(part.dtype)
        for column, part in zip(columns, parts, strict=True)
    ]


def numbers_of_all(number: int) -> list[int]:
    """Returns the number that each rank gives, in the order of the ranks."""
    return (
        _stack_over_ranks(torch.tensor(number), group.size).tolist() if group.size > 1 else [number]
    )


@torch.no_grad()
def copy_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if group.size > 1 else ():
        received = tensor.to(torch.uint8) if tensor.dtype == torch.bool else tensor.contiguous()
        traffic.sent.add(received.nbytes if group.rank == 0 else 0)
        distributed.broadcast(received, 0)
        tensor.copy_(received)
