"""Replay on disk: each chunk is written once, in a segment that later checkpoints refer to."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from paceline_base.packing import unpack
from paceline_replay.chunk import Chunk
from paceline_replay.codec import CODEC_VERSION, upgrade_frames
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


def read_chunks(saved: SavedShard, storage: Storage) -> Iterator[tuple[float, Chunk, np.ndarray]]:
    """Oldest first: how far through the shard each chunk is, the chunk, and its rows' masses."""
    row = 0
    for segment in saved["segments"]:
        records = unpack(storage.read(segment_name(segment["sha256"]), segment["sha256"]))
        for record in records[max(0, saved["chunks_evicted"] - segment["first"]) :]:
            if record.pop("codec", 1) < CODEC_VERSION and record.get("compressed", True):
                record["frames"] = upgrade_frames(record["frames"])
            chunk, start = Chunk(**record), row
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
