"""The adapter that calls a user's single Gymnasium environments, and checks what they return."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.simulator import as_array
from paceline_actors.envs.simulator_list import Outcomes, Singles, Start
from paceline_actors.envs.single_info import are_plain_numbers, numbers_in
from paceline_actors.envs.success import SUCCESS_RULES
from paceline_actors.envs.user_gym import UserGym

_TRIAL_FRAMES = 2000


def _batched(space: Any, observations: Sequence[Any]) -> Any:
    """Returns single observations as a vector environment would give them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {key: _batched(part, [one[key] for one in observations]) for key, part in parts}
    return observations if isinstance(space, spaces.Text) else np.array(observations)


class GymList(Singles):
    """Gives each environment global generators of its own, for as long as any may draw from them.

    Swapping the generators costs several times a cheap environment's step. So it stops if nothing
    was drawn in the first frames, and the environments then share seeded generators. A draw from
    those begins the swapping again, for good.
    """

    def __init__(self, simulators: Sequence[UserGym], seed: int) -> None:
        self.simulators: Sequence[UserGym] = simulators
        self._first, self._source = simulators[0], simulators[0].source
        self._observation_space = self._first.env.observation_space
        self._shared_random = GlobalRandom(seed)
        self._frames_left_apart: float = _TRIAL_FRAMES
        self._has_score_taps = any(simulator.score_tap for simulator in simulators)

    def keep_apart(self) -> None:
        if self._frames_left_apart <= 0:
            for simulator in self.simulators:
                simulator.seed_global_draws()
        self._frames_left_apart = math.inf

    def state(self) -> dict[str, Any]:
        return {"frames_left_apart": self._frames_left_apart}

    def restore(self, state: dict[str, Any]) -> None:
        self._frames_left_apart = state.get("frames_left_apart", _TRIAL_FRAMES)

    def _call_each(
        self, what: str, method: Callable[[UserGym, Any], Any], slots: list[int], arguments: Any
    ) -> list[Any]:
        chosen = [self.simulators[slot] for slot in slots]
        if self._frames_left_apart > 0:
            pairs = zip(chosen, arguments, strict=True)
            results = [one.source.call(what, method, one, own) for one, own in pairs]
            streams = [one.source.random for one in chosen if self._frames_left_apart < math.inf]
        else:
            with self._source.blamed(what), self._shared_random.installed():
                results = list(map(method, chosen, arguments))
            streams = [self._shared_random]
        if any(stream.was_drawn_from for stream in streams):
            self.keep_apart()
        return results

    def reset(self, slots: list[int], starts: Sequence[Start]) -> None:
        if any(self.simulators[slot].has_sampled_a_space for slot in slots):
            self.keep_apart()
        for slot, start in zip(slots, starts, strict=True):
            self.simulators[slot].seed = start.seed
            if self._frames_left_apart > 0:
                self.simulators[slot].seed_global_draws()
        self._call_each("reset", UserGym.reset, slots, [start.seed for start in starts])

    def advance(self, slots: list[int], actions: np.ndarray, frames_left: int) -> Outcomes:
        own: Any = self._first.actions.env_actions(actions)
        if isinstance(self._first.action_space, spaces.Discrete):
            own = own.tolist()
        elif own.ndim == 1:
            own = list(map(np.array, own))  # A Box of no dimensions holds arrays, and no scalars.
        results = self._call_each("step", UserGym.step, slots, own)
        self._frames_left_apart -= len(slots)
        rewards, terminated, truncated, infos = zip(*results, strict=True)
        scores = learning_rewards = self._rewards(rewards)
        if self._has_score_taps:
            taps = [self.simulators[slot].score_tap for slot in slots]
            tapped = [tap.take() if tap else [r] for tap, r in zip(taps, rewards, strict=True)]
            scores = np.array([sum(self._rewards(one).tolist()) if one else 0.0 for one in tapped])
        flags = self._flags("terminated", terminated), self._flags("truncated", truncated)
        no_lives = np.zeros(len(slots), bool)
        return Outcomes(scores, learning_rewards, *flags, no_lives, self._numbers(infos))

    def _rewards(self, values: Sequence[Any]) -> np.ndarray:
        column = self._column(values, "the reward {}, which is not a finite number")
        return self._source.checks.rewards(column, len(values))

    def _flags(self, name: str, values: Sequence[Any]) -> np.ndarray:
        column = self._column(values, f"{name}={{}}, which is neither true nor false", missing=0)
        return self._source.checks.flags(name, column, len(values))

    def _numbers(self, infos: Sequence[Mapping[Any, Any] | None]) -> dict[str, np.ndarray]:
        if not any(infos):
            return {}
        for key in SUCCESS_RULES.keys() & itertools.chain.from_iterable(filter(None, infos)):
            flags = [info.get(key, np.nan) if info else np.nan for info in infos]
            problem = f"info[{key!r}]={{}}, which is neither true nor false"
            self._source.checks.success_flags(key, self._column(flags, problem, missing=np.nan))
        return numbers_in(infos)

    def _column(
        self, values: Sequence[Any], problem: str, missing: float | None = None
    ) -> np.ndarray:
        """Returns one number for each value, and `missing` for None. Any other value is refused,
        with its text in the braces of `problem`."""
        if are_plain_numbers(values):
            return np.array(values)
        arrays = [as_array(missing if value is None else value) for value in values]
        for value, array in zip(values, arrays, strict=True):
            if array.size != 1 or array.dtype.kind not in "biuf":
                raise self._source.refusal(problem.format(f"{value!r:.60}"))
        return np.array([array.item() for array in arrays])

    def frames(self, slots: list[int]) -> np.ndarray:
        observations = [self.simulators[slot].observation for slot in slots]
        reader, fields = self._first.reader, self._first.fields
        with suppress(LookupError, TypeError, ValueError):
            batch = _batched(self._observation_space, observations)
            return fields.pack_rows(reader.read(batch, len(slots)))
        try:  # Read alone, the observation that is at fault can be named.
            return np.array([fields.pack(reader.read(one)) for one in observations])
        except ValueError as error:
            raise self._source.refusal(str(error)) from None
