"""The one interface through which every agent acts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from paceline_learner.device_batch import Observations
from paceline_learner.encoders.encoder import Encoder, make_encoder
from paceline_replay.columns import Columns
from paceline_replay.spec import EnvSpec

State = dict[str, Tensor]  # What a policy remembers. Each tensor has a row for each environment.
_DEFAULT_EXPLORATION = 0.1


def host_copy(values: Tensor | np.ndarray) -> np.ndarray:
    return values.numpy(force=True).copy() if isinstance(values, Tensor) else np.array(values)


@dataclass(frozen=True)
class Mode:
    """Tells a policy why it acts, and takes what it records about the step.

    Attributes:
        explore: True in actors, and false in evaluation.
        rng: The source of all of the policy's random numbers.
        global_step: The agent steps that the run has stored.
        actor: The number of this actor, from 0.
        actors: How many actors the run has.
        episode_rngs: In evaluation, a generator for each row that is in use.
        warmup_steps: The agent steps before the run's first update.
    """

    explore: bool = False
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    global_step: int = 0
    actor: int = 0
    actors: int = 1
    episode_rngs: Sequence[np.random.Generator] = ()
    warmup_steps: int = 0
    recorded: Columns = field(default_factory=dict)

    def record(self, column: str, values: Tensor | np.ndarray) -> None:
        """Stores a value with this step in replay. In evaluation it does nothing.

        Args:
            column: A name that the `columns` of the agent's settings declare.
            values: A row for each environment, each of the column's shape.
        """
        if self.explore:
            self.recorded[column] = host_copy(values)

    def rng_of(self, row: int) -> np.random.Generator:
        """Returns the generator for one row. If a policy draws from it, an episode's score does
        not depend on the episodes that are played beside it."""
        return self.episode_rngs[row] if row < len(self.episode_rngs) else self.rng

    def of_row(self, row: int) -> "Mode":
        """Returns the mode of the actor to which one row of the batch belongs."""
        return self

    def by_actor(
        self, choose: Callable[[np.ndarray, "Mode"], np.ndarray], output: np.ndarray
    ) -> np.ndarray:
        """Calls `choose` with each actor's rows of `output` and its mode, and joins the results."""
        return choose(output, self)

    def actors_in_batch(self, rows: int) -> tuple[Sequence["Mode"], Sequence[int]]:
        """Returns the mode of each actor in a batch of so many rows, and its number of rows."""
        return [self], [rows]


