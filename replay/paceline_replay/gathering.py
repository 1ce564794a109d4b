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
    rows = stacks.ravel()
    bits = len(rows).bit_length()
    (keys := _sort_keys(rows, bits)).sort()  # NumPy sorts several times faster than numba.
    slots, key_frames, wanted, places = _index_frames(keys, bits, rows, key_rows)
    return slots, key_frames, wanted, places.reshape(stacks.shape)


def join_frames(addresses: np.ndarray, sizes: np.ndarray, blank_bytes: int) -> np.ndarray:
    data = np.empty(sizes.sum() + blank_bytes, np.uint8)  # Ray passes arrays without copying.
    _join(copy_memory, addresses, sizes, data)
    return data


@compiled
def _sort_keys(rows: np.ndarray, bits: int) -> np.ndarray:
    """Returns each row's offset from the newest, with its place in `rows` in the low `bits`."""
    newest, keys, count = rows.max() if len(rows) else 0, np.empty(len(rows), np.int64), 0
    for place, row in enumerate(rows):
        keys[count] = (row - newest) << bits | place
        count += row != NO_ROW
    return keys[:count]


@compiled
def _index_frames(
    keys: np.ndarray, bits: int, rows: np.ndarray, key_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Lists the rows in rising order, with each key frame before the first row that needs it."""
    slots, key_frames = np.empty(2 * len(keys), np.int64), np.empty(2 * len(keys), np.int64)
    wanted, places = np.ones(2 * len(keys), np.bool_), np.full(len(rows), -1)
    count = key_index = 0
    shown = last_row = last_key_row = -1
    lap, mask = -len(key_rows), (1 << bits) - 1
    for index in range(len(keys)):
        place = keys[index] & mask
        row = rows[place]
        if row != last_row:
            if row - lap >= len(key_rows):  # A division for every row would take most of the time.
                lap = row - row % len(key_rows)
            key_row = key_rows[row - lap]
            if key_row != last_key_row:
                key_index, last_key_row = count, key_row
                if key_row != row:
                    slots[count] = key_row % len(key_rows)
                    key_frames[count], wanted[count] = count, False
                    count += 1
            slots[count], key_frames[count] = row - lap, key_index
            count, shown, last_row = count + 1, shown + 1, row
        places[place] = shown
    return slots[:count], key_frames[:count], wanted[:count], places


@compiled
def _join(copy_memory: Any, addresses: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    start = 0
    for index in range(len(sizes)):  # Copying neighbours in one call is slower, on an EPYC.
        copy_memory(out[start:].ctypes.data, addresses[index], sizes[index])
        start += sizes[index]
    out[start:] = 0
