"""Arithmetic across data-parallel learners, each of which holds an equal part of the batch.

With one learner every function returns its input. With more, all must make the same calls in the
same order.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

# A rank may wait for as long as an evaluation lasts. Heartbeats are what finds a hung one.
_PATIENCE = timedelta(days=7)


@dataclass
class Group:
    rank: int = 0
    size: int = 1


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


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        distributed.all_reduce(result := values.clone(memory_format=torch.contiguous_format))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        distributed.all_reduce(result := gradient.clone(memory_format=torch.contiguous_format))
        return result


def total(values: Tensor) -> Tensor:
    """The sum over ranks. Each rank's values get the gradient of every rank's loss."""
    return _Total.apply(values) if group.size > 1 else values


def mean(values: Tensor) -> Tensor:
    return total(values) / group.size if group.size > 1 else values


def of_first(values: Tensor) -> Tensor:
    """Rank 0's values, for a random draw that the whole batch shares."""
    return total(values * (group.rank == 0)) if group.size > 1 else values


def whole_batch(*parts: Tensor) -> Sequence[Tensor]:
    """For each tensor of (B, ...) rows, those of all ranks. They travel as one message."""
    if group.size == 1:
        return parts
    rows = len(parts[0])
    joined = torch.cat([part.reshape(rows, -1) for part in parts], dim=1)
    before, after = group.rank * rows, (group.size - group.rank - 1) * rows
    gathered = total(torch.nn.functional.pad(joined, (0, 0, before, after)))
    columns = gathered.split([part[0].numel() for part in parts], dim=1)
    return [
        column.reshape(-1, *part.shape[1:]).to(part.dtype)
        for column, part in zip(columns, parts, strict=True)
    ]


def all_agree(verdict: bool) -> bool:
    return total(torch.tensor(int(verdict))).item() == group.size


@torch.no_grad()
def copy_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if group.size > 1 else ():
        received = tensor.to(torch.uint8) if tensor.dtype == torch.bool else tensor.contiguous()
        distributed.broadcast(received, 0)
        tensor.copy_(received)