class JointMode(Mode):
    """The mode of a batch whose rows belong to several exploring actors, one after another."""

    def __init__(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        self._modes, self._rows, self._ends = modes, rows, np.cumsum(rows)
        vars(self).update(explore=True, warmup_steps=modes[0].warmup_steps)

    def _refuse_one_value(self) -> Any:
        raise AttributeError(
            "The rows of this mode belong to several actors, so it has no single rng, global_step "
            "or actor. Use mode.of_row(row) or mode.by_actor(self.choose_actions, output), or drop "
            "`acts_by_row` from the policy."
        )

    rng = global_step = actor = actors = recorded = property(_refuse_one_value)
    __repr__ = object.__repr__  # A dataclass's own would read those fields.

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        """Cuts an array with a row for each environment into one part for each actor."""
        return np.split(array, self._ends[:-1])

    def record(self, column: str, values: Tensor | np.ndarray) -> None:
        for mode, own in zip(self._modes, self.split(host_copy(values)), strict=True):
            mode.record(column, own)

    def rng_of(self, row: int) -> np.random.Generator:
        return self.of_row(row).rng

    def of_row(self, row: int) -> Mode:
        return self._modes[int(self._ends.searchsorted(row, "right"))]

    def by_actor(
        self, choose: Callable[[np.ndarray, Mode], np.ndarray], output: np.ndarray
    ) -> np.ndarray:
        return np.concatenate(list(map(choose, self.split(output), self._modes)))

    def actors_in_batch(self, rows: int) -> tuple[Sequence[Mode], Sequence[int]]:
        return self._modes, self._rows


def apex_epsilon(place: Any, places: int) -> Any:
    """Returns Ape-X's ε for a place among so many, or for an array of places. The first has 0.4."""
    return 0.4 ** (1 + 7 * place / max(places - 1, 1))


def epsilon_greedy(values: np.ndarray, epsilon: float | np.ndarray, mode: Mode) -> np.ndarray:
    """Chooses each row's best action, or with probability ε any. In actors ε may be by row."""

    def choose(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        is_random = rng.random(len(rows)) < epsilon
        return np.where(is_random, rng.integers(rows.shape[1], size=len(rows)), rows.argmax(1))

    if not mode.episode_rngs:
        return choose(values, mode.rng)
    actions = values.argmax(1)
    for row, rng in enumerate(mode.episode_rngs):
        actions[row] = choose(values[row : row + 1], rng)[0]
    return actions


class Policy(nn.Module):
    """The networks that act. Their weights are all that actors are sent, and what a run saves.

    A subclass adds layers behind `encoder`, and defines `forward`: B observations to (B, actions)
    scores, or to (B, A) continuous actions from -1 to 1. To explore otherwise it overrides
    `choose_actions`, and for a memory `act` and `initial_state`.

    Args:
        config: The agent's settings.
        spec: The task's shapes, such as `action_size` and whether its actions are `discrete`.
        encoder: An encoder to use in place of the one that the settings describe.

    Attributes:
        acts_by_row: Set it beside your own `act` to let the inference server batch several actors.
            That `act` must reach `rng`, `global_step` and `actor` only through `mode.by_actor`,
            `mode.of_row` or `mode.rng_of`. A subclass with another `act` does not inherit it.
    """

    acts_by_row: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        nearest = next(c for c in cls.__mro__ if vars(c).keys() & {"act", "acts_by_row"})
        if not vars(nearest).get("acts_by_row"):
            cls.acts_by_row = False

    def __init__(self, config: Any, spec: EnvSpec, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        self.encoder = make_encoder(config, spec) if encoder is None else encoder

    def initial_state(self, batch: int) -> State:
        """Returns the memory at the start of an episode, as tensors of `batch` rows by name."""
        return {}

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        """Chooses an action for each of B environments.

        The tensors are on the policy's device, which may be a GPU: use `numpy(force=True)`.

        Args:
            observations: A (B, ...) tensor, or a dictionary of them if the task has several fields.
            state: The memory. A row that begins an episode already has that of `initial_state`.
            is_first: (B,) whether each row begins an episode.
            mode: Whether to explore, the random numbers to use, and the place to record columns.

        Returns:
            The (B,) whole or (B, A) continuous actions as a NumPy array, and the next state.
        """
        self.draw_noise(*mode.actors_in_batch(len(is_first)))
        output = self(observations).numpy(force=True)
        return mode.by_actor(self.choose_actions, output), state

    def draw_noise(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        """Draws any noise that `forward` uses. The next batch has `rows[n]` rows of `modes[n]`, in
        turn."""

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        """Chooses actions from the output of `forward`. Exploring uses an ε, or a Gaussian
        deviation, of 0.1."""
        if mode.explore and self.spec.discrete:
            return epsilon_greedy(output, _DEFAULT_EXPLORATION, mode)
        if mode.explore:
            output = output + mode.rng.normal(0, _DEFAULT_EXPLORATION, output.shape)
        return self.greedy(output)

    def observe(self, state: State, actions: Tensor, rewards: Tensor) -> State:
        """Returns the state once these actions were taken and earned these learning rewards."""
        return state

    @property
    def reads_rewards(self) -> bool:
        """Whether the policy's state depends on what its actions earned, through `observe`."""
        return type(self).observe is not Policy.observe

    def view(self, state: State, row: int) -> np.ndarray | None:
        """May return a (C, H, W) uint8 image of what a row last acted on, for the run's videos."""
        return None

    def greedy(self, output: Any) -> Any:
        """Returns the best actions for an output of `forward`, as an array or a tensor."""
        return output.argmax(1) if self.spec.discrete else output.clip(-1, 1)
