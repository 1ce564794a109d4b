"""A run whose length a test controls, and whose books can be checked step by step."""

from pathlib import Path

import numpy as np
from runs import STAMPED, assert_orderly
from toy_envs import logged_stamps, read_stamp

from paceline_replay.codec import PackedFrames, decode_frames
from paceline_services.checkpoints.replay_archive import read_chunks
from paceline_services.checkpoints.store import Checkpoints

MARKS = [1500, 3000, 4500, 6000]


def stored_stamps(run):
    checkpoints, stamps = Checkpoints(Path(run, "checkpoints")), []
    for shard in checkpoints.load().shards:
        for _, chunk in read_chunks(shard, checkpoints.storage):
            frames = np.empty((len(chunk.frames), 1, 24, 24), np.uint8)
            decode_frames(PackedFrames.of_chunk(chunk.frames), frames)
            stamps += map(read_stamp, frames[-chunk.steps :])
    return stamps


class Scene:
    """A run that crawls until its brake is released."""

    def __init__(self, folder, is_small=False):
        """It has two actors and two shards, or if it `is_small`, one of each and half the steps."""
        count = 1 if is_small else 2
        self.marks = MARKS[: 2 * count]
        self.run, self.log, self.brake = folder / "run", folder / "steps.log", folder / "brake"
        self.brake.touch()
        self.arguments = [
            *STAMPED,
            *("--frames", self.marks[-1], "--actors", count, "--shards", count),
            *("eval.every_frames=1500", "replay.warmup_steps=40"),
            *("replay.samples_per_insert=1", "checkpoint.every_seconds=2"),
            *(f"env.kwargs.log={self.log}", f"env.kwargs.brake={self.brake}"),
        ]

    def assert_books(self, actor_kills=0):
        result = assert_orderly(self.run, self.marks)
        logged, stored = logged_stamps(self.log), stored_stamps(self.run)
        assert len(set(stored)) == len(stored) == result["steps_stored"]
        assert len(set(logged)) == len(logged)
        assert set(stored) <= set(logged)
        # A kill can fall between the environment's own note of a step and its return.
        assert 0 <= len(logged) - result["steps_produced"] <= actor_kills
        assert 0 <= len(set(logged) - set(stored)) - result["steps_lost"] <= actor_kills
        return result
