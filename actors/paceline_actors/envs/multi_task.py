"""Several tasks of one suite as one environment. Each episode is of one of them."""

from collections.abc import Callable

import numpy as np

from paceline_actors.envs.simulator import Outcome, Simulator
from paceline_actors.tasks import Task
from paceline_base.errors import InputError
from paceline_replay.fields import Fields, Text, Vector

_MOST_OPEN_SIMULATORS = 10  # Each holds a model, and its meshes and textures in the GL context.


class MultiTask(Simulator):
    """The field `task` is the one-hot number of the episode's task, unless a text tells it."""

    def __init__(self, task: Task, make: Callable[[Task], Simulator]) -> None:
        self._tasks, self._make = task.members, make
        self._chosen: int | None = None
        self._number = 0
        self._first = self._current = first = make(self._tasks[0])
        self._open = {0: first}
        is_told = any(isinstance(field, Text) for field in first.fields.values())
        numbered = {} if is_told else {"task": Vector(len(self._tasks))}
        self.fields = Fields({**first.fields, **numbered})
        self._start: int | None = None
        self.actions, self.padding = first.actions, first.padding
        self.clips_rewards, self.time_limit_frames = first.clips_rewards, first.time_limit_frames
        self.frames_per_second = first.frames_per_second
        self.restarts_stack_on_life_loss = first.restarts_stack_on_life_loss

    def choose_task(self, number: int | None) -> None:
        self._chosen = number

    def choose_start(self, number: int | None) -> None:
        self._start = number

    def _simulator(self, number: int) -> Simulator:
        if number not in self._open:
            if len(self._open) >= _MOST_OPEN_SIMULATORS:
                self._open.pop(next(iter(self._open))).close()
            new = self._open[number] = self._make(self._tasks[number])
            if (new.fields, new.actions.size) != (self._first.fields, self._first.actions.size):
                raise InputError(
                    f"One agent cannot learn both {self._tasks[0]}, which has {self._first.fields} "
                    f"and {self.actions.size} actions, and {self._tasks[number]}, which has "
                    f"{new.fields} and {new.actions.size}. Train them apart."
                )
        return self._open[number]

    def reset(self, seed: int, reseed: bool) -> None:
        drawn = int(np.random.default_rng([seed, len(self._tasks)]).integers(len(self._tasks)))
        self._number = drawn if self._chosen is None else self._chosen
        self._current = self._simulator(self._number)
        self._current.choose_start(self._start)
        self._current.reset(seed, reseed=True)  # So that nothing is carried between episodes.

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        return self._current.advance(self._current.scaled(action), frames_left)

    def begin_observation(self) -> Callable[[], dict[str, np.ndarray]]:
        finish = self._current.begin_observation()
        return lambda: self._with_task(finish())

    def observe(self) -> dict[str, np.ndarray]:
        return self._with_task(self._current.observe())

    def _with_task(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if len(values) == 1:
            values = dict(zip(self._current.fields, values.values(), strict=True))
        return values | {"task": np.arange(len(self._tasks)) == self._number}

    def expert_action(self) -> np.ndarray:
        return self._current.expert_action()  # type: ignore[attr-defined]

    def picture(self) -> np.ndarray:
        return self._current.picture()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
