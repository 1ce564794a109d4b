"""Windows: what a consumer asks of replay, and what it gets."""

from dataclasses import dataclass, replace

import numpy as np

NEARBY = -1  # Stands for an offset: see `Window.nearby`.


def past(steps: int) -> int:
    """Stands for the offset of the state so many steps before t."""
    return NEARBY - steps


@dataclass(frozen=True)
class Window:
    """The states wanted around a sampled step t, as offsets, and the steps that follow it."""

    states: tuple[int, ...]
    steps: int
    # (offset, reach): one more state, drawn from the others of that episode within reach of it.
    nearby: tuple[int, int] | None = None
    past_states: int = 0  # Before t. Where the episode has fewer, its first is repeated.

    def __post_init__(self) -> None:
        if not self.states or min(self.states) < 0 or self.steps < max(1, *self.states):
            raise ValueError(f"a window needs offsets from 0 to its steps, and a step: {self}")
        if self.nearby and not (0 <= self.nearby[0] <= self.steps and self.nearby[1] >= 1):
            raise ValueError(f"`nearby` needs an offset in the window, and some reach: {self}")

    def __or__(self, other: "Window") -> "Window":
        states = tuple(sorted({*self.states, *other.states}))
        steps, past_states = max(self.steps, other.steps), max(self.past_states, other.past_states)
        return Window(states, steps, self.nearby or other.nearby, past_states)

    @property
    def keys(self) -> tuple[int, ...]:
        earlier = map(past, range(1, self.past_states + 1))
        return (*self.states, *[NEARBY] * bool(self.nearby), *earlier)


@dataclass(frozen=True)
class BatchRequest:
    size: int
    window: Window
    prioritized: bool = False
    batches: int = 1  # Independent batches, laid end to end in one `Batch`.


@dataclass
class Batch:
    """B windows. Where one is cut short, its later states repeat the last and the rest is zero."""

    window: Window
    frames: np.ndarray  # (N, C, H, W) uint8, each frame that is not cached; the last is blank.
    # (window.keys, B, frame_stack), oldest first. They count the cache's slots, and then `frames`.
    stacks: np.ndarray
    actions: np.ndarray  # (B, steps, ...): actions[:, k] is taken from state t+k.
    rewards: np.ndarray  # (B, steps): rewards[:, k] follows actions[:, k].
    lengths: np.ndarray  # (B,) real steps in each window, at least 1.
    terminal: np.ndarray  # (B,) whether the last real step ends the bootstrap.
    probabilities: np.ndarray  # (B,) chance of this step in one draw, over all shards.
    keys: np.ndarray  # (B, 3): shard, its incarnation, row counter.
    returns_to_go: np.ndarray | None = None  # (B,) the rewards from t on. Only datasets know it.
    data_rows: np.ndarray | None = None  # (B,) t's row among all those of a run's datasets.

    def take(self, windows: np.ndarray) -> "Batch":
        """A batch of just these windows, in this order."""
        columns = {
            name: column[windows]
            for name, column in vars(self).items()
            if name not in ("window", "frames", "stacks") and column is not None
        }
        return replace(self, stacks=self.stacks[:, windows], **columns)
