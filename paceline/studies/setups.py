"""Names the points of a study. A setup is a point without its number of actors."""

import json
from dataclasses import dataclass, field
from typing import Any

from paceline_base.names import counted

MODES = ("fixed", "free-running")
LEARNERS_KEY = "learner.count"


def value_text(value: Any) -> str:
    """Returns a setting's value as it is written on the command line."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


@dataclass(frozen=True)
class Setup:
    """What stays the same within one run, whose number of actors a study changes as it goes.

    Attributes:
        varied: The value of each varied setting, other than the numbers of actors and shards.
    """

    mode: str
    shards: int
    varied: dict[str, Any] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.mode, self.shards, *sorted(self._settings())))

    @property
    def order(self) -> tuple[Any, ...]:
        """A key that sorts setups, with numbers by their size and before any other values."""
        values = [
            (0, value, "") if isinstance(value, int | float) else (1, 0, value_text(value))
            for value in self.varied.values()
        ]
        return self.mode, self.shards, values

    @property
    def workload(self) -> str:
        """Names all but the counts. Setups with one workload have the same costs for each stage."""
        return ", ".join([self._mode_text, *self._settings(without=LEARNERS_KEY)])

    @property
    def label(self) -> str:
        return ", ".join([self._mode_text, counted(self.shards, "shard"), *self._settings()])

    def label_at(self, actors: int) -> str:
        return f"{self.label}, {counted(actors, 'actor')}"

    @property
    def _mode_text(self) -> str:
        return "Fixed ratio" if self.mode == "fixed" else "Free-running"

    def _settings(self, without: str = "") -> list[str]:
        return [f"{k}={value_text(value)}" for k, value in self.varied.items() if k != without]
