"""A Gymnasium vector environment, in any of its three autoreset modes, as a batch."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeGuard

import numpy as np
from gymnasium.vector import AutoresetMode

from paceline_actors.envs.arrays import Array, beside
from paceline_actors.envs.batch import Steps
from paceline_actors.envs.frame_stack import FrameStacks
from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.gym_actions import action_range
from paceline_actors.envs.gym_observations import FieldReader
from paceline_actors.envs.gym_source import GymSource
from paceline_actors.envs.gym_wrappers import check_batched_games, refuse_vector_wrappers
from paceline_actors.envs.simulator import Traits, as_array
from paceline_actors.envs.success import SUCCESS_RULES, SuccessJudge
from paceline_actors.envs.vector_frames import UncheckedFrames, VectorFrames
from paceline_actors.envs.vector_info import final_observation_key, is_given, step_numbers
from paceline_actors.media import draw_fields
from paceline_base.errors import InputError
from paceline_replay.spec import EnvSpec


def _declared_mode(source: GymSource) -> AutoresetMode:
    declared = source.env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(declared)
    except ValueError:
        raise InputError(
            f'{source.task} has {declared!r} as its metadata["autoreset_mode"]. Declare a '
            "gymnasium.vector.AutoresetMode there: a wrong guess would join two episodes."
        ) from None


def _is_listed(observations: Any) -> TypeGuard[np.ndarray]:
    """Whether each environment's observation is an object of its own, and no row of a batch."""
    return isinstance(observations, np.ndarray) and observations.dtype == object


