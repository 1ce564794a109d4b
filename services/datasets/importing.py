"""Turns recordings with named observations into stored episodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from actors.config import EnvConfig
from actors.envs.simulator import to_frame
from paceline_base.errors import InputError
from replay.action_range import ActionRange
from replay.chunk import TERMINAL
from replay.datasets.episode import StoredEpisode
from replay.datasets.layouts.base import blaming
from replay.datasets.store import TaskInfo
from replay.fields import INSTRUCTION, Field, Fields, Image, Text, Vector
from replay.spec import EnvSpec
from services.datasets.formats.base import RecordedEpisode, Recording


@dataclass(frozen=True)
class Contents:
    """What a recording's first episode has."""

    images: dict[str, tuple[int, ...]]  # (H, W, C)
    vectors: dict[str, int]
    texts: list[str]
    has_actions: bool
    has_rewards: bool

    @classmethod
    def of(cls, recording: Recording) -> "Contents":
        with blaming(recording.path), closing(recording.episodes()) as episodes:  # type: ignore[type-var]
            if (first := next(episodes, None)) is None:
                raise ValueError("it has no episode")
            frames = {name: next(iter(images), None) for name, images in first.images.items()}
            if empty := [name for name, frame in frames.items() if frame is None]:
                raise ValueError(f"{empty[0]} has no frame in {first.source}")
            return cls(
                {name: np.atleast_3d(np.asarray(frame)).shape for name, frame in frames.items()},
                {name: values[0].size for name, values in first.vectors.items()},
                list(first.texts),
                first.actions is not None,
                first.rewards is not None,
            )

    def cameras(self, chosen: Sequence[str]) -> list[str]:
        if missing := [name for name in chosen if name not in self.images]:
            raise InputError(
                f"The data has no camera {missing[0]!r}. It has {', '.join(self.images) or 'none'}."
            )
        return list(chosen or self.images)

    def env_settings(self, largest_size: int) -> dict[str, Any]:
        """Frames are not enlarged, nor grey ones given colour."""
        sides = [min(shape[:2]) for shape in self.images.values()]
        is_grey = bool(self.images) and all(shape[2] == 1 for shape in self.images.values())
        return {
            "size": max(min([largest_size, *sides]), 8),
            **({"grayscale": True} if is_grey else {}),
        }


def describe_robot(recording: Recording, contents: Contents, env: EnvConfig) -> TaskInfo:
    """A task that is whatever its recordings show. Its actions are scaled to their own range."""
    fields: dict[str, Field] = {}
    for name in contents.cameras(env.cameras) if env.pixels is not False else ():
        height, width, channels = contents.images[name]
        sides = [round(side * env.size / min(height, width)) for side in (height, width)]
        sides = [env.size] * 2 if env.keep_aspect is False else sides
        fields[name] = Image(1 if env.grayscale else channels, *sides)  # type: ignore[arg-type]
    if env.proprio or not fields:
        fields |= {name: Vector(size) for name, size in contents.vectors.items()}
    actions, text_bytes = _survey(recording)
    fields |= dict.fromkeys(contents.texts, Text(max(text_bytes, INSTRUCTION.max_bytes)))
    if not fields:
        raise InputError(f"{recording.path} has nothing to observe. Drop env.pixels=false.")
    discrete, size = (actions.discrete, actions.size) if actions else (False, 1)
    return TaskInfo(
        spec=EnvSpec(Fields(fields), env.frame_stack, "repeat", discrete, size),
        env=env.model_dump(),
        action_bounds=(actions.low.tolist(), actions.high.tolist()) if actions else None,
        steps_per_second=recording.steps_per_second,
    )


def _survey(recording: Recording) -> tuple[ActionRange | None, int]:
    """The range of the actions, and the bytes of the longest text. It decodes no video."""
    extremes, text_bytes = [], 0
    with blaming(recording.path):
        for episode in recording.episodes():
            texts = {text for column in episode.texts.values() for text in column}
            text_bytes = max([text_bytes, *(len(text.encode()) for text in texts)])
            if episode.actions is not None and len(episode.actions):
                actions = episode.actions.reshape(len(episode.actions), -1).astype(np.float32)
                if not np.isfinite(actions).all():
                    raise ValueError(f"an action is not finite in {episode.source}")
                extremes += [actions.min(0), actions.max(0)]
        if recording.action_range is not None or not extremes:
            return recording.action_range, text_bytes
        return ActionRange(np.min(extremes, 0), np.max(extremes, 0), False), text_bytes


class Converter:
    """Gives each field the recording's part of that name, or the only one of its kind."""

    def __init__(
        self, contents: Contents, task: str, info: TaskInfo, actions: ActionRange | None
    ) -> None:
        self._spec, self._actions = info.spec, actions
        chosen = [name for name in info.env["cameras"] if name in contents.images]
        held = {Image: chosen or list(contents.images), Vector: list(contents.vectors)}
        self._sources: dict[str, str | None] = {}
        for name, field in info.spec.fields.items():
            names = held.get(type(field), contents.texts)
            is_alone = sum(type(other) is type(field) for other in info.spec.fields.values()) == 1
            source = name if name in names else names[0] if is_alone and len(names) == 1 else None
            # A video needs no state and no instruction.
            if source is None and (contents.has_actions or isinstance(field, Image)):
                raise InputError(
                    f"{task} observes {info.spec.fields}, and nothing in the data is clearly its "
                    f"{name}: of that kind it has {', '.join(names) or 'none'}. Set env.cameras "
                    "and env.proprio to match, or leave out --task to learn without a simulator."
                )
            self._sources[name] = source

    def episodes(self, recording: Recording) -> Iterator[StoredEpisode]:
        with blaming(recording.path):
            for episode in recording.episodes():
                with blaming(episode.source):
                    stored = self._convert(episode)
                yield stored

    def _column(self, episode: RecordedEpisode, name: str, source: str) -> list[np.ndarray]:
        field = self._spec.fields[name]
        if isinstance(field, Text):
            return list(map(field.encode, episode.texts[source]))
        if isinstance(field, Image):
            column = [to_frame(np.ascontiguousarray(f), field) for f in episode.images[source]]
        else:
            column = [np.ravel(row).astype(np.float32) for row in episode.vectors[source]]
            if not np.isfinite(column).all():
                raise ValueError(f"its {source} is not finite")
        if column and (column[0].shape, column[0].dtype) != (field.shape, field.dtype):
            raise ValueError(
                f"its {source} has the shape {column[0].shape}, where the task has {field}"
            )
        return column

    def _frames(self, episode: RecordedEpisode) -> list[np.ndarray]:
        fields = self._spec.fields
        columns = {n: self._column(episode, n, s) for n, s in self._sources.items() if s}
        if len(counts := {len(column) for column in columns.values()}) > 1:
            listed = ", ".join(f"{len(column)} of {name}" for name, column in columns.items())
            raise ValueError(f"it has unequal numbers of observations: {listed}")
        blank: Mapping[str, np.ndarray] = {n: np.zeros(f.shape, f.dtype) for n, f in fields.items()}
        return [
            fields.pack({**blank, **{name: column[row] for name, column in columns.items()}})
            for row in range(counts.pop())
        ]

    def _convert(self, episode: RecordedEpisode) -> StoredEpisode:
        frames = self._frames(episode)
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
