"""Sends the episodes of one environment to the shards."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline.standalone.records import ActionLayout, RecordLayout
from paceline_base.errors import InputError
from paceline_replay.chunk import ChunkWriter, row_flags
from paceline_replay.columns import Schema
from paceline_replay.spec import EnvSpec
from paceline_services.distributed.remote_shards import call_shards

CHUNK_STEPS = 32


class Writer:
    """Sends one environment's steps to a replay, 32 at a time and when an episode ends."""

    def __init__(
        self,
        number: int,
        shards: list[Any],
        spec: EnvSpec,
        layout: RecordLayout,
        actions: ActionLayout,
        schema: Schema,
    ) -> None:
        self._number, self._shards, self._spec, self._layout = number, shards, spec, layout
        self._actions, self._schema = actions, schema
        self._incarnation = self._episodes = self._chunks = 0
        self._rows: ChunkWriter | None = None

    def reset(self, observation: Any) -> None:
        """Begins an episode. One that is under way ends as at a time limit."""
        if self._rows is not None:
            self.flush()
            self._incarnation += 1
            call_shards(
                self._shards, "retire", [(self._number, self._incarnation)] * len(self._shards)
            )
        self._episodes += 1
        key = (self._number, self._incarnation, self._episodes)
        self._rows = ChunkWriter(
            self._spec, key, self._layout.to_frame(observation), 0, self._schema
        )

    def add(
        self,
        action: Any,
        reward: float,
        observation: Any,
        terminated: bool,
        truncated: bool = False,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds an action, what `env.step` returned for it, and any declared columns' values."""
        if self._rows is None:
            raise InputError("No episode is under way. Call reset(observation) first.")
        taken = self._actions.to_numbers(action)
        if not math.isfinite(reward):
            raise InputError(f"The reward {reward!r} is not finite.")
        frame, flags = self._layout.to_frame(observation), row_flags(bool(terminated), False)
        given = {name: np.array(np.asarray(value))[None] for name, value in (columns or {}).items()}
        extras = {name: values[0] for name, values in self._schema.complete(given, 1).items()}
        self._rows.add(
            {"actions": taken, "rewards": float(reward), "flags": flags, **extras}, frame
        )
        if terminated or truncated or self._rows.steps >= CHUNK_STEPS:
            self._send(self._rows, ends_episode=bool(terminated or truncated))

    def flush(self) -> None:
        """Sends the steps that it still holds."""
        if self._rows is not None and self._rows.steps:
            self._send(self._rows, ends_episode=False)

    def _send(self, rows: ChunkWriter, ends_episode: bool) -> None:
        chunk, self._chunks = rows.cut(self._chunks, ends_episode), self._chunks + 1
        self._rows = None if ends_episode else rows
        if not call_shards([self._shards[chunk.shard(len(self._shards))]], "insert", [(chunk,)])[0]:
            raise InputError(
                "Two copies of one writer are in use. Give each task a writer() of its own."
            )
