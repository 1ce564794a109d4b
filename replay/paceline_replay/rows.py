"""A ring of rows in which each episode is a linked list. Rows are named by a counter that only
rises, so a link to an evicted row is recognised and never leads to the slot's next owner."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paceline_replay import walks
from paceline_replay.batch import Window
from paceline_replay.codec import KEY_FRAME_INTERVAL, EncodedFrames, PackedFrames
from paceline_replay.column_store import ColumnStore
from paceline_replay.columns import NO_EXTRAS, TERMINAL, Columns, Schema
from paceline_replay.gathering import NO_ROW, distinct_frames, join_frames
from paceline_replay.mirror import Mirror, Refill
from paceline_replay.spec import EnvSpec

_REFILL_BYTES = 2**26  # Decoded, in one answer: a new learner fills its cache while it trains.


@dataclass
class PackedWindows:
    """Windows as they travel: see `Batch`. In `stacks`, a blank frame is `BLANK`, and one that
    is in slot s of the learner's ring is `BLANK - 1 - s`."""

    frames: PackedFrames
    stacks: np.ndarray
    columns: Columns


class _Walk(NamedTuple):
    """B windows of T steps. Where one is padded, a row is repeated."""

    state_rows: np.ndarray  # (B, T + 1)
    step_slots: np.ndarray  # (B, T) the slots that hold each step's columns.
    is_real: np.ndarray  # (B, T)
    lengths: np.ndarray  # (B,) the real steps from the sampled one on.


