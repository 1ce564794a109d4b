"""A shard that can be saved and restored in pieces, between its other calls."""

from dataclasses import asdict
from typing import Any

from paceline_base.packing import pack
from paceline_replay.block import Block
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
        self._unsaved: list[Block] = []

    def begin_save(self, blocks_saved: int) -> dict[str, Any]:
        """Fix what the checkpoint will hold. Blocks are counted from the shard's first ever."""
        snapshot = self.snapshot()
        first_new = max(blocks_saved, snapshot.blocks_evicted)
        self._unsaved = snapshot.blocks[first_new - snapshot.blocks_evicted :][::-1]
        return {
            "state": snapshot.state,
            "masses": snapshot.masses,
            "columns": {n: asdict(c) for n, c in self._layout.schema.extras.items()},
            "written": snapshot.written,
            "blocks_evicted": snapshot.blocks_evicted,
            "first_new_block": first_new,
        }

    def next_segment(self) -> tuple[int, bytes] | None:
        """Some more of the blocks that the last checkpoint lacks: how many, and their bytes."""
        blocks, size = [], 0
        while self._unsaved and size < _SEGMENT_BYTES:
            blocks.append(self._unsaved.pop())
            size += len(blocks[-1].frames.data)
        records = [
            vars(block) | {"frames": vars(block.frames), "codec": CODEC_VERSION} for block in blocks
        ]
        for record in records:
            del record["priorities"]  # A stored block has none.
        return (len(blocks), pack(records)) if blocks else None
