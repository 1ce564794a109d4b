"""A shard that can be saved and restored in pieces, between its other calls."""

from dataclasses import asdict
from typing import Any

from paceline_base.packing import pack
from paceline_replay.chunk import Chunk
from paceline_replay.codec import CODEC_VERSION
from paceline_replay.shard import Shard
from paceline_services.planning.role_plans import ShardPlan
from paceline_services.planning.seeds import derive_seed

_SEGMENT_BYTES = 8 * 2**20


class ShardService(Shard):
    def __init__(self, plan: ShardPlan, index: int, incarnation: int) -> None:
        super().__init__(
            plan.layout, derive_seed(plan.run_seed, "shard", index, incarnation), incarnation
        )
        self._unsaved: list[Chunk] = []

    def begin_save(self, chunks_saved: int) -> dict[str, Any]:
        """Fix what the checkpoint will hold. Chunks are counted from the shard's first ever."""
        snapshot = self.snapshot()
        first_new = max(chunks_saved, snapshot.chunks_evicted)
        self._unsaved = snapshot.chunks[first_new - snapshot.chunks_evicted :][::-1]
        return {
            "state": snapshot.state,
            "masses": snapshot.masses,
            "columns": {n: asdict(c) for n, c in self._layout.schema.extras.items()},
            "written": snapshot.written,
            "chunks_evicted": snapshot.chunks_evicted,
            "first_new_chunk": first_new,
        }

    def next_segment(self) -> tuple[int, bytes] | None:
        """Some more of the chunks that the last checkpoint lacks: how many, and their bytes."""
        chunks, size = [], 0
        while self._unsaved and size < _SEGMENT_BYTES:
            chunks.append(self._unsaved.pop())
            size += len(chunks[-1].frames.data)
        records = [
            vars(chunk) | {"frames": [*chunk.frames], "codec": CODEC_VERSION} for chunk in chunks
        ]
        for record in records:
            del record["updates"]  # A stored chunk has none.
        return (len(chunks), pack(records)) if chunks else None
