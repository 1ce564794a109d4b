"""Gathers the steps of N environments, an array at a time, and cuts them into blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paceline_base.compiled import compiled
from paceline_replay.block import ENDS_EPISODE, EPISODE, OFFSET, ROWS, Block, shard_of
from paceline_replay.codec import encode_chunks
from paceline_replay.columns import NO_EXTRAS, STACK_START, Columns, Schema
from paceline_replay.spec import EnvSpec

# Each entry that waits to be cut has a label, with these columns. It is a step, the reset frame
# of an episode, or a note that an episode has ended without a last step.
_EPISODE, _EPISODE_STEPS, _KIND, _ENDS, _WEIGHT_VERSION = range(5)
_STEP, _RESET, _END = range(3)
_NO_EPISODE = -1
_NO_ENTRIES = np.empty(0, np.int64)


@dataclass(frozen=True)
class PriorityRule:
    """Says how an actor gives each of its steps a priority, before the learner has seen it."""

    # Takes an episode's latest steps, each with its columns by name. NaN stands for no priority.
    compute: Callable[[Sequence[dict[str, Any]]], np.ndarray]
    horizon_steps: int  # For so long a step waits in its shard before it can be drawn.


class BlockWriter:
    """Follows one episode for each of N environments, which are numbered by their slots.

    Attributes:
        steps: The steps that wait to be cut.
    """

    def __init__(
        self,
        spec: EnvSpec,
        envs: int,
        actor: int = 0,
        incarnation: int = 0,
        *,
        schema: Schema = NO_EXTRAS,
        shards: int = 1,
        compress: bool = True,
        priority_rule: PriorityRule | None = None,
        first_episode: int = 0,
    ) -> None:
        self.steps = 0
        self.actor, self.incarnation, self.schema = actor, incarnation, schema
        self._shards, self._compress = shards, compress
        self._declared, self._rule = schema.columns(spec), priority_rule
        self._episodes_begun, self._blocks_cut = first_episode, 0
        self._episodes = np.full(envs, _NO_EPISODE)
        self._episode_steps = np.zeros(envs, np.int64)
        self._first_frames = np.zeros((envs, *spec.frame_shape), np.uint8)
        self._recent_steps: dict[int, list[dict[str, Any]]] = {}  # By episode, for the rule.
        # The first `_count` entries of these arrays wait to be cut, oldest first.
        self._count = self._weight_version = 0
        self._entries: Columns = {
            "labels": np.empty((0, 5), np.int64),
            "frames": self._first_frames[:0],
            **{name: column.filled(0) for name, column in self._declared.items()},
        }

    @property
    def episode_steps(self) -> np.ndarray:
        """The steps so far of each slot's episode, or 0 where none is under way."""
        return np.where(self._episodes == _NO_EPISODE, 0, self._episode_steps)

    def begin_episodes(self, slots: np.ndarray, frames: np.ndarray) -> None:
        """Begins an episode at these reset frames. One under way there ends as at a time limit."""
        if (self._episodes[slots] != _NO_EPISODE).any():
            self._end_episodes(slots)
        self._episodes[slots] = np.arange(self._episodes_begun, self._episodes_begun + len(slots))
        self._episode_steps[slots], self._first_frames[slots] = 0, frames
        self._episodes_begun += len(slots)

    def _end_episodes(self, slots: np.ndarray) -> None:
        """Ends the episodes of these slots at their latest frames, as at a time limit."""
        cut_off = slots[(self._episodes[slots] != _NO_EPISODE) & (self._episode_steps[slots] > 0)]
        labels = self._room_for(len(cut_off))["labels"]
        labels[:, _EPISODE], labels[:, _KIND], labels[:, _ENDS] = self._episodes[cut_off], _END, 1
        labels[:, _EPISODE_STEPS] = self._episode_steps[cut_off] + 1
        labels[:, _WEIGHT_VERSION] = 0
        self._count += len(cut_off)

    def add(
        self,
        slots: np.ndarray,
        columns: Mapping[str, Any],
        frames: np.ndarray,
        ends_episode: np.ndarray,
        weight_version: int = 0,
    ) -> None:
        """Adds a step for each of these slots: its columns, and the frame that it arrived at."""
        room = self._room_for(2 * len(slots))
        begun = _label(
            room["labels"], slots, ends_episode, weight_version, self._episodes, self._episode_steps
        )
        if resets := len(begun):
            room["frames"][:resets] = self._first_frames[begun]
            for name in self._declared:
                room[name][:resets] = STACK_START * (name == "flags")
        end = resets + len(slots)
        room["frames"][resets:end] = frames
        for name in self._declared:
            room[name][resets:end] = columns[name]
        self._count, self._weight_version = self._count + end, weight_version
        self.steps += len(slots)

    def _room_for(self, count: int) -> Columns:
        """Returns views of so many free entries."""
        used, entries = self._count, self._entries
        if used + count > len(entries["labels"]):
            for name, old in entries.items():
                entries[name] = np.empty((2 * used + count, *old.shape[1:]), old.dtype)
                entries[name][:used] = old[:used]
        return {name: values[used : used + count] for name, values in entries.items()}

    def cut(self, most_steps: int | None = None) -> list[Block]:
        """Returns the oldest steps, or all, as a block for each shard that they belong to."""
        labels = self._entries["labels"][: self._count]
        # A stable sort keeps each episode's entries in the order of time.
        order, kept = labels[:, _EPISODE].argsort(kind="stable"), _NO_ENTRIES
        if most_steps is not None and most_steps < self.steps:
            if most_steps < 1:
                return []
            is_cut = _are_among_oldest(labels, most_steps)
            order, kept = order[is_cut[order]], np.flatnonzero(~is_cut)
        parts = [order]
        if self._shards > 1:
            shards = shard_of(self.actor, labels[order, _EPISODE], self._shards)
            parts = [order[shards == shard] for shard in np.unique(shards)]
        blocks = [self._block(*_lay_out(labels, part)) for part in parts if len(part)]
        if len(kept):
            for values in self._entries.values():
                values[: len(kept)] = values[kept]
        self._count = len(kept)
        self.steps -= sum(block.steps for block in blocks)
        return blocks

    def _block(self, layout: np.ndarray, rows: np.ndarray) -> Block:
        entries, labels = self._entries, self._entries["labels"]
        columns = {}
        for name, column in self._declared.items():
            is_dense = column.every_steps == 1
            own = rows if is_dense else rows[column.has_value(labels[rows, _EPISODE_STEPS])]
            columns[name] = entries[name].take(own, axis=0)
        self._blocks_cut += 1
        return Block(
            *(self.actor, self.incarnation, self._blocks_cut - 1),
            int(labels[rows.min(), _WEIGHT_VERSION]) if len(rows) else self._weight_version,
            layout,
            encode_chunks(entries["frames"], rows, layout[:, ROWS], self._compress),
            columns,
            self._compress,
            self._priorities(self._rule, layout, rows) if self._rule else None,
        )

    def _priorities(self, rule: PriorityRule, layout: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Returns the block's `priorities`. The rule sees one episode at a time."""
        priorities, earlier = [], rule.horizon_steps - 1
        columns = [self._entries[name].take(rows, axis=0) for name in self._declared]
        new_steps = [
            dict(zip(self._declared, row, strict=True)) for row in zip(*columns, strict=True)
        ]
        end = 0
        for episode, offset, count, ends_episode in layout.tolist():
            own, end = new_steps[end + (offset == 0) : end + count], end + count
            steps = self._recent_steps.pop(episode, []) + own
            padded = np.append(np.full(earlier, np.nan), rule.compute(steps) if steps else [])
            priorities.append(padded[len(padded) - earlier - len(own) :])
            if not ends_episode:
                self._recent_steps[episode] = steps[-rule.horizon_steps :]
        return np.concatenate(priorities, dtype=np.float32)

    def state(self) -> dict[str, Any]:
        """Returns what an exact resume needs, the steps that wait to be cut included."""
        return {
            "blocks_cut": self._blocks_cut,
            "episodes_begun": self._episodes_begun,
            "episodes": self._episodes.copy(),
            "episode_steps": self._episode_steps.copy(),
            "first_frames": self._first_frames[self._episode_steps == 0],
            "recent_steps": {episode: list(steps) for episode, steps in self._recent_steps.items()},
            "entries": {name: v[: self._count].copy() for name, v in self._entries.items()},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._blocks_cut, self._episodes_begun = state["blocks_cut"], state["episodes_begun"]
        self._episodes[:], self._episode_steps[:] = state["episodes"], state["episode_steps"]
        if "first_frames" in state:
            self._first_frames[self._episode_steps == 0] = state["first_frames"]
        self._recent_steps = {key: list(steps) for key, steps in state["recent_steps"].items()}
        labels = state["entries"].get("labels", self._entries["labels"][:0])
        for name, room in self._room_for(len(labels)).items():
            # A column that was declared at this resume has no saved values.
            is_saved = name in state["entries"]
            room[:] = state["entries"][name] if is_saved else self._fill_of(name)
        self._count, self.steps = len(labels), int((labels[:, _KIND] == _STEP).sum())

    def _fill_of(self, name: str) -> float:
        return (self._declared[name].fill or 0) if name in self._declared else 0


@compiled
def _label(
    labels: np.ndarray,
    slots: np.ndarray,
    ends_episode: np.ndarray,
    weight_version: int,
    episodes: np.ndarray,
    episode_steps: np.ndarray,
) -> np.ndarray:
    """Counts a step for each slot, and labels its entry. Before those come the entries of the reset
    frames of the slots that take their first step, which are returned."""
    begun, count = np.empty(len(slots), np.int64), 0
    for slot in slots:
        if episodes[slot] == _NO_EPISODE:
            raise ValueError("a step was added where no episode is under way")
        if episode_steps[slot] == 0:
            labels[count] = (episodes[slot], 0, _RESET, 0, weight_version)
            begun[count], count = slot, count + 1
    for index, slot in enumerate(slots):
        episode_steps[slot] += 1
        ends = np.int64(ends_episode[index])
        labels[count + index] = (episodes[slot], episode_steps[slot], _STEP, ends, weight_version)
        if ends:
            episodes[slot] = _NO_EPISODE
    return begun[:count]


def _are_among_oldest(labels: np.ndarray, steps: int) -> np.ndarray:
    """Returns a mask of the entries up to so many steps. A reset frame goes with its first step."""
    oldest_steps = np.flatnonzero(labels[:, _KIND] == _STEP)[:steps]
    is_stepped = np.isin(labels[:, _EPISODE], labels[oldest_steps, _EPISODE])
    is_early = np.arange(len(labels)) <= oldest_steps[-1]
    return is_early & (is_stepped | (labels[:, _KIND] != _RESET))


@compiled
def _lay_out(labels: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes entries that are sorted by episode. Returns a block's `layout`, and the entries that
    are its rows."""
    layout, rows = np.zeros((len(order), 4), np.int64), np.empty(len(order), np.int64)
    chunks = row_count = 0
    for entry in order:
        episode, steps, kind, ends, _ = labels[entry]
        if chunks == 0 or layout[chunks - 1, EPISODE] != episode:
            layout[chunks, EPISODE], layout[chunks, OFFSET] = episode, max(steps - 1, 0)
            chunks += 1
        if kind != _END:
            rows[row_count], row_count = entry, row_count + 1
            layout[chunks - 1, ROWS] += 1
        layout[chunks - 1, ENDS_EPISODE] = ends
    return layout[:chunks].copy(), rows[:row_count]
