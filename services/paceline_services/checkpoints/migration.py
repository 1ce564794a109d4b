"""Brings the parts of a checkpoint of an earlier format up to the present one."""

from typing import Any

import numpy as np

from paceline_replay.block import Block, Chunk
from paceline_replay.codec import CODEC_VERSION, EncodedFrames, upgrade_frames
from paceline_replay.columns import PRIORITY, STEP_COLUMNS, TERMINAL


def upgrade_block(record: dict[str, Any]) -> Block:
    """Returns a stored block. A segment outlives the checkpoint that wrote it, so each record shows
    its own format. Before format 6, a record was one chunk."""
    if record.pop("codec", 1) < CODEC_VERSION and record.get("compressed", True):
        record["frames"] = upgrade_frames(record["frames"])
    if "columns" not in record:
        record["columns"] = {name: record.pop(name) for name in STEP_COLUMNS}
    is_block, frames = "layout" in record, record["frames"]
    record["frames"] = EncodedFrames(**frames) if is_block else EncodedFrames.of(frames)
    return Block(**record) if is_block else Block.of_chunks([Chunk(**record)])


def count_in_blocks(run: dict[str, Any], shards: list[dict[str, Any]]) -> None:
    """Upgrades, in place, the state of a checkpoint before format 6, whose actors sent chunks."""
    for shard in shards:
        shard["blocks_evicted"] = shard.pop("chunks_evicted")
        shard["state"]["last_block"] = shard["state"].pop("last_chunk", {})
    for saved in run.get("serial", {}).get("actors", ()):
        actor = saved["actor"]
        episodes, steps = np.full(len(actor["envs"]), -1), np.zeros(len(actor["envs"]), np.int64)
        for slot, episode, offset in actor.pop("writers"):
            episodes[slot], steps[slot] = episode, offset
        actor["writer"] = {
            "blocks_cut": actor.pop("chunks_cut"),
            "episodes_begun": actor.pop("episodes_begun"),
            "recent_steps": actor.pop("recent_steps"),
            "episodes": episodes,
            "episode_steps": steps,
            "entries": {},
        }
        actor["envs"] = {"singles": actor["envs"]}


def name_columns(run: dict[str, Any], shards: list[dict[str, Any]]) -> None:
    """Upgrades, in place, the state of a checkpoint before format 5, which had no named columns."""
    for shard in shards:
        shard |= {"columns": {}, "written": {}}
    serial = run.get("serial", {})
    for sampler in filter(None, (run.get("sampler"), serial.get("sampler"))):
        sampler["updates"] = [(keys, {PRIORITY: values}) for keys, values in sampler["updates"]]
    for saved in serial.get("actors", ()):
        saved["actor"]["recent_steps"] = {
            episode: [
                {"action_values": [taken, best], "rewards": reward, "flags": TERMINAL * cuts}
                for taken, best, reward, cuts in steps
            ]
            for episode, steps in saved["actor"].pop("priorities", {}).items()
        }
