"""A shard of the replay service. No call waits for anything."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline_replay.ageing import Ageing
from paceline_replay.arena import Arenas
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.chunk import Chunk, EpisodeKey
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
    """The shard at one instant. Chunks never change, so they are shared rather than copied."""

    chunks: list[Chunk]
    chunks_evicted: int
    masses: np.ndarray  # Of every row, in order, as `Priorities.export` gives them.
    written: Columns  # The present values of the writable columns, in the order of the rows.
    state: dict[str, Any]


@dataclass
class _OpenEpisode:
    steps: int
    waiting: np.ndarray  # The newest rows, whose windows are not complete yet.


def _chunk_bytes(chunk: Chunk) -> int:
    # A column is held twice: in the chunk, which checkpoints save, and by slot.
    columns, frames = chunk.columns, chunk.frames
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
        self._chunks: deque[Chunk] = deque()
        self._chunk_bytes: deque[int] = deque()
        self._arenas = Arenas()
        self._open: dict[EpisodeKey, _OpenEpisode] = {}
        self._last_chunk: dict[int, tuple[int, int]] = {}  # Actor: (incarnation, number).
        self._steps_stored = self._steps_held = self._bytes_held = 0
        self._chunks_evicted = self._stale_updates = self._steps_evicted_for_bytes = 0
        self._sample_age_steps = 0.0

    def insert(self, chunk: Chunk) -> bool:
        """Store the chunk, unless it is a retry or comes from a retired actor."""
        if (chunk.incarnation, chunk.number) <= self._last_chunk.get(chunk.actor, (-1, -1)):
            return False
        self.retire(chunk.actor, chunk.incarnation)
        self._priorities.enable(self._rows.starting_slots(rows := self._append(chunk)))
        if PRIORITY in chunk.updates and len(rows):
            waiting = 0 if chunk.ends_episode else self._layout.horizon_steps - 1
            self._take_actor_priorities(rows, chunk.updates[PRIORITY][: -waiting or None])
        self._last_chunk[chunk.actor] = (chunk.incarnation, chunk.number)
        self._steps_stored += chunk.steps
        return True

    def _take_actor_priorities(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        """Gives the last row the last priority, and so on backwards."""
        if count := min(len(rows), len(priorities)):
            rows, priorities = rows[-count:], priorities[-count:]
            known = np.isfinite(priorities) & self._rows.can_start_windows(rows)
            self._priorities.update(rows[known] % self._rows.slots, priorities[known])

    def insert_all(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self.insert(chunk)

    def retire(self, actor: int, below_incarnation: int) -> None:
        """End the episodes of an actor's earlier incarnations as by a time limit, and refuse
        whatever they still have in flight."""
        if below_incarnation > self._last_chunk.get(actor, (-1, -1))[0]:
            self._last_chunk[actor] = (below_incarnation, -1)
            for key in [key for key in self._open if key[0] == actor]:
                if key[1] < below_incarnation:
                    self._close(key)

    def close_episodes(self) -> None:
        for key in list(self._open):
            self._close(key)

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
            "last_chunk": dict(self._last_chunk),
            "rng": self._rng.bit_generator.state,
        }
        masses, written = self._priorities.export(slots), self._rows.columns.export_writable(slots)
        return ShardSnapshot(list(self._chunks), self._chunks_evicted, masses, written, state)

    def restore_state(self, state: dict[str, Any], chunks_evicted: int = 0) -> None:
        """Begin to restore an empty shard; `restore_chunks` follows. Absent keys start afresh."""
        self._rows.oldest = self._rows.end = state.get("oldest_row", 0)
        self._chunks_evicted = chunks_evicted
        self._steps_stored = state.get("steps_stored", 0)
        self._stale_updates = state.get("stale_updates", 0)
        self._steps_evicted_for_bytes = state.get("steps_evicted_for_bytes", 0)
        self._priorities.maximum_elsewhere = state.get("max_priority_elsewhere", 0.0)
        self._last_chunk = {a: tuple(last) for a, last in state.get("last_chunk", {}).items()}
        if "rng" in state:
            self._rng.bit_generator.state = state["rng"]

    def restore_chunks(self, chunks: list[tuple[Chunk, np.ndarray]]) -> None:
        """Put back saved chunks, oldest first, each with the masses of its rows."""
        for chunk, masses in chunks:
            self._append(chunk)
            rows = np.arange(self._rows.end - len(masses), self._rows.end)
            self._priorities.restore(
                rows % self._rows.slots, masses * self._rows.can_start_windows(rows)
            )

    def _append(self, chunk: Chunk) -> np.ndarray:
        """Store and link the chunk. Returns the rows whose windows it completes."""
        steps, new_bytes = chunk.steps, _chunk_bytes(chunk)
        self._make_room(steps, len(chunk.frames.sizes), new_bytes)
        chunk = chunk.kept_in(self._arenas)
        key = chunk.episode_key
        if key in self._open and self._open[key].steps != chunk.offset:
            self._close(key)  # A chunk between was lost.
        episode = self._open.pop(key, None)
        after = int(episode.waiting[-1]) if episode else NO_ROW
        self._rows.compressed = chunk.compressed
        rows = self._rows.append(chunk.frames, chunk.columns, chunk.offset, after)
        self._priorities.note_steps(rows, steps)
        if episode:
            rows = np.concatenate([episode.waiting, rows])
        self._chunks.append(chunk)  # It also keeps the frames that the rows point into.
        self._chunk_bytes.append(new_bytes)
        self._steps_held += steps
        self._bytes_held += new_bytes
        if chunk.ends_episode:
            return rows[:-1]
        horizon = self._layout.horizon_steps
        self._open[key] = _OpenEpisode(chunk.offset + steps, rows[-horizon:])
        return rows[:-horizon]

    def _close(self, key: EpisodeKey) -> None:
        slots = self._rows.starting_slots(self._open.pop(key).waiting[:-1])
        self._priorities.enable(slots[self._priorities.uniform.get(slots) == 0])

    def _make_room(self, steps: int, new_rows: int, new_bytes: int) -> None:
        layout, rows = self._layout, self._rows
        if steps > layout.capacity_steps:
            raise ValueError(f"a chunk of {steps} steps exceeds the shard's capacity")
        while self._chunks:
            full = self._steps_held + steps > layout.capacity_steps
            full |= rows.end - rows.oldest + new_rows > rows.slots
            if not full and self._bytes_held + new_bytes <= layout.max_bytes:
                return
            oldest = self._chunks.popleft()
            self._priorities.disable(rows.drop_oldest(len(oldest.frames.sizes)))
            self._chunks_evicted += 1
            self._steps_held -= oldest.steps
            self._bytes_held -= self._chunk_bytes.popleft()
            self._steps_evicted_for_bytes += 0 if full else oldest.steps
