"""What a set of weights has learned from, over every run that had a part in them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Experience:
    """Policies, encoders and checkpoints carry it, and a run that starts from them inherits it."""

    frames: int = 0  # Simulator frames that were collected online.
    data_steps: int = 0  # Steps of datasets, counted again for each run that used them.
    updates: int = 0
    # The identities of the datasets' episodes. None if they are not known, and so could be any.
    # The weights then have a past that no run recorded, and the three amounts are lower bounds.
    episodes: frozenset[str] | None = frozenset()

    def __add__(self, other: "Experience") -> "Experience":
        ours, theirs = self.episodes, other.episodes
        return Experience(
            self.frames + other.frames,
            self.data_steps + other.data_steps,
            self.updates + other.updates,
            None if ours is None or theirs is None else ours | theirs,
        )

    def may_have_seen(self, identity: str) -> bool:
        return self.episodes is None or identity in self.episodes

    @property
    def amounts(self) -> dict[str, int]:
        """The three amounts, and `is_lower_bound` if part of the weights' past is not known."""
        known = {"frames": self.frames, "data_steps": self.data_steps, "updates": self.updates}
        return known | ({"is_lower_bound": True} if self.episodes is None else {})

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"episodes": None if self.episodes is None else sorted(self.episodes)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Experience":
        episodes = None if stored["episodes"] is None else frozenset(stored["episodes"])
        return cls(stored["frames"], stored["data_steps"], stored["updates"], episodes)
