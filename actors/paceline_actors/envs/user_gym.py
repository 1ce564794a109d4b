"""Sets up, resets and steps one of the user's own Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import AddRenderObservation

from paceline_actors.envs.gl_on_demand import GlOnDemand
from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.gym_actions import action_range
from paceline_actors.envs.gym_observations import FieldReader, leaves
from paceline_actors.envs.gym_source import GymSource
from paceline_actors.envs.gym_wrappers import WrapperCheck, tap_score
from paceline_actors.envs.simulator import SingleEnv, as_array
from paceline_actors.media import draw_fields
from paceline_base.errors import InputError


def _copied(observation: Any) -> Any:
    """Returns a copy of an observation, with any tensors in it as arrays."""
    if isinstance(observation, np.ndarray):
        return observation.copy()
    if isinstance(observation, Mapping):
        return {key: _copied(part) for key, part in observation.items()}
    if isinstance(observation, tuple | list):
        return list(map(_copied, observation))
    return observation if np.isscalar(observation) else as_array(observation).copy()


class _ByteFrames(gymnasium.Wrapper):
    """Renders uint8 frames where the environment renders floats from 0 to 1, as MinAtar does."""

    def __init__(self, env: gymnasium.Env, gl: GlOnDemand) -> None:
        super().__init__(env)
        self._gl = gl

    def render(self) -> Any:
        with self._gl.drawing():
            frame: Any = self.env.render()
        if not (isinstance(frame, np.ndarray) and frame.dtype.kind == "f"):
            return frame
        if not 0 <= frame.min() <= frame.max() <= 1:
            raise ValueError(
                f"it drew floats from {frame.min():g} to {frame.max():g}. Give uint8, or floats "
                "from 0 to 1"
            )
        return (255 * frame).round().astype(np.uint8)


class UserGym(SingleEnv):
    """Is called by `GymList`, which sets the global generators and checks the results.

    Attributes:
        seed: The seed of the episode under way.
        observation: The newest observation, in the form that the environment gave it.
    """

    def __init__(self, source: GymSource) -> None:
        self.source, self._task, self._config = source, source.task, source.config
        self._call, self._gl = source.call, source.gl
        self.env = source.env
        sees_an_image = any(leaf.image_shape for leaf in leaves(self.env.observation_space))
        if self._config.pixels and not sees_an_image:
            with self._gl.watching():
                self.env = self._rendered()
        self._wrapper_check: WrapperCheck | None = WrapperCheck(self.env, self._task)
        self.score_tap = tap_score(self.env)
        self.own_module = type(self.env.unwrapped).__module__
        self.found_gl = self._gl.was_needed and not self._gl.problem
        self.frames_per_second = self.env.metadata.get("render_fps") or 30.0
        self.action_space = self.env.action_space
        self.actions = action_range(self.action_space, self._task)
        self.reader = FieldReader(self.env.observation_space, self._config, self._task)
        self.fields, self.warnings = self.reader.fields, self.reader.warnings
        self.seed = 0
        self.observation: Any = None
        self._seeded_states: list[tuple[Any, Any]] = []

    def _rendered(self) -> Any:
        """Returns the environment wrapped to observe its rendered frames, and with `env.proprio`
        its own observation too."""
        if self.env.render_mode != "rgb_array":
            if "rgb_array" not in self.env.metadata.get("render_modes", ()):
                raise InputError(
                    f"env.pixels=true needs the render mode rgb_array, which {self._task} lacks. "
                    "Drop it, to learn from what the environment observes."
                )
            self.env.close()
            self.env = self.source.make(render_mode="rgb_array")
        # The wrapper resets it with no seed, and Gymnasium's MuJoCo aims its camera at that state.
        self._call("reset", self.env.reset, seed=0)
        return self._call(
            "render",
            AddRenderObservation,
            _ByteFrames(self.env, self._gl),
            not self._config.proprio,
        )

    def seed_global_draws(self) -> None:
        """Seeds the global generators and the spaces from the episode's seed."""
        self.source.random = GlobalRandom(self.seed)
        # Apart from `seed`, which gives the environment's own generator the same stream.
        both = spaces.Tuple([self.env.action_space, self.env.observation_space])
        both[0].seed(self.seed + 1)
        both[1].seed(self.seed + 2)
        generators = [leaf.space.np_random.bit_generator for leaf in leaves(both)]
        self._seeded_states = [(generator, generator.state) for generator in generators]

    @property
    def has_sampled_a_space(self) -> bool:
        return any(generator.state != state for generator, state in self._seeded_states)

    def reset(self, seed: int) -> None:
        if self.score_tap:
            self.score_tap.take()
        self.observation = _copied(self.source.results(self.env.reset(seed=seed), 2)[0])

    def step(self, action: Any) -> tuple[Any, Any, Any, Mapping[Any, Any] | None]:
        """Keeps the observation, and returns the reward, the two flags and `info` unchecked."""
        result = self.env.step(action)
        if type(result) is not tuple or len(result) != 5:
            self.source.results(result, 5)
        observation, reward, terminated, truncated, info = result
        # The next environment may write into the same buffer or dictionary.
        self.observation = _copied(observation)
        if type(info) is not dict and not isinstance(info, Mapping | None):
            raise self.source.refusal(f"the info {info!r:.60}, which is not a dictionary")
        if self._wrapper_check:
            self._wrapper_check.after_first_step()
            self._wrapper_check = None
        return reward, terminated, truncated, dict(info) if info else None

    def picture(self) -> np.ndarray:
        """Returns a picture for videos: the observation's one image as it came, or else a drawing
        of the images or numbers that the agent sees."""
        leaf = self.reader.leaves[0]
        if not leaf.path and self.fields.lone_uint8_image and leaf.image_shape[2] in (1, 3):  # type: ignore[index]
            image = np.atleast_3d(leaf.channels_last(as_array(self.observation)))
            return np.broadcast_to(image, (*image.shape[:2], 3)).copy()
        if not self.fields.images and self.env.render_mode == "rgb_array":
            return np.array(self._call("render", _ByteFrames(self.env, self._gl).render))
        return draw_fields(self.fields, self.fields.pack(self.reader.read(self.observation)))

    def close(self) -> None:
        self.env.close()
