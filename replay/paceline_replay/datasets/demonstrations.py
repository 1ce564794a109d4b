"""Whole episodes of a run's data, for an agent that needs more of them than a batch's windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paceline_replay.datasets.episode import stack_frames
from paceline_replay.datasets.shard import in_action_slice
from paceline_replay.datasets.store import Dataset, Entry
from paceline_replay.spec import EnvSpec


@dataclass(frozen=True)
class Demonstration:
    """Nothing is read from disk until it is asked for."""

    dataset: Dataset
    entry: Entry
    spec: EnvSpec
    rows: slice  # One for each step. A batch names them in its `data_rows`.
    action_slice: tuple[int, int]

    def actions(self) -> np.ndarray:
        """Returns the action that was taken at each step."""
        actions = self.dataset.read(self.entry).columns["actions"][1:]
        return in_action_slice(self.spec, actions, self.action_slice)

    def observations(self) -> np.ndarray:
        """The stacked frames from which each action was taken."""
        episode = self.dataset.episode(self.entry)
        return stack_frames(self.spec, episode.pixels(self.spec), episode.flags)[:-1]


@dataclass(frozen=True)
class Demonstrations:
    episodes: Sequence[Demonstration]
    rows: int  # Any row from here on is of a video, and has no action.
    on_episode: Callable[[], None] = lambda: None  # Shows that a long pass has not hung.

    def __iter__(self) -> Iterator[Demonstration]:
        for episode in self.episodes:
            self.on_episode()
            yield episode
