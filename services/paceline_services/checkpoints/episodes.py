"""Reassembles episodes from the replay that a checkpoint holds."""

import heapq
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.block import Chunk, EpisodeKey
from paceline_replay.columns import STEP_COLUMNS, Column, Schema
from paceline_replay.datasets.episode import StoredEpisode, decode_chunk
from paceline_replay.spec import EnvSpec
from paceline_services.checkpoints.replay_archive import read_chunks, stored_columns
from paceline_services.checkpoints.storage import Storage
from paceline_services.checkpoints.store import Checkpoint

log = logging.getLogger(__name__)


def _in_order(checkpoint: Checkpoint, storage: Storage) -> Iterator[Chunk]:
    """Exact for one shard. Several are merged by the age of the weights that acted."""
    shards = (read_chunks(shard, storage) for shard in checkpoint.shards)
    merged = heapq.merge(*shards, key=lambda item: (item[1].weight_version, item[0]))
    return (chunk for _, chunk in merged)


def extra_columns(checkpoint: Checkpoint) -> dict[str, Column]:
    """Returns the declarations of the extra columns that a checkpoint's replay holds."""
    return {name: c.as_stored for name, c in stored_columns(checkpoint.shards[0]).items()}


def _join(
    spec: EnvSpec, declared: Mapping[str, Column], chunks: list[Chunk], surplus_steps: int = 0
) -> StoredEpisode:
    pixels = np.concatenate([decode_chunk(spec, c.frames, c.compressed) for c in chunks])
    steps = len(pixels) - surplus_steps - 1
    episode_steps = np.arange(steps + 1)
    columns = {
        name: np.concatenate([c.columns[name] for c in chunks])[: column.value_count(episode_steps)]
        for name, column in declared.items()
    }
    complete = chunks[-1].ends_episode and not surplus_steps
    own = (columns[name][1:] for name in STEP_COLUMNS)
    episode = StoredEpisode.encode(spec, pixels[: steps + 1], *own, complete=complete)
    return replace(episode, columns=columns)


def replay_episodes(
    checkpoint: Checkpoint, storage: Storage, spec: EnvSpec, max_steps: int | None
) -> Iterator[StoredEpisode]:
    """Yields the episodes within the run's first `max_steps`. An episode whose start is gone is
    left out."""
    steps = stored = checkpoint.run["steps_stored"]
    if any(shard["blocks_evicted"] for shard in checkpoint.shards):
        steps -= sum(chunk.steps for chunk in _in_order(checkpoint, storage))
        if max_steps is not None and max_steps <= steps:
            raise InputError(
                f"Replay has evicted the run's first {steps:,} steps, and with them all that were "
                "asked for. Raise --frames, or train with a larger replay.capacity."
            )
        log.warning("Replay had evicted the first %d of the run's %d steps.", steps, stored)
    else:
        steps = 0
    if max_steps is not None and max_steps > stored:
        log.warning("The checkpoint has only %d steps, not %d.", stored, max_steps)
    unfinished: dict[EpisodeKey, list[Chunk]] = {}
    orphaned_steps, declared = 0, Schema(extra_columns(checkpoint)).columns(spec)
    for chunk in _in_order(checkpoint, storage):
        if max_steps is not None and steps >= max_steps:
            break
        steps += chunk.steps
        earlier = unfinished.get(chunk.episode_key, [])
        if chunk.offset != (earlier[-1].offset + earlier[-1].steps if earlier else 0):
            orphaned_steps += chunk.steps
            continue
        unfinished[chunk.episode_key] = [*earlier, chunk]
        surplus = 0 if max_steps is None else max(steps - max_steps, 0)
        if chunk.ends_episode or surplus:
            yield _join(spec, declared, unfinished.pop(chunk.episode_key), surplus)
    yield from (_join(spec, declared, chunks) for chunks in unfinished.values())
    if orphaned_steps:
        log.warning("Left out %d steps whose episodes' earlier steps are gone.", orphaned_steps)
