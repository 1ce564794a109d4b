"""DrQ-v2's, TACO's and Premier-TACO's `TIME_INDEX_STEPS.npz`: one episode of stacked frames."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from paceline.data.formats.files import blaming
from paceline.data.formats.replay_dumps import (
    ReplayDump,
    frame_settings,
    from_padded_rows,
    not_images,
    npz_names,
)
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.columns import STACK_START, TERMINAL
from paceline_replay.datasets.episode import StoredEpisode, stack_frames
from paceline_replay.datasets.store import TaskInfo, whole_or_absent
from paceline_replay.spec import EnvSpec

_NAME = re.compile(r".+_\d+_(\d+)")


def _padded(stacks: np.ndarray) -> np.ndarray:
    """Whether each (frames, ...) stack is as a reset leaves it: blanks, or one frame repeated."""
    earlier = stacks[:, :-1].reshape(len(stacks), -1)
    repeats = (stacks[:, :-1] == stacks[:, -1:]).reshape(len(stacks), -1).all(1)
    return repeats | ~earlier.any(1)


def _moved_on(stacks: np.ndarray) -> np.ndarray:
    """Whether each stack after the first is the one before, with a new frame."""
    return (stacks[1:, :-1] == stacks[:-1, 1:]).reshape(len(stacks) - 1, -1).all(1)


class DrQV2Npz(ReplayDump):
    name = "DrQ-v2 npz"

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), np.load(self.files[0]) as file:
            observations = file["observation"]
            if observations.ndim != 4 or observations.dtype != np.uint8:
                raise not_images(self.files[0], observations)
            _, planes, *sides = observations.shape
            # Colour first, unless single planes slide through the stack, as grey frames do.
            changes = (observations[1:] != observations[:-1]).any((1, 2, 3))
            slides = 2 * _moved_on(observations)[changes].sum() > changes.sum()
            is_grey = planes % 3 or (planes > 1 and slides)
            channels = 1 if is_grey else 3
            return frame_settings(channels, *sides) | {"frame_stack": planes // channels}

    def unused_arrays(self) -> set[str]:
        names = set().union(*map(npz_names, self.files))
        return names - {"observation", "action", "reward", "discount"}

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self.files:
            with blaming(path), np.load(path) as file:
                observations = file["observation"]
                if observations.shape[1:] != spec.observation_shape:
                    shapes = f"{observations.shape[1:]}, not {spec.observation_shape}"
                    raise ValueError(f"its observations are {shapes}")
                if (named := _NAME.fullmatch(path.stem)) and int(named[1]) != len(observations) - 1:
                    raise ValueError(f"its name says {named[1]} steps, not {len(observations) - 1}")
                stacks = observations.reshape(len(observations), -1, *spec.frame_shape)
                restarts = np.append(True, ~_moved_on(stacks))
                if not _padded(stacks[restarts]).all():
                    raise ValueError("its observations are not stacks of consecutive frames")
                actions, rewards, discounts = file["action"], file["reward"], file["discount"]
                episode = from_padded_rows(
                    spec, stacks[:, -1], actions, rewards, discounts, restarts * STACK_START
                )
            yield episode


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
