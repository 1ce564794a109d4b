"""Compiled loops that follow the links between the rows of a ring."""

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.columns import STACK_START
from paceline_replay.gathering import NO_ROW

BLANK = -1  # The place in a stack of a frame of zeros.


@compiled
def link(
    data: np.ndarray,
    frame_sizes: np.ndarray,
    links: tuple[np.ndarray, ...],
    place: tuple[int, int, int, int],
    key_interval: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Enters consecutive frames in a ring's arrays, and returns their rows and their slots.

    `place` is the first row, the row before it in its episode, the oldest row that is held, and the
    steps before the first row's frame.
    """
    addresses, sizes, key_rows, previous, following, episode_steps = links
    first, after, oldest, steps = place
    rows, slots = np.arange(first, first + len(frame_sizes)), np.empty(len(frame_sizes), np.int64)
    address, slot = np.int64(data.ctypes.data), first % len(sizes)
    for index, row in enumerate(rows):
        slots[index], addresses[slot], sizes[slot] = slot, address, frame_sizes[index]
        key_rows[slot], episode_steps[slot] = row - index % key_interval, steps + index
        previous[slot] = row - 1 if index else after
        following[slot] = row + 1 if index < len(rows) - 1 else NO_ROW
        address, slot = address + frame_sizes[index], slot + 1 if slot + 1 < len(sizes) else 0
    if after >= oldest:
        following[after % len(sizes)] = first
    return rows, slots


@compiled
def unlink(
    first: int, count: int, reach: int, sizes: np.ndarray, following: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Empties the slots of consecutive rows. Returns those slots, and up to `reach` rows that
    follow the last one in its episode."""
    slots, later = np.arange(first, first + count) % len(sizes), np.empty(reach, np.int64)
    sizes[slots] = 0
    slot = slots[-1]
    for index in range(reach):
        if following[slot] == NO_ROW:
            return slots, later[:index]
        later[index] = following[slot]
        slot = later[index] % len(sizes)
    return slots, later


@compiled
def find_cached(
    stacks: np.ndarray, start: int, end: int, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `stacks` as `PackedWindows` has them, and a mask of the uncached frames."""
    places, uncached = np.full(stacks.shape, BLANK, np.int32), np.zeros(stacks.shape, np.bool_)
    lap = start - start % slots
    for index in np.ndindex(stacks.shape):
        if start <= stacks[index] < end:
            slot = stacks[index] - lap
            places[index] = BLANK - 1 - (slot - slots * (slot >= slots))
        else:
            uncached[index] = stacks[index] != NO_ROW
    return places, uncached


@compiled
def have_history(
    rows: np.ndarray, previous: np.ndarray, flags: np.ndarray, oldest: int, frame_stack: int
) -> np.ndarray:
    intact = np.empty(len(rows), np.bool_)
    for index, row in enumerate(rows):
        for _ in range(frame_stack - 1):
            if row < oldest or flags[row % len(flags)] & STACK_START:
                break
            row = previous[row % len(flags)]
        intact[index] = row >= oldest
    return intact


@compiled
def walk_forward(
    rows: np.ndarray,
    following: np.ndarray,
    flags: np.ndarray,
    lap: int,
    steps: int,
    stop_flags: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each window's rows, the slots of all but its first, and its number of real steps."""
    chains = np.empty((len(rows), steps + 1), np.int64)
    slots, lengths = np.empty((len(rows), steps), np.int64), np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        chains[index, 0] = row
        slot, cut = (row - lap) - len(flags) * (row - lap >= len(flags)), False
        for step in range(1, steps + 1):
            if not cut and following[slot] != NO_ROW:
                row = following[slot]
                slot = (row - lap) - len(flags) * (row - lap >= len(flags))
                cut = flags[slot] & stop_flags > 0
                lengths[index] = step
            chains[index, step], slots[index, step - 1] = row, slot
    return chains, slots, lengths


@compiled
def walk_back(
    rows: np.ndarray, previous: np.ndarray, flags: np.ndarray, lap: int, depth: int, repeat: bool
) -> np.ndarray:
    stacks = np.full((len(rows), depth), NO_ROW, np.int64)
    for index, row in enumerate(rows):
        for position in range(depth - 1, -1, -1):
            stacks[index, position] = row
            slot = (row - lap) - len(flags) * (row - lap >= len(flags))
            if not flags[slot] & STACK_START:
                row = previous[slot]
            elif not repeat:
                break
    return stacks
