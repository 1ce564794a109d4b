"""Episodes with named observations in their own units, as formats are read and written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline_replay.action_range import ActionRange
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.fields import Text
from paceline_replay.spec import EnvSpec

SUCCESS_NAMES = ("success", "is_success")


@dataclass
class RecordedEpisode:
    """Action t is taken from observation t. The one after the last action may be missing."""

    source: str  # For messages.
    # Upright (H, W, C) frames, read as they are used: uint8, or float32 in their own units.
    images: dict[str, Iterable[np.ndarray]]
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)
    actions: np.ndarray | None = None  # In the environment's own units.
    rewards: np.ndarray | None = None
    is_terminal: bool = False  # Rather than cut off.
    success: bool | None = None
    # Every other column, array or camera of the files, by its name there, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ExportedTask:
    name: str
    spec: EnvSpec
    actions: ActionRange | None  # None for videos.
    has_rewards: bool
    steps_per_second: float

    def recorded(self, episode: StoredEpisode) -> RecordedEpisode:
        """Converts a stored episode for export, with its last observation too."""
        fields = self.spec.fields
        values: Mapping[str, Any] = fields.by_name(fields.unpack(episode.pixels(self.spec)))
        texts = [name for name, kind in fields.items() if isinstance(kind, Text)]
        actions = self.actions and list(map(self.actions.env_action, episode.actions[1:]))
        return RecordedEpisode(
            self.name,
            {name: values[name].transpose(0, 2, 3, 1) for name in fields.images},
            {name: values[name] for name in fields if name not in (*fields.images, *texts)},
            {name: list(map(Text.decode, values[name])) for name in texts},
            np.array(actions) if actions else None,
            episode.rewards[1:] if self.has_rewards else None,
            bool(episode.flags[-1] & TERMINAL),
            episode.success,
        )


def whole_rate(steps_per_second: float) -> int:
    """Returns a rate of steps as LeRobot stores it, which is a whole number above 0."""
    return max(round(steps_per_second), 1)
