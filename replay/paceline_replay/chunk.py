"""Chunks: consecutive rows of one episode, as actors send them.

This file defines the alignment. A row holds a frame with the columns of the step that *led to* it.
An episode's first row holds the reset frame, with zeros. So the step from row r takes the action of
row r+1, earns the reward of row r+1, and arrives at the frame of row r+1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline_replay.arena import Arenas
from paceline_replay.codec import EncodedFrames, encode_frames
from paceline_replay.columns import (
    NO_EXTRAS,
    STACK_START,
    TERMINAL,
    Column,
    Columns,
    HasStepColumns,
    Schema,
)
from paceline_replay.spec import EnvSpec

EpisodeKey = tuple[int, int, int]


def row_flags(cuts_bootstrap: bool, restarts_stack: bool) -> int:
    return TERMINAL * cuts_bootstrap | STACK_START * restarts_stack


@dataclass(frozen=True)
class Chunk(HasStepColumns):
    actor: int
    incarnation: int
    number: int  # Rises with each chunk of one incarnation.
    episode: int
    offset: int  # Steps of the episode before this chunk.
    weight_version: int  # Updates behind the oldest weights that acted in it.
    frames: EncodedFrames
    columns: Columns  # Each has a value for the rows that `Column.rows` names.
    ends_episode: bool
    compressed: bool = True
    # What the actor writes for the episode's latest steps, some of them in earlier chunks, as the
    # learner does for the windows that it has drawn. NaN stands for no value.
    updates: Columns = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return len(self.frames.sizes) - (self.offset == 0)

    @property
    def episode_key(self) -> EpisodeKey:
        return (self.actor, self.incarnation, self.episode)

    def kept_in(self, arenas: Arenas) -> "Chunk":
        """Returns a copy that has no updates, and shares no memory with its message."""
        frames = EncodedFrames(arenas.keep(self.frames.data), self.frames.sizes.copy())
        columns = {name: values.copy() for name, values in self.columns.items()}
        origin = (self.actor, self.incarnation, self.number, self.episode, self.offset)
        return Chunk(
            *origin, self.weight_version, frames, columns, self.ends_episode, self.compressed
        )

    def value_count(self, column: Column) -> int:
        """Returns how many values of such a column a chunk of these steps has."""
        return len(column.rows(self.offset, self.steps))

    def shard(self, shards: int) -> int:
        """The shard that stores it. All of an episode goes to one, which links its chunks."""
        return (self.actor + self.episode) % shards


class ChunkWriter:
    """Gathers the rows of one episode until they are cut into a chunk."""

    def __init__(
        self,
        spec: EnvSpec,
        key: EpisodeKey,
        first_frame: np.ndarray,
        offset: int = 0,
        schema: Schema = NO_EXTRAS,
    ) -> None:
        self.key = key
        self.offset = offset
        self.steps = 0
        self._declared = schema.columns(spec)
        self._weight_version = 0
        self._frames: list[np.ndarray] = []
        self._rows: list[Mapping[str, Any]] = []
        if offset == 0:
            zeros = {name: np.zeros(c.shape, c.dtype) for name, c in self._declared.items()}
            self._frames.append(first_frame)
            self._rows.append(zeros | {"flags": STACK_START})

    def add(self, step: Mapping[str, Any], frame: np.ndarray, weight_version: int = 0) -> None:
        """Adds one step, with a value for each column, and the frame that it arrived at."""
        if self.steps == 0:
            self._weight_version = weight_version
        self._frames.append(frame)
        self._rows.append(step)
        self.steps += 1

    def _column(self, name: str, column: Column) -> np.ndarray:
        values = [self._rows[row][name] for row in column.rows(self.offset, self.steps).tolist()]
        return np.array(values, column.dtype).reshape(-1, *column.shape)

    def cut(self, number: int, ends_episode: bool, compress: bool = True) -> Chunk:
        frames, (actor, incarnation, episode) = self._frames, self.key
        encoded = encode_frames(frames) if compress else [frame.tobytes() for frame in frames]
        chunk = Chunk(
            actor=actor,
            incarnation=incarnation,
            number=number,
            episode=episode,
            offset=self.offset,
            weight_version=self._weight_version,
            frames=EncodedFrames.of(encoded),
            columns={name: self._column(name, column) for name, column in self._declared.items()},
            ends_episode=ends_episode,
            compressed=compress,
        )
        self.offset += self.steps
        self.steps = 0
        self._frames, self._rows = [], []
        return chunk
