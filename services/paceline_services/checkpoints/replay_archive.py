"""Replay on disk: each block is written once, in a segment that later checkpoints refer to."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any

import numpy as np

from paceline_base.packing import unpack
from paceline_replay.block import EPISODE, ROWS, Block, Chunk, shard_of
from paceline_replay.columns import Column
from paceline_services.checkpoints.migration import upgrade_block
from paceline_services.checkpoints.storage import Storage, sha256

SEGMENT_FOLDER = "replay"
_RESTORE_BLOCKS_PER_CALL = 128

ShardLike = Any  # A `ShardService`, or a proxy of one.
SavedShard = dict[str, Any]  # What `begin_save` returned, with its "segments".


def segment_name(checksum: str) -> str:
    return f"{SEGMENT_FOLDER}/{checksum}.msgpack"


def begin_save(shard: ShardLike, earlier: SavedShard | None) -> SavedShard:
    segments = earlier["segments"] if earlier else []
    saved = shard.begin_save(segments[-1]["end"] if segments else 0)
    return {**saved, "segments": [s for s in segments if s["end"] > saved["blocks_evicted"]]}


def finish_save(shard: ShardLike, saved: SavedShard, storage: Storage) -> None:
    first = saved.pop("first_new_block")
    while segment := shard.next_segment():
        count, data = segment
        checksum = sha256(data)
        storage.write(segment_name(checksum), data)
        saved["segments"].append({"sha256": checksum, "first": first, "end": first + count})
        first += count


def stored_columns(saved: SavedShard) -> dict[str, Column]:
    """Returns the declarations of the extra columns that a saved shard holds."""
    return {name: Column(**column) for name, column in saved["columns"].items()}


def read_blocks(saved: SavedShard, storage: Storage) -> Iterator[tuple[float, Block, np.ndarray]]:
    """Yields, oldest first, how far through the shard each block is, the block with the values that
    updates have written to it, and its rows' masses."""
    row, declared, unread = 0, stored_columns(saved), dict(saved["written"])
    for segment in saved["segments"]:
        records = unpack(storage.read(segment_name(segment["sha256"]), segment["sha256"]))
        for record in records[max(0, saved["blocks_evicted"] - segment["first"]) :]:
            block, start = upgrade_block(record), row
            for name in declared.keys() - block.columns.keys():  # It was declared at a resume.
                count = declared[name].value_count(block.episode_steps())
                block.columns[name] = declared[name].filled(count)
            for name, values in unread.items():
                count = declared[name].value_count(block.episode_steps())
                block.columns[name], unread[name] = values[:count], values[count:]
            row += len(block.frames)
            yield start / max(len(saved["masses"]), 1), block, saved["masses"][start:row]


def read_chunks(saved: SavedShard, storage: Storage) -> Iterator[tuple[float, Chunk]]:
    """Yields the chunks of a shard's blocks, each with how far through the shard it is."""
    for position, block, _ in read_blocks(saved, storage):
        yield from ((position, chunk) for chunk in block.chunks(stored_columns(saved)))


def _parts_for_shard(
    saved: SavedShard, storage: Storage, index: int, shards: int
) -> Iterator[tuple[float, Block, np.ndarray]]:
    """Yields what `read_blocks` does, for the episodes that belong to one of so many shards."""
    for position, block, masses in read_blocks(saved, storage):
        is_own = shard_of(block.actor, block.layout[:, EPISODE], shards) == index
        if is_own.any():
            own = Block.of_chunks([*compress(block.chunks(stored_columns(saved)), is_own)])
            yield position, own, masses[is_own.repeat(block.layout[:, ROWS])]


def restore(
    shard: ShardLike, index: int, shards: int, saved: list[SavedShard], storage: Storage
) -> None:
    """Fill an empty shard, number `index` of `shards`, from any number of saved ones."""
    if shards == len(saved):
        shard.restore_state(saved[index]["state"], saved[index]["blocks_evicted"])
        source: Iterable[tuple[float, Block, np.ndarray]] = read_blocks(saved[index], storage)
    else:
        # Only the sum of these counts is ever used.
        total = sum(old["state"]["steps_stored"] for old in saved)
        shard.restore_state({"steps_stored": total if index == 0 else 0})
        parts = (_parts_for_shard(old, storage, index, shards) for old in saved)
        source = heapq.merge(*parts, key=lambda part: part[0])
    while piece := [item[1:] for item in islice(source, _RESTORE_BLOCKS_PER_CALL)]:
        shard.restore_blocks(piece)
