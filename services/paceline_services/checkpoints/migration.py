"""Brings the parts of a checkpoint of an earlier format up to the present one."""

from typing import Any

from paceline_replay.codec import CODEC_VERSION, upgrade_frames
from paceline_replay.columns import PRIORITY, STEP_COLUMNS, TERMINAL


def upgrade_chunk(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments of a `Chunk`. A segment outlives the checkpoint that wrote it, so each
    record shows its own format."""
    if record.pop("codec", 1) < CODEC_VERSION and record.get("compressed", True):
        record["frames"] = upgrade_frames(record["frames"])
    if "columns" not in record:
        record["columns"] = {name: record.pop(name) for name in STEP_COLUMNS}
    return record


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
