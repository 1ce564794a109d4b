"""Windows: what a consumer asks of replay, and what it gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.columns import Columns, HasStepColumns, Schema

NEARBY = -1  # Stands for an offset: see `Window.nearby`.


def past(steps: int) -> int:
    """Stands for the offset of the state so many steps before t."""
    return NEARBY - steps


@dataclass(frozen=True)
class Window:
    """Says which states and steps around a sampled step t make one sample.

    A window ends early where its episode does, or where a life is lost. `Window.sequence` makes
    the other kind, which a recurrent agent needs.

    Args:
        states: The offsets from t of the states that are wanted, from 0 to `steps`.
        steps: The number of steps from t on whose actions, rewards and columns are wanted.
        nearby: `(offset, reach)` asks for one more state, drawn from the others of the episode
            within `reach` steps of that offset.
        past_states: The number of states before t that are wanted. Where the episode has fewer,
            its first is repeated.
        is_sequence: Whether the window was made by `Window.sequence`.
    """

    states: tuple[int, ...]
    steps: int
    nearby: tuple[int, int] | None = None
    past_states: int = 0
    is_sequence: bool = False

    @classmethod
    def sequence(cls, steps: int, burn_in_steps: int = 0) -> "Window":
        """Asks for consecutive steps with all of their states, as a `SequenceBatch`.

        A sequence goes on through a lost life, and never spans two episodes.

        Args:
            steps: The number of steps from the sampled step t on.
            burn_in_steps: The number of steps before t. Those before the episode are padding.
        """
        return cls(tuple(range(steps + 1)), steps, None, burn_in_steps, is_sequence=True)

    @property
    def burn_in_steps(self) -> int:
        """The steps before t whose columns are part of the window."""
        return self.past_states if self.is_sequence else 0

    @property
    def held_steps(self) -> int:
        """The steps of an environment that replay must hold, to be sure of one whole window."""
        # Up to a sequence's length may pass before one can start.
        return self.burn_in_steps + self.steps * (1 + self.is_sequence)

    def __post_init__(self) -> None:
        if not self.states or min(self.states) < 0 or self.steps < max(1, *self.states):
            raise ValueError(f"a window needs offsets from 0 to its steps, and a step: {self}")
        if self.past_states < 0:
            raise ValueError(f"a window cannot have fewer than 0 steps before t: {self}")
        if self.nearby and not (0 <= self.nearby[0] <= self.steps and self.nearby[1] >= 1):
            raise ValueError(f"`nearby` needs an offset in the window, and some reach: {self}")

    def __or__(self, other: "Window") -> "Window":
        assert not (self.is_sequence or other.is_sequence)
        states = tuple(sorted({*self.states, *other.states}))
        steps, past_states = max(self.steps, other.steps), max(self.past_states, other.past_states)
        return Window(states, steps, self.nearby or other.nearby, past_states)

    @property
    def keys(self) -> tuple[int, ...]:
        """The offsets of all of the window's states. A sequence's are in the order of time."""
        earlier = [past(steps) for steps in range(1, self.past_states + 1)]
        if self.is_sequence:
            return (*earlier[::-1], *self.states)
        return (*self.states, *[NEARBY] * bool(self.nearby), *earlier)


def require_windows_fit(schema: Schema, windows: Sequence[Window]) -> None:
    """Refuses windows that would skip steps, or lack a sparse column's value at their first step.

    The first window is the one for which the columns are declared.
    """
    every, own = schema.start_every_steps, windows[0]
    covers_all = own.is_sequence and every <= own.steps
    if every > 1 and (not covers_all or any(window.burn_in_steps % every for window in windows)):
        raise InputError(
            f"The columns let a window start only every {every} steps. So the window must be a "
            f"Window.sequence of at least {every} steps, and its burn-in a multiple of {every}."
        )


@dataclass(frozen=True)
class BatchRequest:
    size: int
    window: Window
    prioritized: bool = False
    batches: int = 1  # Independent batches, laid end to end in one `Batch`.


@dataclass
class Batch(HasStepColumns):
    """B windows. Where one is cut short, its later states repeat the last and the rest is zero."""

    window: Window
    frames: np.ndarray  # (N, C, H, W) uint8, each frame that is not cached; the last is blank.
    # (window.keys, B, frame_stack), oldest first. They count the cache's slots, and then `frames`.
    stacks: np.ndarray
    columns: Columns  # Each is (B, ...). `DeviceBatch` and `SequenceBatch` describe them.
    keys: np.ndarray  # (B, 3): shard, its incarnation, row counter.

    @property
    def lengths(self) -> np.ndarray:
        return self.columns["lengths"]

    @property
    def terminal(self) -> np.ndarray:
        return self.columns["terminal"]

    @property
    def probabilities(self) -> np.ndarray:
        return self.columns["probabilities"]

    def take(self, windows: np.ndarray) -> "Batch":
        """Returns a batch of just these windows, in this order."""
        columns = {name: values[windows] for name, values in self.columns.items()}
        return replace(
            self, stacks=self.stacks[:, windows], columns=columns, keys=self.keys[windows]
        )
