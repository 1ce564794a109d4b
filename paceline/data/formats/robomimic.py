"""robomimic's HDF5 files, and LIBERO's, which have that layout and another alignment."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from paceline.data.formats.arrays import as_frames, is_image
from paceline.data.formats.files import blaming, files_in, natural_order, present
from paceline.data.formats.reader import NO_PART
from paceline.data.formats.recording_reader import Recording
from paceline.data.formats.recordings import SUCCESS_NAMES, RecordedEpisode
from paceline_actors.config import EnvConfig
from paceline_actors.envs.libero_names import libero_name, published_instruction
from paceline_actors.tasks import Task
from paceline_replay.action_range import ActionRange

_LIBERO_CAMERAS = {"agentview_rgb": "agentview", "eye_in_hand_rgb": "robot0_eye_in_hand"}
_LIBERO_STEPS_PER_SECOND = 20.0


def flavour(path: Path) -> "type[Robomimic] | None":
    with blaming(path), h5py.File(present(path)) as file:
        if not isinstance(data := file.get("data"), h5py.Group):
            return None
        return LiberoDemonstrations if "problem_info" in data.attrs else Robomimic


def _frames(columns: list[h5py.Dataset], flip: bool = False) -> Iterator[np.ndarray]:
    """Yields every row of the first column, and the last row of any other."""
    for frame in (*columns[0][:], *(column[-1] for column in columns[1:])):
        yield frame[::-1] if flip else frame


def _all_but(group: h5py.Group, *used: str) -> dict[str, str]:
    """Returns the group's other members, as `RecordedEpisode.left_out` lists them."""
    return {key: NO_PART for key in group if key not in used}


class Robomimic(Recording):
    """`dones` may mean success, so every episode counts as cut off."""

    name = "robomimic"
    _task_chooses = False  # A user's task may observe anything, so it is offered all of `obs`.

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = files_in(path)
        with h5py.File(self.files[0]) as file:
            settings = json.loads(file["data"].attrs.get("env_args", "{}"))
        self.steps_per_second = settings.get("env_kwargs", {}).get("control_freq")

    def select_task(self, task: Task, env: EnvConfig) -> None:
        self._task_chooses = task.suite == "gym"

    def _members(self, group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, member in group.items():
            if isinstance(member, h5py.Group) and self._task_chooses:
                yield from self._members(member, f"{prefix}{key}/")
            else:
                yield prefix + key, member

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
        if name := next((name for name in SUCCESS_NAMES if name in (*demo.attrs, *demo)), None):
            episode.success = self.succeeded(name, demo.attrs.get(name, demo.get(name)))
        episode.left_out = _all_but(demo, "obs", "next_obs", "actions", "rewards", *SUCCESS_NAMES)
        for key, column in self._members(demo["obs"]):
            if isinstance(column, h5py.Group):
                episode.left_out[f"obs/{key}"] = "a group within obs is taken for annotations"
                continue
            columns = [column, demo["next_obs"][key]] if "next_obs" in demo else [column]
            name, is_numeric = key.replace("/", "."), column.dtype.kind in "biuf"
            if is_image(column.shape[1:], column.dtype):
                episode.images[name.removesuffix("_image")] = as_frames(_frames(columns))
            elif is_numeric and (column.ndim <= 2 or self._task_chooses):
                episode.vectors[name] = np.array(list(_frames(columns)))
            elif self._task_chooses and h5py.check_string_dtype(column.dtype):
                episode.texts[name] = [bytes(text).decode() for text in _frames(columns)]
            else:
                kind = f"{column.dtype} {column.shape[1:]}"
                episode.left_out[f"obs/{key}"] = f"its rows, {kind}, are no vectors or images"
        if episode.images and "object" in episode.vectors and not self._task_chooses:
            del episode.vectors["object"]
            episode.left_out["obs/object"] = (
                "it is the simulator's knowledge, which cameras replace"
            )
        return episode


class LiberoDemonstrations(Robomimic):
    """Row t was recorded after action t, so action t + 1 is the one taken from it."""

    name = "LIBERO"
    action_range = ActionRange(-np.ones(7, np.float32), np.ones(7, np.float32), discrete=False)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.steps_per_second = _LIBERO_STEPS_PER_SECOND
        self._instructions: dict[Path, str] = {}

    def select_task(self, task: Task, env: EnvConfig) -> None:
        """Keeps the files that bear the names of a `libero:` task, or of the members of a set.

        They get the published instructions, unless `env.bddl_instruction` keeps the files' own.
        """
        if task.suite != "libero":
            return
        names = [libero_name(one.name) for one in task.members or [task]]
        by_name = {file.stem.removesuffix("_demo"): file for file in self.files}
        if missing := [name for name in names if name not in by_name]:
            with blaming(self.path):
                raise ValueError(f"it has no {missing[0]}_demo.hdf5")
        self.files = [by_name[name] for name in names]
        if not env.bddl_instruction:
            self._instructions = {by_name[name]: published_instruction(name) for name in names}

    def _recorded(self, source: str, demo: h5py.Group) -> RecordedEpisode:
        observed, actions = demo["obs"], demo["actions"][1:]
        used = (*_LIBERO_CAMERAS, "joint_states", "gripper_states")
        unused = (f"obs/{key}" for key in observed if key not in used)
        words = json.loads(demo.parent.attrs["problem_info"])["language_instruction"]
        instruction = self._instructions.get(Path(demo.file.filename), "".join(words).strip('"'))
        return RecordedEpisode(
            source,
            {name: _frames([observed[key]], flip=True) for key, name in _LIBERO_CAMERAS.items()},
            {"proprio": np.hstack([observed["joint_states"], observed["gripper_states"]])},
            {"instruction": [instruction] * (len(actions) + 1)},
            actions,
            demo["rewards"][1:],
            is_terminal=True,
            success=True,
            left_out=_all_but(demo, "obs", "actions", "rewards")
            | dict.fromkeys(unused, "LIBERO's environment does not observe it"),
        )
