"""DrQ-v2's `TIME_INDEX_STEPS.npz`: one episode of stacked frames, or in ExORL, of states."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paceline.data.formats.arrays import is_image
from paceline.data.formats.dreamer_npz import DreamerNpz
from paceline.data.formats.files import blaming
from paceline.data.formats.padded_rows import Arrays
from paceline.data.formats.replay_dumps import frame_settings
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.columns import STACK_START, TERMINAL
from paceline_replay.datasets.episode import StoredEpisode, stack_frames
from paceline_replay.datasets.store import TaskInfo, whole_or_absent
from paceline_replay.spec import EnvSpec

_NAME = re.compile(r".+_\d+_(\d+)")
_MOST_LAST_CHANNELS = 4


def _padded(stacks: np.ndarray) -> np.ndarray:
    """Says of each stack whether it is as a reset leaves it: blanks, or one frame repeated."""
    earlier = stacks[:, :-1].reshape(len(stacks), -1)
    repeats = (stacks[:, :-1] == stacks[:, -1:]).reshape(len(stacks), -1).all(1)
    return repeats | ~earlier.any(1)


def _moved_on(stacks: np.ndarray) -> np.ndarray:
    """Says of each stack after the first whether it is the one before, with a new frame."""
    return (stacks[1:, :-1] == stacks[:-1, 1:]).reshape(len(stacks) - 1, -1).all(1)


def _are_stacks(rows: np.ndarray) -> bool:
    """Returns whether each row is the planes of frames, and no state or channels-last image."""
    has_planes = rows.ndim == 4 and rows.shape[3] > _MOST_LAST_CHANNELS
    return has_planes and is_image(rows.shape[2:], rows.dtype)


class DrQV2Npz(DreamerNpz):
    name = "DrQ-v2 npz"

    def first_rows(self, names: set[str]) -> Arrays:
        arrays = super().first_rows(names)
        return {name: rows[:, -1] if _are_stacks(rows) else rows for name, rows in arrays.items()}

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), np.load(self.files[0]) as file:
            if not _are_stacks(observations := file["observation"]):
                return super().env_settings()
            _, planes, *sides = observations.shape
            # Colour first, unless single planes slide through the stack, as grey frames do.
            changes = (observations[1:] != observations[:-1]).any((1, 2, 3))
            slides = 2 * _moved_on(observations)[changes].sum() > changes.sum()
            is_grey = planes % 3 or (planes > 1 and slides)
            channels = 1 if is_grey else 3
            return frame_settings(channels, *sides) | {"frame_stack": planes // channels}

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self.files:
            with blaming(path):
                arrays, flags = self.read_arrays(path, spec), 0
                steps = len(arrays["action"]) - 1
                if (named := _NAME.fullmatch(path.stem)) and int(named[1]) != steps:
                    raise ValueError(f"its name says {named[1]} steps, not {steps}")
                if "observation" in arrays and _are_stacks(arrays["observation"]):
                    arrays["observation"], flags = _unstacked(arrays["observation"], spec)
                episode = self.stored(spec, arrays, flags)
            yield episode


def _unstacked(observations: np.ndarray, spec: EnvSpec) -> tuple[np.ndarray, Any]:
    """Returns each row's newest frame with its channels last, and where a stack starts anew."""
    rows, planes, *sides = observations.shape
    if planes not in (spec.frame_stack * image.channels for image in spec.fields.images.values()):
        raise ValueError(
            f"its observations are {observations.shape[1:]}, and env.frame_stack and env.grayscale "
            f"give {spec.observation_text}"
        )
    stacks = observations.reshape(rows, spec.frame_stack, -1, *sides)
    restarts = np.append(True, ~_moved_on(stacks))
    if not _padded(stacks[restarts]).all():
        raise ValueError("its observations are not stacks of consecutive frames")
    return stacks[:, -1].transpose(0, 2, 3, 1), restarts * STACK_START


def write_episodes(
    out: Path, tasks: Mapping[str, TaskInfo], episodes: Iterable[tuple[str, StoredEpisode]]
) -> int:
    """Writes a file for each episode, in a folder for each task if several. Returns how many."""
    for name, info in tasks.items():
        if not info.spec.fields.lone_uint8_image:
            raise InputError(
                f"DrQ-v2's npz holds one uint8 image, and {name} has {info.spec.fields}."
            )
    stamp, counts = time.strftime("%Y%m%dT%H%M%S"), Counter[str]()
    with whole_or_absent(out) as root:
        for task, episode in episodes:
            folder = root / slug(task) if len(tasks) > 1 else root
            folder.mkdir(exist_ok=True)
            spec = tasks[task].spec
            np.savez_compressed(
                folder / f"{stamp}_{counts[task]}_{episode.steps}.npz",
                observation=stack_frames(spec, episode.pixels(spec), episode.flags),
                action=episode.actions.reshape(episode.steps + 1, -1).astype(np.float32),
                reward=episode.rewards[:, None],
                discount=(episode.flags & TERMINAL == 0)[:, None].astype(np.float32),
            )
            counts[task] += 1
    return counts.total()
