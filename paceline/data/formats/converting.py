"""Turns recordings with named observations into stored episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paceline.data.formats.live_fields import LiveField, live_fields
from paceline.data.formats.recordings import RecordedEpisode
from paceline_actors.config import EnvConfig
from paceline_actors.envs.gym_observations import FAR
from paceline_actors.envs.simulator import to_frame
from paceline_actors.tasks import Task
from paceline_base.errors import InputError
from paceline_replay.action_range import ActionRange
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import TaskInfo
from paceline_replay.fields import Field, Image, Text, Vector

_WHOLE = "observation"  # The usual name of an observation that has no parts.


@dataclass(frozen=True)
class Contents:
    """What a recording's first episode has."""

    images: dict[str, np.ndarray]  # The first (H, W, C) frame of each camera that is asked for.
    vectors: dict[str, int]
    texts: list[str]
    has_actions: bool
    has_rewards: bool
    cameras: list[str]  # All of them.
    left_out: dict[str, str]  # What the reader could not use, with the reasons.

    @classmethod
    def of_episode(cls, first: RecordedEpisode, env: EnvConfig) -> "Contents":
        named = [name for name in env.cameras if name in first.images]
        frames = {}
        for name in named or first.images if env.pixels is not False else ():
            if (frame := next(iter(first.images[name]), None)) is None:
                raise ValueError(f"{name} has no frame in {first.source}")
            frames[name] = np.atleast_3d(frame)
        return cls(
            frames,
            {name: values[0].size for name, values in first.vectors.items()},
            list(first.texts),
            first.actions is not None,
            first.rewards is not None,
            list(first.images),
            first.left_out,
        )

    def require_cameras(self, chosen: Sequence[str]) -> None:
        if missing := [name for name in chosen if name not in self.cameras]:
            cameras = ", ".join(self.cameras) or "none"
            raise InputError(f"The data has no camera {missing[0]!r}. It has {cameras}.")

    def env_settings(self, largest_size: int, task: Task) -> dict[str, Any]:
        """Frames are not enlarged, nor grey ones given colour. Data with none is of states."""
        if task.uses_mujoco and not self.cameras:
            return {"pixels": False}
        sides = [min(frame.shape[:2]) for frame in self.images.values()]
        is_grey = bool(self.images) and all(frame.shape[2] == 1 for frame in self.images.values())
        return {
            "size": max(min([largest_size, *sides]), 8),
            **({"grayscale": True} if is_grey else {}),
        }


def without_holes(frame: np.ndarray, far: float = 0) -> np.ndarray:
    """Replaces the NaN and infinity that a depth sensor writes for no reading, and for no hit."""
    return frame if frame.dtype == np.uint8 else np.nan_to_num(frame, nan=0, posinf=far, neginf=0)


