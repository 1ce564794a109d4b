"""A shard of the replay service. No call waits for anything."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from paceline_replay.ageing import Ageing
from paceline_replay.arena import Arenas
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.block import ENDS_EPISODE, OFFSET, Block
from paceline_replay.columns import NO_EXTRAS, PRIORITY, Columns, Schema
from paceline_replay.gathering import NO_ROW
from paceline_replay.mirror import Mirror, Refill
from paceline_replay.priorities import AgedPriorities, Priorities, check_priorities
from paceline_replay.rows import PackedWindows, Rows
from paceline_replay.spec import EnvSpec

ROW_OVERHEAD_BYTES = 200  # Links, trees and Python's object headers, beside the frame itself.


@dataclass(frozen=True)
class ShardLayout:
    spec: EnvSpec
    capacity_steps: int
    max_bytes: int
    horizon_steps: int  # The longest window that will be asked for.
    priority_exponent: float
    schema: Schema = NO_EXTRAS
    burn_in_steps: int = 0  # The most that a sequence will ask for.
    ageing: Ageing | None = None

    @property
    def slots(self) -> int:
        """The most rows that it holds. Each episode's reset frame takes one that is not a step."""
        capacity = self.capacity_steps
        return capacity + min(capacity, max(capacity // 8, 2**16))


@dataclass(frozen=True)
class ShardStats:
    steps_stored: int = 0  # Ever, evicted ones included.
    steps_held: int = 0
    bytes_held: int = 0
    drawable: int = 0
    mass: float = 0.0
    max_priority: float = 0.0
    stale_updates: int = 0
    steps_evicted_for_bytes: int = 0
    sample_age_steps: float = 0.0  # Mean of the last draw.
    # The sum and the count behind each of the schema's statistics.
    totals: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass
class Draw:
    windows: PackedWindows
    rows: np.ndarray
    probabilities: np.ndarray  # Within this shard.
    incarnation: int


@dataclass
class ColumnUpdate:
    """New values of one column, or new priorities, for windows that were drawn earlier."""

    name: str
    incarnations: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    window: Window | None  # The one that was drawn. Priorities need none.


@dataclass
class Answer:
    draws: list[Draw | None]
    stats: ShardStats
    refill: Refill | None


# A request, with how many windows of each of its batches one shard is to draw.
DrawRequest = tuple[BatchRequest, np.ndarray]


@dataclass
class ShardSnapshot:
    """The shard at one instant. Blocks never change, so they are shared rather than copied."""

    blocks: list[Block]
    blocks_evicted: int
    masses: np.ndarray  # Of every row, in order, as `Priorities.export` gives them.
    written: Columns  # The present values of the writable columns, in the order of the rows.
    state: dict[str, Any]


class _HeldBlock(NamedTuple):
    block: Block  # It also keeps the frames that the rows point into.
    steps: int
    size_bytes: int


def _block_bytes(block: Block) -> int:
    # A column is held twice: in the block, which checkpoints save, and by slot.
    columns, frames = block.columns, block.frames
    sizes = [values.nbytes for name, values in columns.items() if name not in ("rewards", "flags")]
    return len(frames.data) + ROW_OVERHEAD_BYTES * len(frames.sizes) + 2 * sum(sizes)


class Shard:
    def __init__(self, layout: ShardLayout, seed: np.random.SeedSequence, incarnation: int = 0):
        self._layout = layout
        self._incarnation = incarnation
        self._rng = np.random.default_rng(seed)
        self._rows = Rows(layout.spec, layout.slots, layout.schema, layout.burn_in_steps)
        sizes = (layout.slots, layout.priority_exponent)
        self._priorities = (
            AgedPriorities(*sizes, layout.ageing) if layout.ageing else Priorities(*sizes)
        )
        self._blocks: deque[_HeldBlock] = deque()
        self._arenas = Arenas()
        # By actor and incarnation, the last row of each episode that is under way.
        self._open: dict[tuple[int, int], dict[int, int]] = {}
        self._last_block: dict[int, tuple[int, int]] = {}  # Actor: (incarnation, number).
        self._steps_stored = self._steps_held = self._bytes_held = 0
        self._blocks_evicted = self._stale_updates = self._steps_evicted_for_bytes = 0
        self._sample_age_steps = 0.0

    def insert(self, block: Block) -> bool:
        """Stores the block, unless it is a retry or comes from a retired actor."""
        if (block.incarnation, block.number) <= self._last_block.get(block.actor, (-1, -1)):
            return False
        self.retire(block.actor, block.incarnation)
        lasts = self._append(block)
        slots, places = self._rows.completed(lasts, block.layout, self._layout.horizon_steps)
        self._priorities.enable(slots)
        if block.priorities is not None:
            is_known = np.isfinite(priorities := block.priorities[places])
            self._priorities.update(slots[is_known], priorities[is_known])
        self._last_block[block.actor] = (block.incarnation, block.number)
        self._steps_stored += self._blocks[-1].steps
        return True

    def retire(self, actor: int, below_incarnation: int) -> None:
        """End the episodes of an actor's earlier incarnations as by a time limit, and refuse
        whatever they still have in flight."""
        if below_incarnation > self._last_block.get(actor, (-1, -1))[0]:
            self._last_block[actor] = (below_incarnation, -1)
            for key in [key for key in self._open if key[0] == actor]:
                if key[1] < below_incarnation:
                    self._close([*self._open.pop(key).values()])

    def close_episodes(self) -> None:
        while self._open:
            self._close([*self._open.popitem()[1].values()])

    def sample(
        self, request: BatchRequest, counts: np.ndarray, mirror: Mirror | None
    ) -> Draw | None:
        """Draws `counts` windows for each batch of the request. None if no step can be drawn."""
        layout, window = self._layout, request.window
        if window.steps > layout.horizon_steps or window.burn_in_steps > layout.burn_in_steps:
            raise ValueError(f"{window} is longer than this shard was laid out for")
        priorities = self._priorities
        tree = priorities.prioritized_tree() if request.prioritized else priorities.uniform
        if not tree.root or not counts.any():
            return None

        def draw_rows(counts: np.ndarray) -> np.ndarray:
            oldest = self._rows.oldest
            return oldest + (tree.draw(counts, self._rng) - oldest) % self._rows.slots

        rows = draw_rows(counts)
        probabilities = tree.get(rows % self._rows.slots) / tree.root
        rows = self._rows.spread_starts(rows, window, draw_rows, self._rng)
        self._sample_age_steps = float(self._rows.end - rows.mean())
        windows = self._rows.gather(rows, window, self._rng, mirror)
        return Draw(windows, rows, probabilities, self._incarnation)

    def update(self, update: ColumnUpdate) -> None:
        """Writes the values of those windows that can still be drawn, and drops the others."""
        slots = update.rows % self._rows.slots
        live = (update.incarnations == self._incarnation) & (update.rows >= self._rows.oldest)
        live &= self._priorities.uniform.get(slots) > 0
        if update.name == PRIORITY:
            check_priorities(update.values)
            self._stale_updates += int((~live).sum())
            self._priorities.update(slots[live], update.values[live])
        else:
            assert update.window is not None
            self._rows.write(update.name, update.rows[live], update.window, update.values[live])

    def exchange(
        self,
        updates: list[ColumnUpdate],
        max_priority_elsewhere: float,
        requests: list[DrawRequest],
        mirror: Mirror | None,
    ) -> Answer:
        """Applies the updates, refills the cache and draws windows, in one round trip."""
        self._priorities.maximum_elsewhere = max_priority_elsewhere
        for update in updates:
            self.update(update)
        refill = self._rows.refill(mirror, self._incarnation) if mirror else None
        draws = [self.sample(*asked, refill.mirror if refill else None) for asked in requests]
        return Answer(draws, self.stats(), refill)

    def stats(self) -> ShardStats:
        return ShardStats(
            steps_stored=self._steps_stored,
            steps_held=self._steps_held,
            bytes_held=self._bytes_held,
            drawable=int(self._priorities.uniform.root),
            mass=self._priorities.prioritized_tree().root,
            max_priority=self._priorities.maximum,
            stale_updates=self._stale_updates,
            steps_evicted_for_bytes=self._steps_evicted_for_bytes,
            sample_age_steps=self._sample_age_steps,
            totals=self._rows.columns.totals(),
        )

    def snapshot(self) -> ShardSnapshot:
        slots = np.arange(self._rows.oldest, self._rows.end) % self._rows.slots
        state = {
            "oldest_row": self._rows.oldest,
            "steps_stored": self._steps_stored,
            "stale_updates": self._stale_updates,
            "steps_evicted_for_bytes": self._steps_evicted_for_bytes,
            "max_priority_elsewhere": self._priorities.maximum_elsewhere,
            "last_block": dict(self._last_block),
            "rng": self._rng.bit_generator.state,
        }
        masses, written = self._priorities.export(slots), self._rows.columns.export_writable(slots)
        return ShardSnapshot(
            [held.block for held in self._blocks], self._blocks_evicted, masses, written, state
        )

    def restore_state(self, state: dict[str, Any], blocks_evicted: int = 0) -> None:
        """Begin to restore an empty shard; `restore_blocks` follows. Absent keys start afresh."""
        self._rows.oldest = self._rows.end = state.get("oldest_row", 0)
        self._blocks_evicted = blocks_evicted
        self._steps_stored = state.get("steps_stored", 0)
        self._stale_updates = state.get("stale_updates", 0)
        self._steps_evicted_for_bytes = state.get("steps_evicted_for_bytes", 0)
        self._priorities.maximum_elsewhere = state.get("max_priority_elsewhere", 0.0)
        self._last_block = {a: tuple(last) for a, last in state.get("last_block", {}).items()}
        if "rng" in state:
            self._rng.bit_generator.state = state["rng"]

    def restore_blocks(self, blocks: list[tuple[Block, np.ndarray]]) -> None:
        """Put back saved blocks, oldest first, each with the masses of its rows."""
        for block, masses in blocks:
            self._append(block)
            rows = np.arange(self._rows.end - len(masses), self._rows.end)
            self._priorities.restore(
                rows % self._rows.slots, masses * self._rows.can_start_windows(rows)
            )

    def _append(self, block: Block) -> np.ndarray:
        """Stores and links the block. Returns the last row of each chunk's episode."""
        steps, new_bytes = block.steps, _block_bytes(block)
        self._make_room(steps, len(block.frames), new_bytes)
        block = block.kept_in(self._arenas)
        last_rows = self._open.setdefault((block.actor, block.incarnation), {})
        episodes, _, _, ends = block.layout.T.tolist()
        afters = np.array([last_rows.pop(episode, NO_ROW) for episode in episodes], np.int64)
        self._rows.compressed = block.compressed
        lasts, cut_off = self._rows.append(block.frames, block.columns, block.layout, afters)
        if len(cut_off):
            self._close(cut_off)
        self._priorities.note_block(self._rows.end, block)
        for episode, last, has_ended in zip(episodes, lasts.tolist(), ends, strict=True):
            if not has_ended:
                last_rows[episode] = last
        self._blocks.append(_HeldBlock(block, steps, new_bytes))
        self._steps_held += steps
        self._bytes_held += new_bytes
        return lasts

    def _close(self, last_rows: Sequence[int] | np.ndarray) -> None:
        """Ends the episodes that have these last rows, as at a time limit."""
        layout = np.zeros((len(last_rows), 4), np.int64)
        layout[:, OFFSET] = layout[:, ENDS_EPISODE] = 1
        lasts = np.array(last_rows, np.int64)
        slots, _ = self._rows.completed(lasts, layout, self._layout.horizon_steps)
        self._priorities.enable(slots[self._priorities.uniform.get(slots) == 0])

    def _make_room(self, steps: int, new_rows: int, new_bytes: int) -> None:
        layout, rows = self._layout, self._rows
        if steps > layout.capacity_steps:
            raise ValueError(f"a block of {steps} steps exceeds the shard's capacity")
        while self._blocks:
            full = self._steps_held + steps > layout.capacity_steps
            full |= rows.end - rows.oldest + new_rows > rows.slots
            if not full and self._bytes_held + new_bytes <= layout.max_bytes:
                return
            oldest = self._blocks.popleft()
            self._priorities.disable(rows.drop_oldest(len(oldest.block.frames)))
            self._blocks_evicted += 1
            self._steps_held -= oldest.steps
            self._bytes_held -= oldest.size_bytes
            self._steps_evicted_for_bytes += 0 if full else oldest.steps
