"""Replay on disk: each chunk is written once, in a segment that later checkpoints refer to."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from paceline_base.packing import unpack
from paceline_replay.chunk import Chunk
from paceline_replay.codec import EncodedFrames
from paceline_replay.columns import Column
from paceline_services.checkpoints.migration import upgrade_chunk
from paceline_services.checkpoints.storage import Storage, sha256

SEGMENT_FOLDER = "replay"
_RESTORE_CHUNKS_PER_CALL = 128

ShardLike = Any  # A `ShardService`, or a proxy of one.
SavedShard = dict[str, Any]  # What `begin_save` returned, with its "segments".


def segment_name(checksum: str) -> str:
    return f"{SEGMENT_FOLDER}/{checksum}.msgpack"


def begin_save(shard: ShardLike, earlier: SavedShard | None) -> SavedShard:
    segments = earlier["segments"] if earlier else []
    saved = shard.begin_save(segments[-1]["end"] if segments else 0)
    return {**saved, "segments": [s for s in segments if s["end"] > saved["chunks_evicted"]]}


def finish_save(shard: ShardLike, saved: SavedShard, storage: Storage) -> None:
    first = saved.pop("first_new_chunk")
    while segment := shard.next_segment():
        count, data = segment
        checksum = sha256(data)
        storage.write(segment_name(checksum), data)
        saved["segments"].append({"sha256": checksum, "first": first, "end": first + count})
        first += count


def stored_columns(saved: SavedShard) -> dict[str, Column]:
    """Returns the declarations of the extra columns that a saved shard holds."""
    return {name: Column(**column) for name, column in saved["columns"].items()}


def read_chunks(saved: SavedShard, storage: Storage) -> Iterator[tuple[float, Chunk, np.ndarray]]:
    """Yields, oldest first, how far through the shard each chunk is, the chunk with the values that
    updates have written to it, and its rows' masses."""
    row, declared, unread = 0, stored_columns(saved), dict(saved["written"])
    for segment in saved["segments"]:
        records = unpack(storage.read(segment_name(segment["sha256"]), segment["sha256"]))
        for record in records[max(0, saved["chunks_evicted"] - segment["first"]) :]:
            fields = upgrade_chunk(record)
            fields["frames"] = EncodedFrames.of(fields["frames"])
            chunk, start = Chunk(**fields), row
            for name in declared.keys() - chunk.columns.keys():  # It was declared at a resume.
                chunk.columns[name] = declared[name].filled(chunk.value_count(declared[name]))
            for name, values in unread.items():
                count = chunk.value_count(declared[name])
                chunk.columns[name], unread[name] = values[:count], values[count:]
            row += len(chunk.frames)
            yield start / len(saved["masses"]), chunk, saved["masses"][start:row]


def restore(
    shard: ShardLike, index: int, shards: int, saved: list[SavedShard], storage: Storage
) -> None:
    """Fill an empty shard, number `index` of `shards`, from any number of saved ones."""
    if shards == len(saved):
        shard.restore_state(saved[index]["state"], saved[index]["chunks_evicted"])
        source = read_chunks(saved[index], storage)
    else:
        # Only the sum of these counts is ever used.
        total = sum(old["state"]["steps_stored"] for old in saved)
        shard.restore_state({"steps_stored": total if index == 0 else 0})
        by_age = heapq.merge(*(read_chunks(old, storage) for old in saved), key=lambda c: c[0])
        source = (item for item in by_age if item[1].shard(shards) == index)
    while piece := [item[1:] for item in islice(source, _RESTORE_CHUNKS_PER_CALL)]:
        shard.restore_chunks(piece)
