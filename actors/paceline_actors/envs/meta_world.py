"""Meta-World, seen from the `corner2` camera as placed by DrM (Xu et al.)."""

import warnings
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from paceline_actors.config import EnvConfig
from paceline_actors.envs.camera import Camera
from paceline_actors.envs.mujoco_simulator import MujocoSimulator
from paceline_actors.envs.simulator import Outcome
from paceline_replay.action_range import ActionRange

_CAMERA = "corner2"
_CAMERA_POSITION = (0.75, 0.075, 0.7)
_HAND_NUMBERS = 4  # Its position, and how far it is open.


class _QuickState:
    """Gives a task's state to the same bits as its own method, in a quarter of the time."""

    def _get_curr_obs_combined_no_goal(self: Any) -> np.ndarray:
        state = np.zeros(_HAND_NUMBERS + self._obs_obj_max_len)
        gap = self.data.body("rightclaw").xpos - self.data.body("leftclaw").xpos
        state[:3], state[3] = self.get_endeff_pos(), min(np.sqrt(gap.dot(gap)) / 0.1, 1.0)
        objects = state[_HAND_NUMBERS:].reshape(-1, 7)  # A position, then a quaternion.
        positions = self._get_pos_objects().reshape(-1, 3)
        objects[: len(positions), :3] = positions
        objects[: len(positions), 3:] = self._get_quat_objects().reshape(-1, 4)
        return state


class MetaWorld(MujocoSimulator):
    actions = ActionRange(-np.ones(4, np.float32), np.ones(4, np.float32), discrete=False)
    padding = "zero"

    def __init__(self, name: str, config: EnvConfig) -> None:
        super().__init__(config)
        self._name = f"{name}-v3"
        self.env = type(self._name, (_QuickState, ALL_V3_ENVIRONMENTS[self._name]), {})()
        # Meta-World has no public switch for a new, seeded, visible goal at each reset.
        self.env._set_task_called = True
        self.env._partially_observable = False
        del self.env.sawyer_observation_space  # Cached with bounds that clip the goal to zero.
        self.env._freeze_rand_vec = False
        self.env.seeded_rand_vec = True
        self.env.model.camera(_CAMERA).pos = _CAMERA_POSITION
        self.frames_per_second = 1 / self.env.dt
        self._observation = np.zeros(self.env.observation_space.shape)
        self._declare_fields(self.env.model, _CAMERA)

    def reset(self, seed: int, reseed: bool) -> None:
        self.env.seed(seed)  # `reset` ignores its own seed argument.
        self._observation, _ = self.env.reset()
        mujoco.mj_forward(self.env.model, self.env.data)  # Show the new goal in the first frame.

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        self._observation, reward, _, truncated, info = self.env.step(action)
        return Outcome(reward, truncated=truncated, info=info)

    def expert_action(self) -> np.ndarray:
        """What Meta-World's own scripted policy would do now. It reads the simulator's state."""
        from metaworld.policies import ENV_POLICY_MAP

        with warnings.catch_warnings(action="ignore"):  # That its action will be clipped.
            action = ENV_POLICY_MAP[self._name]().get_action(self._observation.copy())
        return np.clip(action, -1, 1)

    def _state(self) -> np.ndarray:
        return self._observation.copy()

    def _proprioception(self) -> np.ndarray:
        return self._observation[:_HAND_NUMBERS].copy()

    def _make_camera(self, number: int, size: int, quality: str) -> Camera:
        return Camera(self.env.model, self.env.data, number, size, quality, mujoco.MjvOption())

    def _upright(self, camera: str, image: np.ndarray) -> np.ndarray:
        return image[::-1, ::-1] if camera.startswith("corner") else image
