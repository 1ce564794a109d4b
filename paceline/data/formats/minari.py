"""Minari datasets, which Minari's own library reads and writes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from paceline.data.formats.arrays import observed
from paceline.data.formats.reader import NO_PART
from paceline.data.formats.recording_reader import Recording
from paceline.data.formats.recordings import SUCCESS_NAMES, ExportedTask, RecordedEpisode
from paceline_actors.envs.gym_actions import action_range
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.action_range import ActionRange
from paceline_replay.fields import Field, Image, Text


def _leaves(values: Any, space: spaces.Space, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each part of the observations, with discrete ones one-hot as live ones are."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces if isinstance(space.spaces, Mapping) else dict(enumerate(space.spaces))
        for key, part in parts.items():
            yield from _leaves(values[key], part, f"{name}.{key}" if name else str(key))
    else:
        is_plain = isinstance(space, spaces.Box | spaces.Text)
        rows = values if is_plain else [spaces.flatten(space, row) for row in values]
        yield name or "observation", np.asarray(rows)


class Minari(Recording):
    name = "Minari"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        folder = path / "data" if (path / "data/metadata.json").is_file() else path
        # Without them Minari would import and run whatever environment the file names.
        if (
            not {"observation_space", "action_space"}
            <= MinariStorage.read_raw_metadata(folder).keys()
        ):
            raise ValueError("its metadata.json lacks the spaces, which a newer Minari writes")
        self._storage = MinariStorage.read(folder)
        space = self._storage.action_space
        if not isinstance(space, spaces.Box) or space.is_bounded():
            self.action_range = action_range(space, str(path))

    def episodes(self) -> Iterator[RecordedEpisode]:
        storage = self._storage
        for stored in storage.get_episodes(range(storage.total_episodes)):
            arrays = dict(_leaves(stored["observations"], storage.observation_space, ""))
            episode = observed(f"episode {stored['id']} of {self.path}", arrays)
            episode.actions, episode.rewards = stored["actions"], stored["rewards"]
            episode.is_terminal = bool(stored["terminations"][-1])
            infos = stored["infos"] or {}
            if flag := next((name for name in SUCCESS_NAMES if name in infos), None):
                episode.success = self.succeeded(flag, infos[flag])
            episode.left_out = {f"infos/{key}": NO_PART for key in infos if key != flag}
            yield episode


def _space(field: Field) -> spaces.Space:
    if isinstance(field, Text):
        return spaces.Text(field.max_bytes, min_length=0, charset=bytes(range(32, 127)).decode())
    if isinstance(field, Image):
        low = -np.inf if field.low is None else field.low
        high = np.inf if field.high is None else field.high
        shape = (field.height, field.width, field.channels)
        return spaces.Box(low, high, shape, np.uint8 if field.dtype == "uint8" else np.float32)
    return spaces.Box(-np.inf, np.inf, field.shape, np.float32)


def _action_space(actions: ActionRange) -> spaces.Space:
    if not actions.discrete:
        return spaces.Box(actions.low, actions.high, dtype=actions.low.dtype.type)
    if actions.low.shape:
        return spaces.MultiDiscrete(actions.high - actions.low + 1, start=actions.low)
    return spaces.Discrete(actions.size, start=int(actions.low))


def write_minari(folder: Path, task: ExportedTask, episodes: Iterable[RecordedEpisode]) -> None:
    """Writes the episodes as a Minari dataset in HDF5, with lossless images."""
    if task.actions is None:
        raise InputError(f"Minari needs actions, and {task.name} has none. Use lerobot.")
    by_name = {name: _space(field) for name, field in task.spec.fields.items()}
    space = spaces.Dict(by_name) if len(by_name) > 1 else next(iter(by_name.values()))
    folder.mkdir(exist_ok=True)
    storage = MinariStorage.new(
        folder / "data", space, _action_space(task.actions), jpeg_encoding=False
    )
    name = re.sub(r"-v\d+$", "", slug(task.name))
    storage.update_metadata({"dataset_id": f"{name}-v0", "minari_version": minari.__version__})
    for number, episode in enumerate(episodes):
        assert episode.actions is not None
        values: dict[str, Any] = episode.images | episode.vectors | episode.texts
        is_last = np.arange(len(episode.actions)) == len(episode.actions) - 1
        columns: dict[str, Any] = {
            "observations": values if len(values) > 1 else values.popitem()[1],
            "actions": episode.actions,
            "rewards": np.zeros(len(is_last)) if episode.rewards is None else episode.rewards,
            "terminations": is_last & episode.is_terminal,
            "truncations": is_last & (not episode.is_terminal),
            "infos": {},
        }
        if episode.success is not None:
            columns["infos"]["success"] = np.append(False, is_last & episode.success)
        storage.update_episodes([EpisodeBuffer(number, **columns)])
