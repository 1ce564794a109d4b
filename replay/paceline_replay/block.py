"""Blocks: the steps of an actor's environments, as it sends them and as a shard keeps them.

A block is several chunks end to end, and a chunk is consecutive rows of one episode.

This file defines the alignment. A row holds a frame with the columns of the step that *led to* it.
An episode's first row holds the reset frame, with zeros. So the step from row r takes the action of
row r+1, earns the reward of row r+1, and arrives at the frame of row r+1.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from paceline_replay.arena import Arenas
from paceline_replay.codec import EncodedFrames
from paceline_replay.columns import STACK_START, TERMINAL, Column, Columns, HasStepColumns

EpisodeKey = tuple[int, int, int]
# The columns of a block's `layout`, which has a row for each chunk.
EPISODE, OFFSET, ROWS, ENDS_EPISODE = range(4)


def row_flags(cuts_bootstrap: Any, restarts_stack: Any) -> Any:
    """Returns the `flags` column, given two booleans or two arrays of them."""
    return TERMINAL * cuts_bootstrap | STACK_START * restarts_stack


def shard_of(actor: int, episodes: Any, shards: int) -> Any:
    """Returns the shard of each episode. All of an episode goes to one, which links its chunks."""
    return (actor + episodes) % shards


@dataclass(frozen=True)
class Chunk(HasStepColumns):
    """A chunk is one episode's part of a block. It has no rows if it only ends the episode."""

    actor: int
    incarnation: int
    number: int  # Of its block.
    episode: int
    offset: int  # Steps of the episode before this chunk.
    weight_version: int
    frames: EncodedFrames
    columns: Columns
    ends_episode: bool
    compressed: bool = True

    @property
    def steps(self) -> int:
        return len(self.frames) - (self.offset == 0)

    @property
    def episode_key(self) -> EpisodeKey:
        return (self.actor, self.incarnation, self.episode)


@dataclass(frozen=True)
class Block(HasStepColumns):
    """Chunks of one actor's different episodes, all of which belong to one shard."""

    actor: int
    incarnation: int
    number: int  # Rises with each block of one incarnation.
    weight_version: int  # Updates behind the oldest weights that acted in it.
    layout: np.ndarray  # (chunks, 4) int64, whose columns are named above.
    frames: EncodedFrames  # Each chunk begins with a key frame.
    columns: Columns  # Each has a value for the rows that `Column.has_value` names.
    compressed: bool = True
    # The actor's own priorities, or NaN. Each chunk has one for each of its steps, behind those of
    # the steps before it whose windows it completes: the shard's horizon less one.
    priorities: np.ndarray | None = None

    @classmethod
    def of_chunks(cls, chunks: Sequence[Chunk]) -> "Block":
        """Joins chunks that came from one block, or makes a block of a lone chunk."""
        first = chunks[0]
        layout = [(c.episode, c.offset, len(c.frames), c.ends_episode) for c in chunks]
        return cls(
            *(first.actor, first.incarnation, first.number, first.weight_version),
            np.array(layout, np.int64),
            EncodedFrames.joined([chunk.frames for chunk in chunks]),
            {name: np.concatenate([c.columns[name] for c in chunks]) for name in first.columns},
            first.compressed,
        )

    @property
    def steps(self) -> int:
        """The block's rows, less the reset frame of each episode that begins in it."""
        return len(self.frames.sizes) - self.layout[:, OFFSET].tolist().count(0)

    def shard(self, shards: int) -> int:
        return shard_of(self.actor, int(self.layout[0, EPISODE]), shards)

    def episode_steps(self) -> np.ndarray:
        """Returns, for each row, how many steps its episode had taken on reaching its frame."""
        offsets, counts = self.layout[:, OFFSET], self.layout[:, ROWS]
        first_rows = counts.cumsum() - counts
        return np.arange(len(self.frames)) + (offsets + (offsets > 0) - first_rows).repeat(counts)

    def kept_in(self, arenas: Arenas) -> "Block":
        """Returns a copy that has no priorities, and shares no memory with its message."""
        frames = EncodedFrames(arenas.keep(self.frames.data), self.frames.sizes.copy())
        columns = {name: values.copy() for name, values in self.columns.items()}
        origin = (self.actor, self.incarnation, self.number, self.weight_version)
        return Block(*origin, self.layout.copy(), frames, columns, self.compressed)

    def chunks(self, extras: Mapping[str, Column]) -> Iterator[Chunk]:
        """Yields views of its chunks. `extras` declares those of its columns that skip steps."""
        row_edges = np.append(0, self.layout[:, ROWS].cumsum())
        edges = {name: row_edges.tolist() for name in self.columns}
        for name in extras.keys() & edges.keys():
            counts = np.append(0, extras[name].has_value(self.episode_steps()).cumsum())
            edges[name] = counts[row_edges].tolist()
        byte_edges = np.append(0, self.frames.sizes.cumsum(dtype=np.int64))[row_edges].tolist()
        spans = zip(pairwise(row_edges.tolist()), pairwise(byte_edges), strict=True)
        for n, (rows, data) in enumerate(spans):
            episode, offset, _, ends_episode = self.layout[n].tolist()
            yield Chunk(
                *(self.actor, self.incarnation, self.number, episode, offset, self.weight_version),
                EncodedFrames(self.frames.data[slice(*data)], self.frames.sizes[slice(*rows)]),
                {name: v[edges[name][n] : edges[name][n + 1]] for name, v in self.columns.items()},
                *(bool(ends_episode), self.compressed),
            )
