"""Which of a shard's rows the learner's frame cache holds. The learner keeps the record and sends
it with each draw, so a shard remembers nothing of it, and a lost answer does no harm."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from paceline_replay.codec import PackedFrames


@dataclass(frozen=True)
class Mirror:
    """Rows `start` to `end` of one incarnation of a shard. Row r is in slot `r % slots`."""

    slots: int
    incarnation: int = -1
    start: int = 0
    end: int = 0

    def follow(self, incarnation: int, oldest: int, end: int, most: int) -> tuple["Mirror", range]:
        """Advances toward the newest rows of a shard that holds `oldest` to `end`. Returns the new
        mirror, and the rows that the learner must be sent for it: at `most` so many."""
        start = max(oldest, end - self.slots)
        # A restarted shard gives old row numbers to new frames.
        first = max(self.end, start) if incarnation == self.incarnation else start
        new_rows = range(first, min(end, first + most))
        return Mirror(self.slots, incarnation, start, new_rows.stop), new_rows


@dataclass
class Refill:
    """What a shard sends to bring the cache up to date."""

    mirror: Mirror  # As it is once `frames`, its last rows, are stored.
    frames: PackedFrames | None
    caught_up: bool  # Whether it reaches the shard's newest row.
    overflows: bool  # Whether the shard holds more rows than the ring.


class FrameRings(Protocol):
    """A ring of decoded frames for each shard, end to end, and then one blank frame."""

    ring_slots: list[int]

    def write(self, first_slot: int, frames: np.ndarray) -> None: ...
