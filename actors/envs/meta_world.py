"""Meta-World, seen from the `corner2` camera as placed by DrM (Xu et al.)."""

import warnings

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from actors.config import EnvConfig
from actors.envs.camera import Camera
from actors.envs.mujoco_simulator import MujocoSimulator
from actors.envs.simulator import Outcome

_CAMERA = "corner2"
_CAMERA_POSITION = (0.75, 0.075, 0.7)


class MetaWorld(MujocoSimulator):
    action_size = 4
    padding = "zero"

    def __init__(self, name: str, config: EnvConfig) -> None:
        super().__init__(config)
        self._name = f"{name}-v3"
        self.env = ALL_V3_ENVIRONMENTS[self._name]()
        # Meta-World has no public switch for a new, seeded, visible goal at each reset.
        self.env._set_task_called = True
        self.env._partially_observable = False
        del self.env.sawyer_observation_space  # Cached with bounds that clip the goal to zero.
        self.env._freeze_rand_vec = False
        self.env.seeded_rand_vec = True
        self.env.model.camera(_CAMERA).pos = _CAMERA_POSITION
        self.frames_per_second = 1 / self.env.dt

    def reset(self, seed: int, reseed: bool) -> None:
        self.env.seed(seed)  # `reset` ignores its own seed argument.
        self._state, _ = self.env.reset()
        mujoco.mj_forward(self.env.model, self.env.data)  # Show the new goal in the first frame.

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        self._state, reward, _, truncated, info = self.env.step(action)
        return Outcome(float(reward), truncated=truncated, success=bool(info["success"]))

    def expert_action(self) -> np.ndarray:
        """What Meta-World's own scripted policy would do now. It reads the simulator's state."""
        from metaworld.policies import ENV_POLICY_MAP

        with warnings.catch_warnings(action="ignore"):  # That its action will be clipped.
            action = ENV_POLICY_MAP[self._name]().get_action(self._state.copy())
        return np.clip(action, -1, 1)

    def _make_camera(self, size: int, quality: str) -> Camera:
        model = self.env.model
        index = model.camera(_CAMERA).id
        return Camera(model, self.env.data, index, size, quality, mujoco.MjvOption())

    def _render(self, size: int, quality: str) -> np.ndarray:
        return super()._render(size, quality)[::-1, ::-1]  # The camera is mounted upside down.
