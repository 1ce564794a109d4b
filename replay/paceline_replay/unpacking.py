"""Turns the shards' answers into batches, and keeps the frame cache in step with the shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.batch import Batch, Window
from paceline_replay.codec import decode_frames
from paceline_replay.mirror import FrameRings, Mirror
from paceline_replay.rows import PackedWindows
from paceline_replay.shard import Answer, Draw
from paceline_replay.spec import EnvSpec
from paceline_replay.walks import BLANK


@dataclass
class FeedStats:
    """How frames have reached the learner. The counts begin once the cache has first filled."""

    mode: Literal["cached", "mixed", "streamed"] = "streamed"
    bytes_received: int = 0
    updates_drawn: int = 0

    @property
    def bytes_per_update(self) -> int | None:
        return self.bytes_received // self.updates_drawn if self.updates_drawn else None


def _array_bytes(answer: Answer) -> int:
    draws = [draw for draw in answer.draws if draw]
    frames = [draw.windows.frames for draw in draws]
    if answer.refill and answer.refill.frames:
        frames.append(answer.refill.frames)
    arrays = [array for own in frames for array in vars(own).values() if array is not None]
    for draw in draws:
        arrays += [
            draw.rows,
            draw.probabilities,
            draw.windows.stacks,
            *draw.windows.columns.values(),
        ]
    return sum(array.nbytes for array in arrays)


def _plain_bytes(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.uint8)


@compiled
def _renumber(stacks: np.ndarray, first_frame: int, blank: int, first_slot: int) -> np.ndarray:
    """Turns one shard's `PackedWindows.stacks` into indices as a `Batch` has them."""
    indices = np.empty(stacks.size, np.int64)
    for place, index in enumerate(stacks.flat):
        cached = blank if index == BLANK else first_slot + BLANK - 1 - index
        indices[place] = first_frame + index if index > BLANK else cached
    return indices.reshape(stacks.shape)


class Unpacker:
    def __init__(
        self,
        spec: EnvSpec,
        allocate_frames: Callable[[tuple[int, ...]], np.ndarray] = _plain_bytes,
        decode_threads: int = 1,
    ) -> None:
        self.mirrors: dict[int, Mirror] = {}  # By shard.
        self.stats = FeedStats()
        self._spec = spec
        self._allocate_frames = allocate_frames
        self._decode_threads = decode_threads
        self._rings: FrameRings | None = None
        self._first_slots = [0]  # Of each shard's ring, and then of the blank frame.
        self._has_filled = False

    def cache_in(self, rings: FrameRings) -> None:
        """Starts caching in these empty rings, so that shards send the frames that fit there only
        once."""
        self._rings, self._has_filled = rings, False
        self._first_slots = [0, *accumulate(rings.ring_slots)]
        self.mirrors = {shard: Mirror(slots) for shard, slots in enumerate(rings.ring_slots)}
        self.stats = FeedStats("cached")

    def take_refills(self, answers: Sequence[Answer], updates: int) -> None:
        """Stores the new frames that came with the draws for so many `updates`."""
        if self._has_filled or self._rings is None:
            self.stats.bytes_received += sum(map(_array_bytes, answers))
            self.stats.updates_drawn += updates
        refills = {shard: answer.refill for shard, answer in enumerate(answers) if answer.refill}
        for shard, refill in refills.items():
            if refill.frames is not None:
                frames = self._allocate_frames((refill.frames.count, *self._spec.frame_shape))
                decode_frames(refill.frames, frames, self._decode_threads)
                self._store(frames, refill.mirror, self._first_slots[shard])
            self.mirrors[shard] = refill.mirror
            if refill.overflows:
                self.stats.mode = "mixed"
        self._has_filled |= all(refill.caught_up for refill in refills.values())

    def _store(self, frames: np.ndarray, mirror: Mirror, first_slot: int) -> None:
        assert self._rings is not None
        slot = (mirror.end - len(frames)) % mirror.slots
        before_wrap = mirror.slots - slot
        self._rings.write(first_slot + slot, frames[:before_wrap])
        if len(frames) > before_wrap:
            self._rings.write(first_slot, frames[before_wrap:])

    def _join_frames(self, windows: dict[int, PackedWindows]) -> tuple[np.ndarray, np.ndarray]:
        count = sum(part.frames.count for part in windows.values())
        shape = (count + 1, *self._spec.frame_shape)
        only, *others = (part.frames for part in windows.values())
        is_ready = only.key_frames is None and not others and self._allocate_frames is _plain_bytes
        if is_ready:  # Raw frames come with their blank.
            frames = only.data.reshape(shape)
        else:
            frames = self._allocate_frames(shape)
            frames[count] = 0
        blank, cache_slots = count, 0
        if self._rings is not None:
            blank, cache_slots = self._first_slots[-1], self._first_slots[-1] + 1
        stacks, start = [], 0
        for shard, part in windows.items():
            end = start + part.frames.count
            if not is_ready:
                decode_frames(part.frames, frames[start:end], self._decode_threads)
            first_slot = self._first_slots[shard] if self._rings is not None else 0
            stacks.append(_renumber(part.stacks, cache_slots + start, blank, first_slot))
            start = end
        return frames, np.concatenate(stacks, axis=1, dtype=np.int64)

    def merge(self, window: Window, parts: dict[int, Draw], shares: np.ndarray) -> Batch:
        """Joins the shards' draws into one batch. `parts` and `shares` are by shard."""
        windows = [part.windows for part in parts.values()]
        frames, stacks = self._join_frames(dict(zip(parts, windows, strict=True)))
        keys = [np.empty((len(part.rows), 3), np.int64) for part in parts.values()]
        for own, (shard, part) in zip(keys, parts.items(), strict=True):
            own[:, 0], own[:, 1], own[:, 2] = shard, part.incarnation, part.rows
        # Beside live shards, a dataset's own columns are dropped.
        columns = {
            name: np.concatenate([part.columns[name] for part in windows])
            for name in windows[0].columns
            if all(name in part.columns for part in windows)
        }
        # The share that was really used, so that a stale mass cannot bias the weights.
        columns["probabilities"] = np.concatenate(
            [shares[shard] * part.probabilities for shard, part in parts.items()]
        )
        return Batch(window, frames, stacks, columns, np.concatenate(keys))
