"""rank_exchanges.py FOLDER RANK SIZE DEVICE: backward passes whose true means are known."""

import os
import sys
import threading
from unittest.mock import patch

import torch
from torch import nn
from torch.distributed import FileStore

from paceline_base import traffic
from paceline_learner import ranks
from paceline_learner.data_parallel import DataParallel
from paceline_learner.shared_memory_link import link_through_memory


def make_parameters():
    tensors = {
        "larger_than_the_shared_memory": torch.zeros(5_000_001),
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


def seen_within_the_pass(rank):
    """Holds a pass until its first gradient is averaged. Returns whether that happened, and what
    the pass then finds in the memory that the gradient shares with another branch."""
    DataParallel(parameters := make_parameters(), {})
    link, is_averaged, seen = ranks.group.cpu_link, threading.Event(), []

    def means(messages, real=link.means):
        found = real(messages)
        is_averaged.set()
        return found

    early = parameters["twin_1"].view(-1) * 1
    early.register_hook(lambda g: seen.append((is_averaged.wait(60), g.unique().tolist())))
    joined = early + parameters["twin_2"].view(-1)
    with patch.object(link, "means", means):
        (joined * torch.full_like(joined, rank)).sum().backward()
    return seen


def error_of(work):
    try:
        work()
    except RuntimeError as error:
        return str(error), ranks.is_lost_peer(error)


def unmatched_gradient(rank):
    DataParallel(parameters := make_parameters(), {})
    names = ["scalar", "twin_2"] if rank == 1 else ["scalar"]
    return error_of(sum(parameters[name].sum() for name in names).backward)


if __name__ == "__main__":
    folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    ranks.join(FileStore(f"{folder}/store"), rank, size, False, "lo")
    links, results = [ranks.group.cpu_link, ranks.NetworkLink()], {}
    with patch("os.posix_fallocate", side_effect=OSError("No space left on device")):
        results["without memory"] = link_through_memory()
    with patch("os.readlink", (lambda _: "/another/file") if rank == 1 else os.readlink):
        results["on two machines"] = link_through_memory()
    for ranks.group.cpu_link in links:
        bytes_before = traffic.sent.total
        results[type(ranks.group.cpu_link).__name__] = {
            "wrong means": wrong_means(rank, size),
            "network bytes": traffic.sent.total - bytes_before,
            "seen": seen_within_the_pass(rank),
            "unmatched": unmatched_gradient(rank),
        }
    torch.distributed.barrier()
    for ranks.group.cpu_link in links if rank == 0 else ():  # The others end meanwhile.
        DataParallel(parameters := make_parameters(), {})
        lost = error_of(parameters["twin_1"].sum().backward)
        results[type(ranks.group.cpu_link).__name__]["lost"] = lost
    torch.save(results, f"{folder}/{rank}.pt")
    os._exit(0)  # As abruptly as a kill.
