"""rank_exchanges.py FOLDER RANK SIZE DEVICE: backward passes whose true means are known."""

import os
import sys

import torch
from torch import nn
from torch.distributed import FileStore

from paceline_base import traffic
from paceline_learner import ranks
from paceline_learner.data_parallel import DataParallel


def make_parameters():
    tensors = {
        "twin_1": torch.zeros(1024, 1024),
        "twin_2": torch.zeros(1024, 1024),
        "channels_last": torch.zeros(8, 5, 3, 3).contiguous(memory_format=torch.channels_last),
        "half_precision": torch.zeros(300_001, dtype=torch.bfloat16),
        "small_half_precision": torch.zeros(7, dtype=torch.bfloat16),
        "scalar": torch.zeros(()),
    }
    return nn.ParameterDict({name: nn.Parameter(tensor) for name, tensor in tensors.items()})


def gradients_of(rank, size, parameters):
    """Small multiples of `size`, so that their mean is exact in every type."""
    generator = torch.Generator().manual_seed(rank)
    return {
        name: size * torch.randint(-8, 8, p.shape, generator=generator, dtype=p.dtype)
        for name, p in parameters.items()
    }


def wrong_means(rank, size):
    """The ranks reach the parameters in opposite orders. Returns the names whose mean is wrong."""
    DataParallel(parameters := make_parameters(), {})
    by_rank = [gradients_of(other, size, parameters) for other in range(size)]
    names = list(parameters)[:: -1 if rank % 2 else 1]
    sum((parameters[name] * by_rank[rank][name]).sum() for name in names).backward()
    return [
        name
        for name, p in parameters.items()
        if not torch.equal(p.grad, sum(gradients[name] for gradients in by_rank) / size)
        or (p.grad.stride(), p.grad.dtype) != (p.stride(), p.dtype)
    ]


def error_of(work):
    try:
        work()
    except RuntimeError as error:
        return str(error), ranks.is_lost_peer(error)


def unmatched_gradient(rank):
    DataParallel(parameters := make_parameters(), {})
    return error_of(parameters["twin_1" if rank == 1 else "twin_2"].sum().backward)


if __name__ == "__main__":
    folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    ranks.join(FileStore(f"{folder}/store"), rank, size, False, "lo")
    results = {"wrong means": wrong_means(rank, size), "network bytes": traffic.sent.total}
    results["unmatched"] = unmatched_gradient(rank)
    torch.distributed.barrier()
    if rank == 0:  # The others end meanwhile.
        DataParallel(parameters := make_parameters(), {})
        results["lost"] = error_of(parameters["twin_1"].sum().backward)
    torch.save(results, f"{folder}/{rank}.pt")
    os._exit(0)  # As abruptly as a kill.
