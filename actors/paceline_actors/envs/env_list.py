"""Single environments as a batch."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline_actors.config import EnvConfig
from paceline_actors.envs.batch import Steps
from paceline_actors.envs.frame_stack import FrameStacks
from paceline_actors.envs.simulator_list import Singles, Start
from paceline_actors.envs.success import SuccessJudge
from paceline_replay.spec import EnvSpec


class EnvList:
    """Seeds episodes, repeats actions, stacks frames and judges success, all on arrays.

    Attributes:
        singles: The adapter that calls each environment.
    """

    def __init__(self, singles: Singles, config: EnvConfig, seeds: Sequence[int | None]) -> None:
        self.singles, envs = singles, len(seeds)
        self.traits = traits = singles.simulators[0]
        actions = traits.actions
        self.env_spec = spec = EnvSpec(
            traits.fields, config.frame_stack, traits.padding, actions.discrete, actions.size
        )
        self.steps_per_second = traits.frames_per_second / config.action_repeat
        self._action_repeat = config.action_repeat
        self._time_limit_frames = config.max_episode_frames or traits.time_limit_frames or np.inf
        self._stacks, self._judge = FrameStacks(spec, envs), SuccessJudge(envs, config.success)
        self._first_seeds = list(seeds)
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        # How each episode began and its actions since, from which `restore` plays it again.
        self._starts: list[Start | None] = [None] * envs
        self._actions = np.zeros((1, envs, *spec.action_shape), spec.action_dtype)
        self._episode_steps = np.zeros(envs, np.int64)
        self._playing, self._plays_once = np.arange(envs), False

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def observations(self) -> np.ndarray:
        return self._stacks.observations

    def start(self) -> np.ndarray:
        self._playing, self._plays_once = np.arange(len(self)), False
        return self._begin_next(self._playing)

    def start_evaluation(self, seeds: Sequence[int | None], options: Sequence[Any] = ()) -> None:
        """Begins an episode for each seed in the first slots, which stand still once it ends.
        With None for a seed, the episode follows from the slot's earlier seed."""
        self.singles.keep_apart()
        self._playing, self._plays_once = np.arange(len(seeds)), True
        chosen = zip(seeds, options or [None] * len(seeds), strict=True)
        self._begin(self._playing, [self._start(slot, *own) for slot, own in enumerate(chosen)])

    def _start(self, slot: int, seed: int | None = None, options: Any = None) -> Start:
        seed = self._first_seeds[slot] if seed is None else seed
        self._first_seeds[slot], reseed = None, seed is not None
        if seed is None:
            seed = int(self._rngs[slot].integers(2**31))
        else:
            self._rngs[slot] = np.random.default_rng(seed)
        task, start = (options.get("task"), options.get("start")) if options else (None, None)
        return Start(seed, reseed, self.singles.simulators[slot].carried_state(), task, start)

    def _begin_next(self, slots: np.ndarray) -> np.ndarray:
        return self._begin(slots, [self._start(slot) for slot in slots.tolist()])

    def _begin(self, slots: np.ndarray, starts: Sequence[Start]) -> np.ndarray:
        """Resets these slots, and returns their first frames."""
        if not starts:
            return self._stacks.newest_frames[:0]
        self.singles.reset(slots.tolist(), starts)
        for slot, start in zip(slots.tolist(), starts, strict=True):
            self._starts[slot] = start
        self._episode_steps[slots] = 0
        self._judge.begin_episodes(slots)
        self._stacks.restart(slots, frames := self.singles.frames(slots.tolist()))
        return frames

    def step(self, actions: np.ndarray) -> Steps:
        steps = self._step(self._playing, self.env_spec.checked_actions(actions))
        has_ended = steps.terminated | steps.truncated
        if self._plays_once:
            self._playing = self._playing[~has_ended[self._playing]]
        else:
            steps.begun = has_ended.nonzero()[0]
            steps.first_frames = self._begin_next(steps.begun)
        return steps

    def _step(self, slots: np.ndarray, actions: np.ndarray) -> Steps:
        """Steps these slots alone, and begins no episode. `actions` has a row for every slot."""
        totals, numbers = self._repeat(slots, actions)
        rewards, learning_rewards = totals[:2]
        terminated, out_of_time, life_lost = totals[2:] > 0
        if self.traits.clips_rewards:
            learning_rewards = np.sign(learning_rewards)
        self._keep_actions(slots, actions)
        frames, was_taken = self.singles.frames(slots.tolist()), np.zeros(len(self), bool)
        was_taken[slots] = True
        if len(slots) < len(self):
            frames, taken_frames = self._stacks.newest_frames.copy(), frames
            frames[slots] = taken_frames
        self._stacks.push(frames)
        restarted = life_lost & self.traits.restarts_stack_on_life_loss
        if restarted.any():
            self._stacks.restart(restarted, frames[restarted])
        return Steps(
            *(frames, rewards, learning_rewards, terminated, out_of_time & ~terminated, life_lost),
            *(restarted, was_taken, was_taken, self._judge.success.copy()),
            *(slots[:0], frames[:0], numbers),
        )

    def _repeat(
        self, slots: np.ndarray, actions: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Repeats each action until the step or its episode ends. Returns the sums over frames of
        the first five parts of `Outcomes`, as (5, N), and each slot's last numbers."""
        totals, numbers = np.zeros((5, len(self))), dict[str, np.ndarray]()
        frames_before = self._episode_steps * self._action_repeat
        for frame in range(1, self._action_repeat + 1):
            now = self.singles.advance(slots.tolist(), actions[slots], self._action_repeat - frame)
            now.truncated[frames_before[slots] + frame >= self._time_limit_frames] = True
            totals[:, slots] += now[:5]
            self._judge.add(slots, now.numbers)
            for name in now.numbers | numbers:
                column = numbers.setdefault(name, np.full(len(self), np.nan))
                column[slots] = now.numbers.get(name, np.nan)
            if not len(slots := slots[~(now.terminated | now.truncated)]):
                break
        return totals, numbers

    def _keep_actions(self, slots: np.ndarray, actions: np.ndarray) -> None:
        steps = self._episode_steps[slots]
        if steps.max() == len(self._actions):
            self._actions = np.concatenate([self._actions, np.zeros_like(self._actions)])
        self._actions[steps, slots] = actions[slots]
        self._episode_steps[slots] = steps + 1

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """Returns a picture for videos of the first environment, whose newest frame this is."""
        return self.traits.picture()

    def state(self) -> dict[str, Any]:
        """Returns how each episode began and the actions since. Playing them again restores any
        simulator that is deterministic for a seed, with no access to its insides."""
        singles = [
            {
                "start": start._asdict() if start else {},
                "actions": self._actions[: self._episode_steps[slot], slot].copy(),
                "rng": self._rngs[slot].bit_generator.state,
                "checksum": self._checksum(slot),
            }
            for slot, start in enumerate(self._starts)
        ]
        return {"singles": singles, **self.singles.state()}

    def _checksum(self, slot: int) -> int:
        return zlib.crc32(self.observations[slot].tobytes())

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        saved = state["singles"]
        self.singles.keep_apart()
        is_same = self._play_again(saved)
        for slot in np.flatnonzero(is_same).tolist():
            is_same[slot] = self._checksum(slot) == saved[slot]["checksum"]
        self.singles.restore(state)
        return (begun := np.flatnonzero(~is_same)), self._begin_next(begun)

    def _play_again(self, saved: Sequence[dict[str, Any]]) -> np.ndarray:
        """Plays the saved episodes, and returns which of them are still under way.

        Shorter ones begin later, so that all reach their last step together: a step of some slots
        spoils the frame stacks of the others.
        """
        lengths = np.array([len(one["actions"]) if one["start"] else -1 for one in saved])
        is_playing, actions = np.zeros(len(self), bool), np.zeros_like(self._actions[0])
        for steps_left in range(lengths.max(), -1, -1):
            for slot in np.flatnonzero(lengths == steps_left).tolist():
                start = Start(**saved[slot]["start"])
                self._first_seeds[slot], is_playing[slot] = None, True
                self._rngs[slot].bit_generator.state = saved[slot]["rng"]
                self.singles.simulators[slot].restore_carried_state(start.carried)
                self._begin(np.array([slot]), [start])
            if steps_left and len(slots := np.flatnonzero(is_playing)):
                actions[slots] = [saved[slot]["actions"][-steps_left] for slot in slots]
                steps = self._step(slots, actions)
                is_playing &= ~(steps.terminated | steps.truncated)
        return is_playing

    def close(self) -> None:
        for simulator in self.singles.simulators:
            simulator.close()