class VectorTask(Traits):
    """Never gives replay a reset as a step, and ends each episode at its true last observation.

    If the simulator gives tensors on a GPU, its frames are made and stacked there. Each step then
    brings them to the host in one copy, with the rewards, the flags and the numbers of `info`.
    """

    is_vector = True

    def __init__(self, source: GymSource, seed: int) -> None:
        task, config, env = source.task, source.config, source.env
        self._source, self._env, self._seed = source, env, seed
        self._mode = _declared_mode(source)
        refuse_vector_wrappers(env, task)
        self._reader = FieldReader(env.single_observation_space, config, task)
        if config.pixels and not self._reader.fields.images:
            raise InputError(
                f"env.pixels=true cannot render the vector environment {task}. Let it observe its "
                "images, or drop the setting."
            )
        self.actions = actions = action_range(env.single_action_space, task)
        self.fields = fields = self._reader.fields
        self.warnings = self._reader.warnings + check_batched_games(
            env.unwrapped, task, config.kwargs
        )
        self.env_spec = EnvSpec(
            fields, config.frame_stack, "repeat", actions.discrete, actions.size
        )
        self.steps_per_second = env.metadata.get("render_fps") or 30.0
        self.fixed_envs = None if source.takes_num_envs else len(self)
        self.own_module = type(env.unwrapped).__module__
        self.found_gl = source.gl.was_needed and not source.gl.problem
        self._frames = VectorFrames(self._reader, len(self), source.refusal)
        self._awaits_reset = self._nowhere = np.zeros(len(self), bool)
        self._judge = SuccessJudge(len(self), config.success)
        self._starts = 0

    def __len__(self) -> int:
        return int(self._env.num_envs)

    @property
    def traits(self) -> Self:
        """A vector environment declares its own traits, where a list has its first member's."""
        return self

    @property
    def observations(self) -> Array:
        return self._stacks.observations

    def start(self) -> np.ndarray:
        # Each start has a new seed, so that a resume does not play the run's first episodes again.
        self._starts += 1
        seed = np.random.SeedSequence([self._seed, self._starts]).generate_state(1)[0] // 4
        return self._reset_all(int(seed))

    def start_evaluation(self, seeds: Sequence[int | None], options: Sequence[Any] = ()) -> None:
        """Begins an episode in every row, all from the first seed. If that is None, the episodes
        follow from the last seed."""
        if seeds[0] is None:
            self.start()
            return
        self._seed, self._starts = seeds[0], 0
        self._reset_all(seeds[0] % 2**30)  # Rows add their numbers, and must stay below 2**31.

    def _reset_all(self, seed: int) -> np.ndarray:
        self._source.random = GlobalRandom(seed)
        observations = self._reset(seed=seed)
        self._frames.follow(observations)
        on_device, self._newest_frames = self._frames.read_checked(observations)
        self._stacks = FrameStacks(self.env_spec, len(self), on_device)
        self._awaits_reset = self._nowhere
        self._begin(np.arange(len(self)), on_device)
        return self._newest_frames

    def _reset(self, **options: Any) -> Any:
        return self._source.results(self._source.call("reset", self._env.reset, **options), 2)[0]

    def _begin(self, slots: np.ndarray, frames: Array) -> None:
        """Begins episodes in these slots, at their rows of all N environments' `frames`."""
        if len(slots):
            rows = beside(slots, frames)
            self._stacks.restart(rows, frames[rows])
            self._judge.begin_episodes(slots)

    def step(self, actions: np.ndarray) -> Steps:
        source, was_taken = self._source, ~self._awaits_reset
        spec = self.env_spec
        low, high = (0, spec.action_size - 1) if spec.discrete else (-1, 1)
        if not low <= actions.min() <= actions.max() <= high:
            raise ValueError(f"The policy chose an action that is not from {low} to {high}.")
        own_actions = self._frames.for_simulator(self.actions.env_actions(actions))
        result = source.call("step", self._env.step, own_actions)
        observations, reward, terminated, truncated, info = source.results(result, 5)
        if not isinstance(info, Mapping):
            raise source.refusal(f"the info {info!r:.60}, which is not a dictionary")
        read = self._frames.read(observations)
        arrived, last, reward, terminated, truncated, info = self._frames.to_host(
            read, self._last_frames_on_gpu(info), reward, terminated, truncated, info
        )
        # Some simulators repeat the last step's results in a call that only resets.
        checks, envs = source.checks, len(self)
        rewards = checks.rewards(reward, envs, counted=was_taken)
        terminated = checks.flags("terminated", terminated, envs) & was_taken
        truncated = checks.flags("truncated", truncated, envs) & was_taken & ~terminated
        ended, frames = terminated | truncated, self._frames.checked(arrived)
        was_reset = ended if self._mode is AutoresetMode.SAME_STEP else self._nowhere
        numbers = {
            name: np.where(was_taken, values, np.nan)
            for name, values in step_numbers(info, was_reset).items()
        }
        for key in SUCCESS_RULES.keys() & numbers.keys():
            checks.success_flags(key, numbers[key])
        self._judge.add(slice(None), numbers)
        success, has_frame = self._judge.success.copy(), was_taken
        begun = np.flatnonzero(~was_taken if self._mode is AutoresetMode.NEXT_STEP else ended)
        self._stacks.push(on_device := read.frames)
        newest_frames = frames
        if self._mode is AutoresetMode.NEXT_STEP:
            self._awaits_reset = ended
        elif len(begun) and self._mode is AutoresetMode.SAME_STEP:
            frames = frames.copy()
            has_frame = ~(self._put_last_frames(frames, ended, info, last) & truncated)
        elif len(begun):
            reset = self._reset(options={"reset_mask": self._frames.for_simulator(ended.copy())})
            on_device, newest_frames = self._frames.read_checked(reset)
        self._begin(begun, on_device)
        self._newest_frames, first_frames = newest_frames, newest_frames[begun]
        return Steps(
            *(frames, rewards, rewards, terminated, truncated, self._nowhere, self._nowhere),
            *(was_taken, has_frame, success, begun, first_frames, numbers),
        )

    def _last_frames_on_gpu(self, info: Mapping[Any, Any]) -> UncheckedFrames | None:
        """Reads a GPU's batch of last observations before the host knows whether any episode has
        ended, so that they need no copy of their own."""
        if not (self._frames.is_on_gpu and self._mode is AutoresetMode.SAME_STEP):
            return None
        final = info.get(final_observation_key(info))
        return None if final is None or _is_listed(final) else self._frames.read(final)

    def _put_last_frames(
        self,
        frames: np.ndarray,
        ended: np.ndarray,
        info: Mapping[Any, Any],
        last: UncheckedFrames | None,
    ) -> np.ndarray:
        """Puts the ended episodes' last observations in `frames`, and returns which were lost.

        A lost one repeats the frame before it, as padding does. Only a step that terminates is
        stored with that: its reward counts, and nothing bootstraps from it.
        """
        key = final_observation_key(info)
        is_kept = ended & is_given(info, key, len(self))
        if _is_listed(final := info.get(key)):
            is_kept &= np.array([observation is not None for observation in final])
            try:
                for slot in np.flatnonzero(is_kept):
                    frames[slot] = self.env_spec.fields.pack(self._reader.read(final[slot]))
            except ValueError as error:
                raise self._source.refusal(f"in info[{key!r}] {error}") from None
        elif is_kept.any():
            frames[is_kept] = self._frames.checked(last or self._frames.read(final))[is_kept]
        is_lost = ended & ~is_kept
        frames[is_lost] = self._newest_frames[is_lost]
        return is_lost

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """Returns a picture for videos of the first row, whose newest frame this is."""
        if self.env_spec.fields.images or getattr(self._env, "render_mode", None) != "rgb_array":
            return draw_fields(self.env_spec.fields, frame)
        return as_array(self._source.call("render", self._env.render)[0])

    def state(self) -> dict[str, Any]:
        """Returns what decides the next start. `ResumableVector` adds the episodes under way."""
        return {"seed": self._seed, "starts": self._starts}

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        self._seed, self._starts = state["seed"], state["starts"]
        return np.arange(len(self)), self.start()

    def close(self) -> None:
        self._env.close()
