"""The adapter that calls single environments one after another, and gives arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline_actors.envs.simulator import Simulator, SingleEnv
from paceline_actors.envs.single_info import numbers_in


class Start(NamedTuple):
    """Holds all that an episode depends on, beside its actions."""

    seed: int
    reseed: bool  # Whether the episode depends on `seed` alone, and not on `carried`.
    carried: bytes  # What the simulator had kept of earlier episodes.
    task: int | None = None  # Which task of a group it is of. None leaves that to the seed.
    start: int | None = None  # Which fixed initial state it has. None leaves that to the seed.


class Outcomes(NamedTuple):
    """Holds what one simulator frame brought, with an entry for each environment that took it."""

    rewards: np.ndarray
    learning_rewards: np.ndarray  # They differ from `rewards` under some of a user's wrappers.
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    numbers: dict[str, np.ndarray]  # From `info`, with NaN where an environment gave none.


class Singles(ABC):
    """Calls some of N single environments, which `slots` name, and copies what they return."""

    simulators: Sequence[SingleEnv]

    @abstractmethod
    def reset(self, slots: list[int], starts: Sequence[Start]) -> None: ...

    @abstractmethod
    def advance(self, slots: list[int], actions: np.ndarray, frames_left: int) -> Outcomes:
        """Advances one simulator frame, with `frames_left` more to come in this agent step."""

    @abstractmethod
    def frames(self, slots: list[int]) -> np.ndarray:
        """Returns what these environments show now, as a new (len(slots), *frame_shape) array."""

    def keep_apart(self) -> None:  # noqa: B027 - built-in simulators share nothing
        """Makes each later episode depend on its own seed alone, whatever that costs."""

    def state(self) -> dict[str, Any]:
        """Returns what an exact resume needs of the adapter itself."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:  # noqa: B027 - most keep nothing
        pass


class SimulatorList(Singles):
    """Calls the simulators of a built-in suite."""

    def __init__(self, simulators: Sequence[Simulator]) -> None:
        self.simulators: Sequence[Simulator] = simulators

    def reset(self, slots: list[int], starts: Sequence[Start]) -> None:
        for slot, start in zip(slots, starts, strict=True):
            simulator = self.simulators[slot]
            simulator.choose_task(start.task)
            simulator.choose_start(start.start)
            simulator.reset(start.seed, start.reseed)

    def advance(self, slots: list[int], actions: np.ndarray, frames_left: int) -> Outcomes:
        results = [
            self.simulators[slot].advance(action, frames_left)
            for slot, action in zip(slots, self.simulators[0].scaled(actions), strict=True)
        ]
        rewards, *flags, infos = zip(*results, strict=True)
        scores = np.array(rewards, np.float64)
        terminated, truncated, life_lost = np.array(flags, bool)
        return Outcomes(scores, scores, terminated, truncated, life_lost, numbers_in(infos))

    def frames(self, slots: list[int]) -> np.ndarray:
        # All begin before any finishes, so that their rendered frames are read back at once.
        finishes = [self.simulators[slot].begin_observation() for slot in slots]
        values = [finish() for finish in finishes]
        rows = {name: np.array([own[name] for own in values]) for name in values[0]}
        return self.simulators[0].fields.pack_rows(rows)
