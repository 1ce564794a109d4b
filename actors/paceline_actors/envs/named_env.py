"""Shows an environment's stacked frames as the named fields that they hold."""

import string
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from paceline_actors.envs.task_env import TaskEnv
from paceline_replay.fields import Text


class NamedObservations(gymnasium.ObservationWrapper):
    """Several fields make a dictionary. Images are channels first, and the newest step is last."""

    def __init__(self, env: TaskEnv) -> None:
        super().__init__(env)
        self.env_spec = env.env_spec
        by_name = {name: self._space(name) for name in self.env_spec.fields}
        self.observation_space = spaces.Dict(by_name) if len(by_name) > 1 else by_name.popitem()[1]

    def _space(self, name: str) -> spaces.Space:
        fields = self.env_spec.fields
        if isinstance(field := fields[name], Text):
            return spaces.Text(field.max_bytes, min_length=0, charset=string.printable)
        shape = fields.stacked_shape(name, self.env_spec.frame_stack)
        if field.dtype == "uint8":
            return spaces.Box(0, 255, shape, np.uint8)
        return spaces.Box(-np.inf, np.inf, shape, np.float32)

    def observation(self, observation: np.ndarray) -> Any:
        fields = self.env_spec.fields
        values = {
            name: Text.decode(batch[0]) if isinstance(fields[name], Text) else batch[0]
            for name, batch in fields.by_name(fields.unpack(observation[None])).items()
        }
        return values if len(values) > 1 else values.popitem()[1]
