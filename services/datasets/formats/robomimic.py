"""robomimic's HDF5 files, and LIBERO's, which have that layout and another alignment."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

import h5py
import numpy as np

from replay.action_range import ActionRange
from replay.datasets.layouts.base import blaming, files_in, natural_order
from services.datasets.formats.base import RecordedEpisode, Recording

_LIBERO_CAMERAS = {"agentview_rgb": "agentview", "eye_in_hand_rgb": "robot0_eye_in_hand"}
_LIBERO_STEPS_PER_SECOND = 20.0


def flavour(path: Path) -> "type[Robomimic] | None":
    with blaming(path), h5py.File(path) as file:
        if not isinstance(data := file.get("data"), h5py.Group):
            return None
        return LiberoDemonstrations if "problem_info" in data.attrs else Robomimic


def _frames(columns: list[h5py.Dataset], flip: bool = False) -> Iterator[np.ndarray]:
    """All of the first column, and the last row of any other."""
    for frame in (*columns[0][:], *(column[-1] for column in columns[1:])):
        yield frame[::-1] if flip else frame


class Robomimic(Recording):
    """`dones` may mean success, so every episode counts as cut off."""

    name = "robomimic"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = files_in(path)
        with h5py.File(self.files[0]) as file:
            settings = json.loads(file["data"].attrs.get("env_args", "{}"))
        self.steps_per_second = settings.get("env_kwargs", {}).get("control_freq")

    def episodes(self) -> Iterator[RecordedEpisode]:
        for path in self.files:
            with blaming(path), h5py.File(path) as file:
                for name in sorted(file["data"], key=natural_order):
                    if "obs" not in (demo := file["data"][name]):
                        raise ValueError(
                            f"{name} has states and no observations. Make those with robomimic's "
                            "dataset_states_to_obs.py"
                        )
                    yield self._recorded(f"{name} of {path}", demo)

    def _recorded(self, source: str, demo: h5py.Group) -> RecordedEpisode:
        episode = RecordedEpisode(source, {}, actions=demo["actions"][:])
        episode.rewards = demo["rewards"][:] if "rewards" in demo else None
        for key, column in demo["obs"].items():
            columns = [column, demo["next_obs"][key]] if "next_obs" in demo else [column]
            if column.ndim == 4 and column.dtype == np.uint8:
                episode.images[key.removesuffix("_image")] = _frames(columns)
            elif column.ndim <= 2:
                episode.vectors[key] = np.array(list(_frames(columns)))
        if episode.images:  # It is the simulator's own knowledge, which a camera is to replace.
            episode.vectors.pop("object", None)
        return episode


class LiberoDemonstrations(Robomimic):
    """Row t was recorded after action t, so action t + 1 is the one taken from it."""

    name = "LIBERO"
    action_range = ActionRange(-np.ones(7, np.float32), np.ones(7, np.float32), discrete=False)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.steps_per_second = _LIBERO_STEPS_PER_SECOND

    def keep_tasks(self, names: Collection[str]) -> None:
        """By LIBERO's own names of tasks, which its files bear."""
        by_name = {file.stem.removesuffix("_demo"): file for file in self.files}
        if missing := [name for name in names if name not in by_name]:
            raise ValueError(f"it has no {missing[0]}_demo.hdf5")
        self.files = [by_name[name] for name in names]

    def _recorded(self, source: str, demo: h5py.Group) -> RecordedEpisode:
        observed, actions = demo["obs"], demo["actions"][1:]
        words = json.loads(demo.parent.attrs["problem_info"])["language_instruction"]
        return RecordedEpisode(
            source,
            {name: _frames([observed[key]], flip=True) for key, name in _LIBERO_CAMERAS.items()},
            {"proprio": np.hstack([observed["joint_states"], observed["gripper_states"]])},
            {"instruction": ["".join(words).strip('"')] * (len(actions) + 1)},
            actions,
            demo["rewards"][1:],
            is_terminal=True,
            success=True,
        )
