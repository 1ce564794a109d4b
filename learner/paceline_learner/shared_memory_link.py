"""Averages tensors over learners on one machine, through memory that they all map.

Loopback TCP would copy every byte into the kernel and out again. The learners wait for each other
on pipes, since even an empty message through gloo takes each of them up to a millisecond of CPU.
"""

import mmap
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor, distributed

_BYTES_PER_RANK = 2**23  # More is averaged in several turns, so the memory stays in cache.
_ALIGNMENT_BYTES = 64
_Piece = tuple[Tensor, Tensor, Tensor]  # Values, the place for their mean, and their shared rows.


class SharedMemoryLink:
    """Each rank averages one slice of every tensor, and the others copy its result. So all ranks
    get the same bits."""

    def __init__(
        self, rank: int, memory: mmap.mmap, incoming: list[BinaryIO], outgoing: list[BinaryIO]
    ) -> None:
        self._rank, self._size = rank, len(incoming) + 1
        self._incoming, self._outgoing = incoming, outgoing
        # Row [writer, owner] has the writer's values of the owner's slices, and row [owner, owner]
        # their means. Rows never move, so a turn may begin while others still read the last means.
        self._rows = torch.frombuffer(memory, dtype=torch.uint8).view(self._size, self._size, -1)

    def true_everywhere(self, flags: np.ndarray) -> np.ndarray:
        """Returns which of the booleans are true on every rank."""
        packed = np.packbits(flags)
        for of_other in self._tell_all(packed.tobytes()):
            packed &= np.frombuffer(of_other, np.uint8)
        return np.unpackbits(packed, count=len(flags)).astype(bool)

    def means(self, messages: Sequence[Tensor]) -> list[Tensor]:
        """Returns the mean over the ranks of each flat tensor, and leaves the tensors unchanged."""
        means = [torch.empty_like(message) for message in messages]
        for turn in self._turns(messages, means):
            self._average(turn)
        return means

    def _tell_all(self, message: bytes) -> list[bytes]:
        """Returns the other ranks' messages, which are as long. A rank's pipes close if it dies."""
        with suppress(BrokenPipeError):
            for pipe in self._outgoing:
                os.write(pipe.fileno(), message)
            answers = [pipe.read(len(message)) for pipe in self._incoming]
            if all(len(answer) == len(message) for answer in answers):
                return answers
        raise distributed.DistNetworkError("another learner on this machine has ended")

    def _wait_for_all(self) -> None:
        self._tell_all(b".")

    def _turns(self, messages: Sequence[Tensor], means: Sequence[Tensor]) -> Iterator[list[_Piece]]:
        """Yields as many pieces of the messages as fit in the shared memory at once."""
        turn: list[_Piece] = []
        row_bytes, used_bytes = self._rows.shape[-1], 0
        for message, mean in zip(messages, means, strict=True):
            most_numbers = self._size * row_bytes // message.itemsize
            for piece in zip(message.split(most_numbers), mean.split(most_numbers), strict=True):
                slice_bytes = -(-len(piece[0]) // self._size) * message.itemsize
                if used_bytes + slice_bytes > row_bytes:
                    yield turn
                    turn, used_bytes = [], 0
                turn.append((*piece, self._rows[..., used_bytes:].view(message.dtype)))
                used_bytes += -(-slice_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        yield turn

    def _average(self, turn: Sequence[_Piece]) -> None:
        rank, size = self._rank, self._size
        others = [other for other in range(size) if other != rank]
        sliced = [(v.tensor_split(size), m.tensor_split(size), rows) for v, m, rows in turn]
        for values, _, rows in sliced:
            for owner in others:
                rows[rank, owner, : len(values[owner])].copy_(values[owner])
        self._wait_for_all()
        for values, means, rows in sliced:
            written, total = rows[:, rank, : len(values[rank])], values[rank]
            for writer in others:
                total = torch.add(total, written[writer], out=written[rank])
            means[rank].copy_(total.div_(size))
        self._wait_for_all()
        for _, means, rows in sliced:
            for owner in others:
                means[owner].copy_(rows[owner, owner, : len(means[owner])])


def link_through_memory() -> SharedMemoryLink | None:
    """Returns a link on every rank, or on none if any cannot reach the others' memory and pipes.

    Neither has a name in any folder, so they go with the processes however those end.
    """
    memory = _share_memory()
    pipes = _connect_pipes() if memory else None
    return SharedMemoryLink(distributed.get_rank(), memory, *pipes) if memory and pipes else None


def _numbers_of_all(*numbers: int) -> list[list[int]]:
    gathered = torch.empty(distributed.get_world_size(), len(numbers), dtype=torch.int64)
    distributed.all_gather(list(gathered), torch.tensor(numbers))
    return gathered.tolist()


def _holds_everywhere(condition: bool) -> bool:
    return all(holds for (holds,) in _numbers_of_all(int(condition)))


def _share_memory() -> mmap.mmap | None:
    size, token, descriptor, memory = distributed.get_world_size(), secrets.randbits(63), -1, None
    row_bytes = _BYTES_PER_RANK // size // _ALIGNMENT_BYTES * _ALIGNMENT_BYTES
    with ExitStack() as cleanup:
        if distributed.get_rank() == 0:
            with suppress(OSError):  # A container may have too little shared memory.
                created, path = tempfile.mkstemp(prefix=f"paceline-{token}", dir="/dev/shm")
                os.unlink(path)
                cleanup.callback(os.close, created)
                os.posix_fallocate(created, 0, row_bytes * size**2)
                descriptor = created
        pid, descriptor, token = _numbers_of_all(os.getpid(), descriptor, token)[0]
        path = f"/proc/{pid}/fd/{descriptor}"
        with suppress(OSError):
            if f"paceline-{token}" in os.readlink(path):  # Elsewhere it may be some other file.
                with open(path, "r+b") as file:
                    memory = mmap.mmap(file.fileno(), 0)
        return memory if _holds_everywhere(memory is not None) else None


def _connect_pipes() -> tuple[list[BinaryIO], list[BinaryIO]] | None:
    """Returns a pipe from each other rank of this machine, and one to each."""
    rank, size = distributed.get_rank(), distributed.get_world_size()
    read_ends, write_ends = zip(*(os.pipe() for _ in range(size)), strict=True)
    incoming: list[BinaryIO] = [open(end, "rb") for end in read_ends]  # noqa: SIM115
    outgoing: list[BinaryIO] = []
    offers = _numbers_of_all(os.getpid(), *write_ends)
    with suppress(OSError):
        outgoing = [open(f"/proc/{pid}/fd/{ends[rank]}", "wb") for pid, *ends in offers]  # noqa: SIM115
    are_connected = _holds_everywhere(bool(outgoing))
    for end in write_ends:  # Each pipe now has one writer, with whom it closes.
        os.close(end)
    if not are_connected:
        return None
    for pipes in (incoming, outgoing):
        pipes.pop(rank).close()
    return incoming, outgoing
