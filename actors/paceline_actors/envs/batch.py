"""The one interface through which N environments are stepped. Everything in it is an array."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from paceline_actors.envs.arrays import Array, download, is_on_gpu
from paceline_replay.block import row_flags
from paceline_replay.spec import EnvSpec


@dataclass
class Steps:
    """What one call brought for each of N environments. Its arrays are on the host, and are good
    until the next call.

    Attributes:
        frames: The (N, *frame_shape) frames that the steps arrived at. At an episode's end it is
            the true last one.
        rewards: The (N,) float64 rewards that count toward a score.
        learning_rewards: The (N,) float64 rewards that the agent learns from.
        terminated: Whether each episode came to its own end.
        truncated: Whether each episode ended at a time limit, and did not terminate.
        life_lost: Whether each step cuts the bootstrap, though its episode may go on.
        stack_restarted: Whether each frame stack begins anew at this frame.
        was_taken: Whether the environment took its action. One that only resets takes none: it
            has no reward and does not end, and its frame means nothing.
        has_frame: Whether it also has a frame, so that replay gets its step. A simulator may lose
            the last frame before a time limit, which is then never invented.
        success: Whether each episode would be a success if it ended now: 0, 1, or NaN if its task
            has no such notion.
        numbers: By name, (N,) float64 values from the environments' `info`, or NaN.
        begun: The slots, in rising order, whose `observations` now begin a new episode.
        first_frames: The (len(begun), *frame_shape) reset frames of those episodes.
    """

    frames: np.ndarray
    rewards: np.ndarray
    learning_rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    stack_restarted: np.ndarray
    was_taken: np.ndarray
    has_frame: np.ndarray
    success: np.ndarray
    begun: np.ndarray
    first_frames: np.ndarray
    numbers: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def flags(self) -> np.ndarray:
        """The `flags` column of these steps."""
        return row_flags(self.terminated | self.life_lost, self.stack_restarted)

    def only(self, counted: np.ndarray) -> "Steps":
        """Returns these steps as if only the environments of a mask had taken theirs."""
        masks = ("terminated", "truncated", "life_lost", "was_taken", "has_frame")
        changes = {name: getattr(self, name) & counted for name in masks}
        for name in ("rewards", "learning_rewards"):
            changes[name] = np.where(counted, getattr(self, name), 0.0)
        return replace(self, **changes)


class EnvBatch(Protocol):
    """N environments that take their steps together, and begin new episodes by themselves.

    Attributes:
        observations: The (N, *observation_shape) uint8 frame stacks from which the next actions are
            chosen. They are good until the next call. A simulator on a GPU keeps them there.
    """

    env_spec: EnvSpec

    @property
    def observations(self) -> Array: ...

    def __len__(self) -> int: ...

    def start(self) -> np.ndarray:
        """Begins every environment's first episode, and returns their frames."""

    def step(self, actions: np.ndarray) -> Steps:
        """Takes (N, ...) actions, which are discrete or from -1 to 1."""

    def close(self) -> None: ...


def first_observation(envs: EnvBatch) -> np.ndarray:
    """Returns a copy, on the host, of the first environment's frame stack."""
    stack = envs.observations[0]
    return download(stack) if is_on_gpu(stack) else stack.copy()


class WholeEnvBatch(EnvBatch, Protocol):
    """A batch that can also be scored, and saved for a serial run's resume."""

    steps_per_second: float  # In the task's own time.

    def start_evaluation(self, seeds: Sequence[int], options: Sequence[Any] = ()) -> None:
        """Begins an episode for each seed in the first slots. Later episodes mean nothing."""

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """Returns a picture for videos of the first environment, whose newest frame this is."""

    def state(self) -> dict[str, Any]:
        """Returns what `restore` needs."""

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Takes the place of `start`. It brings back the episodes of the environments that repeat
        themselves. The others begin new ones, whose slots and reset frames are returned."""
