"""Compiled loops that follow the links between the rows of a ring."""

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.block import ENDS_EPISODE, OFFSET, ROWS
from paceline_replay.columns import STACK_START
from paceline_replay.gathering import NO_ROW

BLANK = -1  # The place in a stack of a frame of zeros.


@compiled
def link(
    data: np.ndarray,
    frame_sizes: np.ndarray,
    layout: np.ndarray,
    afters: np.ndarray,
    links: tuple[np.ndarray, ...],
    first: int,
    oldest: int,
    key_interval: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Enters a block's frames in a ring's arrays, from row `first` on.

    `afters` has the row before each chunk in its episode. Returns the frames' slots, each chunk's
    last row, and those of `afters` that were not linked since a chunk between was lost.
    """
    addresses, sizes, key_rows, previous, following, episode_steps = links
    is_cut_off = np.zeros(len(afters), np.bool_)
    slots, lasts = np.empty(len(frame_sizes), np.int64), afters.copy()
    address, row, slot = np.int64(data.ctypes.data), first, first % len(sizes)
    for chunk in range(len(layout)):
        offset, count, after = layout[chunk, OFFSET], layout[chunk, ROWS], afters[chunk]
        is_cut_off[chunk] = after >= oldest and episode_steps[after % len(sizes)] != offset
        if after < oldest or is_cut_off[chunk]:
            after = NO_ROW
        if count and after != NO_ROW:
            following[after % len(sizes)] = row
        for index in range(count):
            slots[row - first], addresses[slot] = slot, address
            sizes[slot] = frame_sizes[row - first]
            key_rows[slot] = row - index % key_interval
            episode_steps[slot] = offset + (offset > 0) + index
            previous[slot] = row - 1 if index else after
            following[slot] = row + 1 if index < count - 1 else NO_ROW
            lasts[chunk], address = row, address + sizes[slot]
            row, slot = row + 1, slot + 1 if slot + 1 < len(sizes) else 0
    return slots, lasts, afters[is_cut_off]


@compiled
def walk_to_completed(
    lasts: np.ndarray, layout: np.ndarray, previous: np.ndarray, oldest: int, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows whose windows of `horizon` steps these chunks complete, given their last
    rows. It also returns each one's place in the `priorities` of a block with this layout."""
    most = layout[:, ROWS].sum() + horizon * len(layout)
    rows, places, found, end = np.empty(most, np.int64), np.empty(most, np.int64), most, 0
    for chunk in range(len(layout)):
        end += layout[chunk, ROWS] - (layout[chunk, OFFSET] == 0) + horizon - 1
    for chunk in range(len(layout) - 1, -1, -1):  # Backwards, so that the rows come out in order.
        count = layout[chunk, ROWS] - (layout[chunk, OFFSET] == 0) + horizon - 1
        row, waiting = lasts[chunk], 1 if layout[chunk, ENDS_EPISODE] else horizon
        for behind in range(count + 1):
            if row < oldest:
                break
            if behind >= waiting:
                found -= 1
                rows[found], places[found] = row, end - behind
            row = previous[row % len(previous)]
        end -= count
    return rows[found:], places[found:]


@compiled
def unlink(
    first: int, count: int, reach: int, sizes: np.ndarray, following: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Empties the slots of consecutive rows. Returns those slots, and for each of their episodes up
    to `reach` of the rows that follow."""
    slots, slot = np.empty(count, np.int64), first % len(sizes)
    later = [first][:0]  # numba must see the type of a list's items.
    for index in range(count):
        slots[index], sizes[slot], row = slot, 0, following[slot]
        for _ in range(reach if row >= first + count else 0):
            if row == NO_ROW:
                break
            later.append(row)
            row = following[row % len(sizes)]
        slot = slot + 1 if slot + 1 < len(sizes) else 0
    return slots, np.array(later, np.int64)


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
