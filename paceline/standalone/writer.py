"""Sends the episodes of one environment to the shards."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline.standalone.records import ActionLayout, RecordLayout
from paceline_base.errors import InputError
from paceline_replay.block import row_flags
from paceline_replay.block_writer import BlockWriter
from paceline_replay.columns import Schema
from paceline_replay.spec import EnvSpec
from paceline_services.distributed.starting.remote_shards import call_shards

CHUNK_STEPS = 32
_ONLY_SLOT = np.array([0])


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
        self._shards, self._layout, self._actions = shards, layout, actions
        self._writer = BlockWriter(spec, 1, number, schema=schema, shards=len(shards))
        self._is_under_way = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Gives a copy buffers of its own, since arrays that arrive through Ray are read-only."""
        vars(self).update(state, _writer=copy.deepcopy(state["_writer"]))

    def reset(self, observation: Any) -> None:
        """Begins an episode. One that is under way ends as at a time limit."""
        self._writer.begin_episodes(_ONLY_SLOT, self._layout.to_frame(observation))
        self.flush()
        self._is_under_way = True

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
        if not self._is_under_way:
            raise InputError("No episode is under way. Call reset(observation) first.")
        taken = self._actions.to_numbers(action)
        if not math.isfinite(reward):
            raise InputError(f"The reward {reward!r} is not finite.")
        frame, flags = self._layout.to_frame(observation), row_flags(bool(terminated), False)
        given = {name: np.array(np.asarray(value))[None] for name, value in (columns or {}).items()}
        step = {"actions": taken, "rewards": float(reward), "flags": flags}
        ends = bool(terminated or truncated)
        extras = self._writer.schema.complete(given, 1)
        self._writer.add(_ONLY_SLOT, step | extras, frame, np.array([ends]))
        self._is_under_way = not ends
        if ends or self._writer.steps >= CHUNK_STEPS:
            self.flush()

    def flush(self) -> None:
        """Sends the steps that it still holds."""
        for block in self._writer.cut():
            shard = self._shards[block.shard(len(self._shards))]
            if not call_shards([shard], "insert", [(block,)])[0]:
                raise InputError(
                    "Two copies of one writer are in use. Give each task a writer() of its own."
                )
