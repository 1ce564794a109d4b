"""A stored episode, whose rows are aligned as a chunk's are: see `paceline_replay.block`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paceline_replay.codec import PackedFrames, decode_frames, encode_frames
from paceline_replay.columns import STACK_START, Columns, HasStepColumns
from paceline_replay.spec import EnvSpec


@dataclass(frozen=True)
class StoredEpisode(HasStepColumns):
    frames: list[bytes]
    columns: Columns  # Its rewards are those that learning sees, which on Atari are clipped.
    episode_return: float
    success: bool | None
    complete: bool  # False if its end is missing. Its start never is.

    @classmethod
    def encode(
        cls,
        spec: EnvSpec,
        pixels: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        flags: np.ndarray,
        *,
        episode_return: float | None = None,
        success: bool | None = None,
        complete: bool = True,
    ) -> "StoredEpisode":
        """Takes a frame for each row, and the rest for each step. It raises on bad ones."""
        steps = len(pixels) - 1
        if pixels.dtype != np.uint8 or pixels.shape[1:] != spec.frame_shape:
            raise ValueError(
                f"its frames are {pixels.dtype} {pixels.shape[1:]}, not uint8 {spec.frame_shape}"
            )
        if steps < 1 or not len(actions) == len(rewards) == len(flags) == steps == rewards.size:
            raise ValueError("its frames, actions and rewards differ in number, or it has no step")
        check_steps(spec, actions, rewards)
        no_action = np.zeros((1, *spec.action_shape), spec.action_dtype)
        taken = actions.reshape(steps, *spec.action_shape).astype(spec.action_dtype)
        return cls(
            encode_frames(pixels),
            {
                "actions": np.concatenate([no_action, taken]),
                "rewards": np.append(0, rewards).astype(np.float32),
                "flags": np.append(STACK_START, flags).astype(np.uint8),
            },
            float(rewards.sum(dtype=np.float64)) if episode_return is None else episode_return,
            success,
            complete,
        )

    @property
    def steps(self) -> int:
        return len(self.frames) - 1

    def pixels(self, spec: EnvSpec) -> np.ndarray:
        return decode_chunk(spec, self.frames)


def decode_chunk(spec: EnvSpec, frames: Sequence[bytes], compressed: bool = True) -> np.ndarray:
    pixels = np.empty((len(frames), *spec.frame_shape), np.uint8)
    decode_frames(PackedFrames.of_chunk(frames, compressed), pixels)
    return pixels


def check_steps(spec: EnvSpec, actions: np.ndarray, rewards: np.ndarray) -> None:
    size, expected = actions[0].size, 1 if spec.discrete else spec.action_size
    if size != expected:
        raise ValueError(f"its actions have {size} numbers, and the task's have {expected}")
    if not (np.isfinite(actions).all() and np.isfinite(rewards).all()):
        raise ValueError("an action or a reward is not finite")
    if spec.discrete and not np.isin(actions, np.arange(spec.action_size)).all():
        raise ValueError(f"it has an action that is not one of the task's {spec.action_size}")
    if not spec.discrete and np.abs(actions).max() > 1 + 1e-4:
        raise ValueError("it has an action outside -1 to 1, the range to which tasks are scaled")


def stack_frames(spec: EnvSpec, pixels: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """The observation at each row, as an actor saw it."""
    rows = np.arange(len(pixels))
    starts = np.maximum.accumulate(np.where(flags & STACK_START, rows, 0))[:, None]
    sources = rows[:, None] + np.arange(1 - spec.frame_stack, 1)
    stacks = pixels[np.maximum(sources, starts)]
    if spec.padding == "zero":
        stacks[sources < starts] = 0
    return stacks.reshape(len(pixels), *spec.observation_shape)
