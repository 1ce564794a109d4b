"""Formats of named arrays whose row t holds what led to observation t. Row 0 is a dummy step."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paceline.data.formats.arrays import observed
from paceline.data.formats.converting import Contents, Converter
from paceline.data.formats.files import blaming
from paceline.data.formats.recordings import SUCCESS_NAMES
from paceline.data.formats.replay_dumps import ReplayDump, frame_settings
from paceline_actors.config import EnvConfig
from paceline_replay.action_range import ActionRange
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import TaskInfo
from paceline_replay.spec import EnvSpec

log = logging.getLogger(__name__)
Arrays = Mapping[str, np.ndarray]
STEP_ARRAYS = {"action", "reward", "discount", "step_type", "is_terminal", "is_last"}
_NO_OBSERVATIONS = {*STEP_ARRAYS, "is_first", "logprob", "physics", *SUCCESS_NAMES}


class PaddedRows(ReplayDump):
    """Reads such a format, and gives each of the task's fields the array that fits it."""

    _converter: Converter | None = None
    _actions: ActionRange | None = None

    @abstractmethod
    def names_in(self, path: Path) -> set[str]:
        """Names the arrays of a file."""

    @abstractmethod
    def first_rows(self, names: set[str]) -> Arrays:
        """Returns at least the first row of each of these arrays that may be an observation."""

    def _contents(self, env: EnvConfig) -> Contents:
        with blaming(first := self.files[0]):
            arrays = self.first_rows(self.names_in(first) - _NO_OBSERVATIONS)
            episode = observed(str(first), dict(sorted(arrays.items())))
            return replace(Contents.of_episode(episode, env), has_actions=True)

    def env_settings(self) -> dict[str, Any]:
        if not (images := self._contents(EnvConfig.model_validate({})).images):
            return {}
        shapes = [images[name].shape for name in (["image"] if "image" in images else images)]
        side = max(min(height, width) for height, width, _ in shapes)
        return frame_settings(max(channels for *_, channels in shapes), side, side)

    def fit_to(self, task: str, info: TaskInfo, actions: ActionRange | None) -> None:
        self._converter = Converter(self._contents(EnvConfig(**info.env)), task, info, actions)
        self._actions = actions

    def converter(self, spec: EnvSpec) -> Converter:
        """Returns the converter for the task, or before `fit_to`, one for these shapes alone."""
        if self._converter is None:
            self.fit_to("The task", TaskInfo(spec=spec, env={}), None)
        assert self._converter is not None
        return self._converter

    def unused_arrays(self) -> set[str]:
        used = self._converter.used if self._converter else ("observation", "image")
        return set().union(*map(self.names_in, self.files)) - {*STEP_ARRAYS, *used}

    def stored(
        self, spec: EnvSpec, arrays: Arrays, flags: np.ndarray | int = 0, complete: bool = True
    ) -> StoredEpisode:
        """Converts an episode's rows. A discount of zero is terminal."""
        converter = self.converter(spec)
        frames = converter.frames(observed("", {name: arrays[name] for name in converter.used}))
        actions, rewards, discounts = arrays["action"], arrays["reward"], arrays["discount"]
        if not len(frames) == len(actions) == len(rewards) == discounts.size:
            raise ValueError("its arrays differ in length")
        if np.any(actions[0]) or np.any(rewards[0]):
            raise ValueError("its first row is not the dummy step, so it has some other alignment")
        flags = flags | np.where(discounts.ravel() == 0, TERMINAL, 0)
        taken = self._agent_actions(spec, actions[1:]) if len(actions) > 1 else actions[1:]
        return StoredEpisode.encode(
            spec, np.array(frames), taken, rewards[1:], flags[1:], complete=complete
        )

    def unless_empty(
        self, spec: EnvSpec, path: Path, arrays: Arrays, complete: bool
    ) -> Iterator[StoredEpisode]:
        """Yields the episode, unless it was cut off before its first step."""
        if not complete:
            log.warning(
                "%s ends in the middle of an episode, which counts as unfinished. `medium_replay` "
                "does so by design; other data may lack a file.",
                path,
            )
        if complete or len(arrays["action"]) > 1:
            with blaming(path):
                episode = self.stored(spec, arrays, 0, complete)
            yield episode

    def _agent_actions(self, spec: EnvSpec, actions: np.ndarray) -> np.ndarray:
        """Returns recorded actions as an agent gives them: an index, or numbers from -1 to 1.

        Dreamer's index is one-hot, and an action of several whole numbers is in the task's units.
        """
        rows = actions.reshape(len(actions), -1)
        is_one_hot = np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all()
        if spec.discrete and rows.shape[1] == spec.action_size > 1 and is_one_hot:
            return rows.argmax(1)
        own = self._actions
        has_parts = own is not None and own.is_whole and rows.shape[1] == own.low.size > 1
        if own is not None and has_parts and (spec.discrete or rows.dtype.kind != "f"):
            return own.agent_actions(rows)
        return actions