class Rows:
    def __init__(
        self, spec: EnvSpec, slots: int, schema: Schema = NO_EXTRAS, burn_in_steps: int = 0
    ) -> None:
        """No window starts at a row unless the `burn_in_steps` before it are held too."""
        self.slots = slots
        self.oldest = 0
        self.end = 0
        self._spec = spec
        self.compressed = True  # A run's blocks all are, or none is.
        self._addresses = np.zeros(slots, np.uint64)
        self._sizes = np.zeros(slots, np.int32)
        self._key_rows = np.zeros(slots, np.int64)
        self._previous = np.zeros(slots, np.int64)
        self._next = np.zeros(slots, np.int64)
        self._episode_steps = np.zeros(slots, np.int32)  # Those taken before each row's frame.
        self._links = (
            *(self._addresses, self._sizes, self._key_rows),
            *(self._previous, self._next, self._episode_steps),
        )
        self.columns = ColumnStore(spec, schema, slots)
        self._flags = self.columns.flags
        self._start_every_steps, self._burn_in_steps = schema.start_every_steps, burn_in_steps

    def append(
        self, frames: EncodedFrames, columns: Columns, layout: np.ndarray, afters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stores the chunks of a block's `layout`, each linked behind its row of `afters`. The
        frames are not copied, so the caller must keep them.

        Returns the last row of each chunk's episode, and those of `afters` behind which a chunk
        was lost.
        """
        slots, lasts, cut_off = walks.link(
            *(frames.data, frames.sizes, layout, afters, self._links, self.end, self.oldest),
            KEY_FRAME_INTERVAL if self.compressed else 1,
        )
        self.columns.put(slots, columns, self._episode_steps[slots])
        self.end += len(slots)
        return lasts, cut_off

    def append_episode(self, frames: EncodedFrames, columns: Columns) -> np.ndarray:
        """Stores a whole episode, and returns its rows."""
        self.append(frames, columns, np.array([[0, 0, len(frames), True]]), np.array([NO_ROW]))
        return np.arange(self.end - len(frames), self.end)

    def completed(
        self, lasts: np.ndarray, layout: np.ndarray, horizon_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slots that can be drawn now that these chunks have come, and their places in
        a block's `priorities`. `lasts` is what `append` gave."""
        rows, places = walks.walk_to_completed(
            lasts, layout, self._previous, self.oldest, horizon_steps
        )
        can_start = self.can_start_windows(rows)
        return rows[can_start] % self.slots, places[can_start]

    def drop_oldest(self, count: int) -> np.ndarray:
        """Drops one block's rows. Returns their slots, and those of the later rows whose windows
        needed them."""
        reach = self._spec.frame_stack - 1 + self._burn_in_steps
        slots, later = walks.unlink(self.oldest, count, reach, self._sizes, self._next)
        self.columns.drop(slots)
        self.oldest += count
        if not len(later):
            return slots
        return np.concatenate([slots, later[~self.can_start_windows(later)] % self.slots])

    def have_history(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row, and every frame of its stack, is still held."""
        return walks.have_history(
            rows, self._previous, self._flags, self.oldest, self._spec.frame_stack
        )

    def can_start_windows(self, rows: np.ndarray) -> np.ndarray:
        """Whether every column has a value at each row, and its stack and burn-in are held."""
        if self._start_every_steps == 1 and not self._burn_in_steps:  # It runs at every insert.
            return self.have_history(rows)
        steps_before = self._episode_steps[rows % self.slots]
        earliest = self._rows_before(rows, self._burn_in_steps)[:, 0]
        return self.have_history(earliest) & (steps_before % self._start_every_steps == 0)

    def _rows_before(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """Returns the (B, steps + 1) rows that lead up to each of these, oldest first. The first
        row of an episode is repeated, and so is a link to a row that is gone."""
        chains = [rows]
        for _ in range(steps):
            slots = rows % self.slots
            stays = (rows < self.oldest) | (self._episode_steps[slots] == 0)
            chains.append(rows := np.where(stays, rows, self._previous[slots]))
        return np.stack(chains[::-1], axis=1)

    def spread_starts(
        self,
        rows: np.ndarray,
        window: Window,
        draw_rows: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Turns rows at which sequences may start into rows that are uniform over all steps, if the
        window is no sequence. `draw_rows` draws more of the former, for batches of given sizes."""
        if window.is_sequence or (every := self._start_every_steps) == 1:
            return rows
        spread, pending = rows.copy(), np.arange(len(rows))
        while True:
            chains, _, lengths = walks.walk_forward(
                rows, self._next, self._flags, self._lap, every, 0
            )
            offsets = rng.integers(every, size=len(rows))
            spread[pending] = chains[np.arange(len(rows)), offsets]
            # Redrawing what lies past an episode's end keeps its last steps from being favoured.
            if not len(pending := pending[offsets >= lengths]):
                return spread
            rows = draw_rows(np.ones(len(pending), np.int64))

    def refill(self, mirror: Mirror, incarnation: int) -> Refill:
        most = max(1, _REFILL_BYTES // math.prod(self._spec.frame_shape))
        mirror, new = mirror.follow(incarnation, self.oldest, self.end, most)
        frames = self._pack_frames(np.arange(new.start, new.stop)[None])[0] if new else None
        return Refill(mirror, frames, mirror.end == self.end, mirror.start > self.oldest)

    @property
    def _lap(self) -> int:
        """Held rows span less than a lap of the ring, so subtracting this finds their slots. The
        divisions that it spares would take most of a gather's time."""
        return self.oldest - self.oldest % self.slots

    def _walk(self, rows: np.ndarray, window: Window) -> _Walk:
        stop_flags = 0 if window.is_sequence else TERMINAL
        chains, slots, lengths = walks.walk_forward(
            rows, self._next, self._flags, self._lap, window.steps, stop_flags
        )
        if window.burn_in_steps:
            before = self._rows_before(rows, window.burn_in_steps)
            chains = np.hstack([before[:, :-1], chains])
            slots = np.hstack([before[:, 1:] % self.slots, slots])
        return _Walk(chains, slots, chains[:, 1:] != chains[:, :-1], lengths)

    def gather(
        self,
        rows: np.ndarray,
        window: Window,
        rng: np.random.Generator,
        mirror: Mirror | None = None,
    ) -> PackedWindows:
        chains, slots, is_real, lengths = self._walk(rows, window)
        columns = self.columns.take(slots, is_real, with_sparse=window.is_sequence)
        columns["lengths"] = lengths
        if window.is_sequence:
            state_rows = np.ascontiguousarray(chains.T)
            columns["terminal"] = (self._flags[slots] & TERMINAL > 0) & is_real
            columns["mask"] = is_real
            columns["is_first"] = self._episode_steps[chains % self.slots] == 0
        else:
            state_rows = self._chosen_states(chains, window, rng)
            columns["terminal"] = self._flags[slots[:, -1]] & TERMINAL > 0
        stacks = walks.walk_back(
            state_rows.ravel(),
            self._previous,
            self._flags,
            self._lap,
            self._spec.frame_stack,
            self._spec.padding == "repeat",
        )
        frames, stacks = self._pack_uncached(stacks, mirror)
        return PackedWindows(frames, stacks.reshape(*state_rows.shape, -1), columns)

    def write(self, name: str, rows: np.ndarray, window: Window, values: np.ndarray) -> None:
        """Replaces a column's values in the windows that start at these rows."""
        walk = self._walk(rows, window)
        self.columns.write(name, walk.step_slots, walk.is_real, values)

    def _chosen_states(
        self, chains: np.ndarray, window: Window, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the (window.keys, B) rows of the states of windows that are no sequences."""
        state_rows = chains[:, window.states].T
        if window.nearby:
            offset, reach = window.nearby
            state_rows = np.vstack([state_rows, self._draw_nearby(chains[:, offset], reach, rng)])
        earlier = chains[:, 0]
        for _ in range(window.past_states):
            before = self._previous[earlier % self.slots]
            earlier = np.where(self.have_history(before), before, earlier)
            state_rows = np.vstack([state_rows, earlier])
        return state_rows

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
        places, uncached = walks.find_cached(stacks, mirror.start, mirror.end, mirror.slots)
        if not uncached.any():
            return self._no_frames, places
        frames, (places[uncached],) = self._pack_frames(stacks[uncached][None])
        return frames, places

    @cached_property
    def _no_frames(self) -> PackedFrames:
        return self._pack_frames(np.empty((1, 0), np.int64))[0]

    def _pack_frames(self, stacks: np.ndarray) -> tuple[PackedFrames, np.ndarray]:
        slots, key_frames, wanted, stacks = distinct_frames(stacks, self._key_rows)
        sizes = self._sizes[slots]
        blank_bytes = 0 if self.compressed else math.prod(self._spec.frame_shape)
        data = join_frames(self._addresses[slots], sizes, blank_bytes)
        return PackedFrames(data, sizes, key_frames if self.compressed else None, wanted), stacks
