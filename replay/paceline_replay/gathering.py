"""Collects the encoded frames that some stacks of rows need, each once, without the GIL."""

from typing import Any

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.codec import copy_memory

NO_ROW = -1


def distinct_frames(
    stacks: np.ndarray, key_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Finds the distinct frames of these stacks. Returns their slots, their key frames and `wanted`
    as `PackedFrames` has them, and the stacks as indices into the wanted frames."""
    # NumPy sorts several times faster than numba.
    return _index_frames(np.sort(_with_key_rows(stacks.ravel(), key_rows)), key_rows, stacks)


def join_frames(addresses: np.ndarray, sizes: np.ndarray, blank_bytes: int) -> np.ndarray:
    data = np.empty(sizes.sum() + blank_bytes, np.uint8)  # Ray passes arrays without copying.
    _join(copy_memory, addresses, sizes, data)
    return data


@compiled
def _with_key_rows(rows: np.ndarray, key_rows: np.ndarray) -> np.ndarray:
    """Twice each row, and twice its key frame's row plus one: sorted, a wanted row comes first."""
    rows = rows[rows != NO_ROW]
    return np.concatenate((2 * rows, 2 * key_rows[rows % len(key_rows)] + 1))


@compiled
def _index_frames(
    marked: np.ndarray, key_rows: np.ndarray, stacks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    is_new = np.ones(len(marked), np.bool_)
    is_new[1:] = marked[1:] // 2 != marked[:-1] // 2
    rows, wanted = marked[is_new] // 2, marked[is_new] % 2 == 0
    slots, key_frames = rows % len(key_rows), np.arange(len(rows))
    for index in range(len(rows)):
        if key_rows[slots[index]] != rows[index]:
            key_frames[index] = key_frames[index - 1]
    shown, places = rows[wanted], np.full(stacks.shape, -1)
    for index, stack in enumerate(stacks):
        place = len(shown)
        for position, row in enumerate(stack):
            if row != NO_ROW:
                follows = place + 1 < len(shown) and shown[place + 1] == row
                places[index, position] = place = (
                    place + 1 if follows else np.searchsorted(shown, row)
                )
    return slots, key_frames, wanted, places


@compiled
def _join(copy_memory: Any, addresses: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    start = 0
    for index in range(len(sizes)):
        copy_memory(out[start:].ctypes.data, addresses[index], sizes[index])
        start += sizes[index]
    out[start:] = 0