class Converter:
    """Gives each field the recording's part of that name, or the only one of its kind."""

    def __init__(
        self, contents: Contents, task: str, info: TaskInfo, actions: ActionRange | None
    ) -> None:
        self._spec, self._actions = info.spec, actions
        self._contents, self._task, self._env = contents, task, info.env
        sources = {name: self._source(name, field) for name, field in info.spec.fields.items()}
        self._sources = {name: source for name, source in sources.items() if source}

    @cached_property
    def _live(self) -> dict[str, LiveField]:
        found = live_fields(self._task, self._env) if self._env else {}
        return (
            dict(zip(self._spec.fields, found.values(), strict=True)) if len(found) == 1 else found
        )

    def _source(self, name: str, field: Field) -> LiveField | None:
        contents, fields = self._contents, self._spec.fields
        held = {Image: list(contents.images), Vector: list(contents.vectors)}
        names = held.get(type(field), contents.texts)
        is_alone = sum(type(other) is type(field) for other in fields.values()) == 1
        # robomimic's reader drops this suffix from its cameras.
        named = [own for own in (name, name.removesuffix("_image")) if own in names]
        source = named[0] if named else names[0] if is_alone and len(names) == 1 else None
        # Two recordings' vectors of different names hold different things. A lone field has
        # lost its name, and LeRobot calls any lone vector `state`.
        is_named = self._task.startswith("robot:") and len(fields) > 1
        if is_named and isinstance(field, Vector) and source not in (name, "state"):
            source = None
        if source and (not isinstance(field, Vector) or contents.vectors[source] == field.size):
            return LiveField([source])
        live = self._live.get(name, LiveField([]))
        if live.parts and set(live.parts) <= set(names):
            return live
        if source := source or (_WHOLE if len(fields) == 1 and _WHOLE in names else None):
            return live._replace(parts=[source])
        if contents.has_actions or isinstance(field, Image):  # A video needs no state and no text.
            raise InputError(
                f"{self._task} observes {fields}, and nothing in the data is clearly its {name}: "
                f"of that kind it has {', '.join(names) or 'none'}. Set env.pixels, env.cameras "
                "and env.proprio to match, or give the --task that the data is of."
            )
        return None

    @property
    def used(self) -> list[str]:
        """The names of the recording's parts that some field takes."""
        return [part for source in self._sources.values() for part in source.parts]

    @property
    def left_out(self) -> dict[str, str]:
        """Every part of the files that no field takes, with the reason."""
        contents, used = self._contents, self.used
        reasons = dict.fromkeys(contents.cameras, "the task does not observe it (env.cameras)")
        reasons |= dict.fromkeys(contents.vectors, "the task does not observe it (env.proprio)")
        reasons |= dict.fromkeys(contents.texts, "the task observes no such text")
        return contents.left_out | {n: reason for n, reason in reasons.items() if n not in used}

    def _column(self, episode: RecordedEpisode, name: str, source: LiveField) -> list[np.ndarray]:
        field, first = self._spec.fields[name], source.parts[0]
        if isinstance(field, Text):
            return list(map(field.encode, episode.texts[first]))
        if isinstance(field, Image):
            # A simulator shows a ray that hits nothing as its farthest depth.
            far = (
                0 if self._task.startswith("robot:") else FAR if field.high is None else field.high
            )
            frames = (without_holes(frame, far) for frame in episode.images[first])
            wide = np.float32 if field.dtype == "float32" else None
            column = [to_frame(np.ascontiguousarray(frame, wide), field) for frame in frames]
        else:
            parts = [episode.vectors[part] for part in source.parts]
            rows = np.hstack([part.reshape(len(part), -1) for part in parts])
            column = [source.encoded(row).astype(np.float32) for row in rows]
            if not np.isfinite(column).all():
                raise ValueError(f"its {first} is not finite")
        if column and (column[0].shape, column[0].dtype) != (field.shape, field.dtype):
            raise ValueError(
                f"its {first} is {column[0].dtype} {column[0].shape}, where the task has {field}"
            )
        return column

    def frames(self, episode: RecordedEpisode) -> list[np.ndarray]:
        """Returns each of an episode's observations as the task's frame."""
        fields = self._spec.fields
        columns = {n: self._column(episode, n, s) for n, s in self._sources.items()}
        if len(counts := {len(column) for column in columns.values()}) > 1:
            listed = ", ".join(f"{len(column)} of {name}" for name, column in columns.items())
            raise ValueError(f"it has unequal numbers of observations: {listed}")
        blank: Mapping[str, np.ndarray] = {n: np.zeros(f.shape, f.dtype) for n, f in fields.items()}
        return [
            fields.pack({**blank, **{name: column[row] for name, column in columns.items()}})
            for row in range(counts.pop())
        ]

    def convert(self, episode: RecordedEpisode) -> StoredEpisode:
        frames = self.frames(episode)
        steps = len(frames) - 1 if episode.actions is None else len(episode.actions)
        if steps < 1:
            raise ValueError("it has no step")
        actions = np.zeros((steps, *self._spec.action_shape))
        if episode.actions is not None:
            if self._actions is None:
                raise ValueError("it has actions, and the task that it is to be like has none")
            actions = self._actions.agent_actions(episode.actions)
        frames += frames[-1:] * (len(frames) == steps)  # The last observation was not recorded.
        rewards = np.zeros(steps) if episode.rewards is None else episode.rewards.ravel()
        flags = np.zeros(steps, np.uint8)
        flags[-1] = TERMINAL * episode.is_terminal
        return StoredEpisode.encode(
            self._spec,
            np.array(frames),
            actions,
            rewards[: steps if episode.actions is None else None],
            flags,
            success=episode.success,
        )
