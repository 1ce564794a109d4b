"""A ring of rows in which each episode is a linked list. Rows are named by a counter that only
rises, so a link to an evicted row is recognised and never leads to the slot's next owner."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.batch import Window
from paceline_replay.chunk import STACK_START, TERMINAL, Chunk
from paceline_replay.codec import PackedFrames, key_frame_indices
from paceline_replay.gathering import NO_ROW, distinct_frames, join_frames
from paceline_replay.mirror import Mirror, Refill
from paceline_replay.spec import EnvSpec

BLANK = -1
_REFILL_BYTES = 2**26  # Decoded, in one answer: a new learner fills its cache while it trains.


@dataclass
class PackedWindows:
    """Windows as they travel: see `Batch`. In `stacks`, a blank frame is `BLANK`, and one that
    is in slot s of the learner's ring is `BLANK - 1 - s`."""

    frames: PackedFrames
    stacks: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminal: np.ndarray


class Rows:
    def __init__(self, spec: EnvSpec, slots: int) -> None:
        self.slots = slots
        self.oldest = 0
        self.end = 0
        self._spec = spec
        self._compressed = True  # A run's chunks all are, or none is.
        self._frames = np.empty(slots, object)  # Keeps alive what `_addresses` point into.
        self._addresses = np.zeros(slots, np.uint64)
        self._sizes = np.zeros(slots, np.int32)
        self._key_rows = np.zeros(slots, np.int64)
        self._previous = np.zeros(slots, np.int64)
        self._next = np.zeros(slots, np.int64)
        self._flags = np.zeros(slots, np.uint8)
        self._actions = np.zeros((slots, *spec.action_shape), spec.action_dtype)
        self._rewards = np.zeros(slots, np.float32)

    def append(self, chunk: Chunk, after: int) -> np.ndarray:
        """Store the chunk, linked behind row `after`, and return its rows."""
        self._compressed = chunk.compressed
        pointers = (ctypes.c_char_p * len(chunk.frames))(*chunk.frames)
        addresses = np.frombuffer(bytes(pointers), np.uintp)
        sizes = np.array([len(frame) for frame in chunk.frames])
        rows = self._link(addresses, sizes, chunk.actions, chunk.rewards, chunk.flags, after)
        self._frames[rows % self.slots] = np.array(chunk.frames, object)
        return rows

    def append_mapped(
        self,
        frames: np.ndarray,
        sizes: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        flags: np.ndarray,
    ) -> np.ndarray:
        """A whole episode, whose encoded frames stay where they are. The caller keeps them."""
        addresses = frames.ctypes.data + np.cumsum(sizes, dtype=np.int64) - sizes
        return self._link(addresses, sizes, actions, rewards, flags, NO_ROW)

    def _link(
        self,
        addresses: np.ndarray,
        sizes: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        flags: np.ndarray,
        after: int,
    ) -> np.ndarray:
        rows = np.arange(self.end, self.end + len(sizes))
        slots = rows % self.slots
        self._addresses[slots], self._sizes[slots] = addresses, sizes
        self._key_rows[slots] = rows[key_frame_indices(len(rows))] if self._compressed else rows
        self._previous[slots] = np.append(after, rows[:-1])
        self._next[slots] = np.append(rows[1:], NO_ROW)
        self._actions[slots], self._rewards[slots], self._flags[slots] = actions, rewards, flags
        if after >= self.oldest:
            self._next[after % self.slots] = self.end
        self.end += len(rows)
        return rows

    def drop_oldest(self, count: int) -> np.ndarray:
        """Drop one chunk's rows. Returns them, and the later rows whose stacks needed them."""
        dropped = np.arange(self.oldest, self.oldest + count)
        self._frames[dropped % self.slots] = None
        self._sizes[dropped % self.slots] = 0
        self.oldest += count
        successors, row = [], dropped[-1]
        for _ in range(self._spec.frame_stack - 1):
            if (row := self._next[row % self.slots]) == NO_ROW:
                break
            successors.append(row)
        later = np.array(successors, np.int64)
        return np.concatenate([dropped, later[~self.have_history(later)]])

    def have_history(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row, and every frame of its stack, is still held."""
        return _have_history(rows, self._previous, self._flags, self.oldest, self._spec.frame_stack)

    def refill(self, mirror: Mirror, incarnation: int) -> Refill:
        most = max(1, _REFILL_BYTES // math.prod(self._spec.frame_shape))
        mirror, new = mirror.follow(incarnation, self.oldest, self.end, most)
        frames = self._pack_frames(np.arange(new.start, new.stop)[None])[0] if new else None
        return Refill(mirror, frames, mirror.end == self.end, mirror.start > self.oldest)

    def gather(
        self,
        rows: np.ndarray,
        window: Window,
        rng: np.random.Generator,
        mirror: Mirror | None = None,
    ) -> PackedWindows:
        # Held rows span less than a lap of the ring, so a subtraction finds their slots. The
        # divisions that it spares would take most of the time here.
        lap = self.oldest - self.oldest % self.slots
        chains, steps, lengths = _walk_forward(rows, self._next, self._flags, lap, window.steps)
        state_rows = chains[:, window.states].T
        if window.nearby:
            offset, reach = window.nearby
            state_rows = np.vstack([state_rows, self._draw_nearby(chains[:, offset], reach, rng)])
        earlier = rows
        for _ in range(window.past_states):
            before = self._previous[earlier % self.slots]
            earlier = np.where(self.have_history(before), before, earlier)
            state_rows = np.vstack([state_rows, earlier])
        stacks = _walk_back(
            state_rows.ravel(),
            self._previous,
            self._flags,
            lap,
            self._spec.frame_stack,
            self._spec.padding == "repeat",
        )
        frames, stacks = self._pack_uncached(stacks, mirror)
        padding = np.arange(window.steps) >= lengths[:, None]
        actions, rewards = self._actions.take(steps, axis=0), self._rewards.take(steps)
        actions[padding] = 0
        rewards[padding] = 0
        terminal = self._flags[steps[:, -1]] & TERMINAL > 0
        stacks = stacks.reshape(*state_rows.shape, -1)
        return PackedWindows(frames, stacks, actions, rewards, lengths, terminal)

    def _draw_nearby(self, rows: np.ndarray, reach: int, rng: np.random.Generator) -> np.ndarray:
        """Draws for each row another one within reach along its episode's links, whose stack is
        held."""
        neighbours = []
        for links in (self._previous, self._next):
            reached = rows
            for _ in range(reach):
                reached = np.where(reached < self.oldest, NO_ROW, links[reached % self.slots])
                neighbours.append(reached)
        choices = np.stack(neighbours, axis=1)
        held = self.have_history(choices.ravel()).reshape(choices.shape)
        chosen = (held * (1 + rng.random(held.shape))).argmax(1)
        return np.where(held.any(1), choices[np.arange(len(rows)), chosen], rows)

    def _pack_uncached(
        self, stacks: np.ndarray, mirror: Mirror | None
    ) -> tuple[PackedFrames, np.ndarray]:
        if mirror is None:
            return self._pack_frames(stacks)
        places, uncached = _find_cached(stacks, mirror.start, mirror.end, mirror.slots)
        frames, (places[uncached],) = self._pack_frames(stacks[uncached][None])
        return frames, places

    def _pack_frames(self, stacks: np.ndarray) -> tuple[PackedFrames, np.ndarray]:
        slots, key_frames, wanted, stacks = distinct_frames(stacks, self._key_rows)
        sizes = self._sizes[slots]
        blank_bytes = 0 if self._compressed else math.prod(self._spec.frame_shape)
        data = join_frames(self._addresses[slots], sizes, blank_bytes)
        return PackedFrames(data, sizes, key_frames if self._compressed else None, wanted), stacks


@compiled
def _find_cached(
    stacks: np.ndarray, start: int, end: int, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """`stacks` as in `PackedWindows`, and where a frame has yet to be found."""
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
def _have_history(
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
def _walk_forward(
    rows: np.ndarray, following: np.ndarray, flags: np.ndarray, lap: int, steps: int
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
                cut = flags[slot] & TERMINAL > 0
                lengths[index] = step
            chains[index, step], slots[index, step - 1] = row, slot
    return chains, slots, lengths


@compiled
def _walk_back(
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
