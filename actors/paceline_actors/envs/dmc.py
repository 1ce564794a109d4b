"""DeepMind Control: the suite, and `reach_duplo` from the manipulation tasks."""

from typing import Any

import mujoco
import numpy as np
from dm_control import suite

from paceline_actors.config import EnvConfig
from paceline_actors.envs.camera import Camera
from paceline_actors.envs.distractors import Distractors
from paceline_actors.envs.dmc_stepping import ComposerStepper, SuiteStepper
from paceline_actors.envs.mujoco_simulator import MujocoSimulator
from paceline_actors.envs.simulator import Outcome
from paceline_actors.tasks import DMC_TASKS
from paceline_replay.action_range import ActionRange


class DeepMindControl(MujocoSimulator):
    time_limit_frames = 1000  # The LQR tasks have none of their own.

    def __init__(self, name: str, config: EnvConfig) -> None:
        super().__init__(config)
        if name == "reach_duplo":
            from dm_control import manipulation

            # The same scene and rewards as `reach_duplo_vision`, without a second rendering.
            self._env = manipulation.load("reach_duplo_features", seed=0)
            self._random = self._env.random_state
            self._stepper: SuiteStepper | ComposerStepper = ComposerStepper(self._env)
            camera = "front_close"
        else:
            # A fixed seed here: LQR draws its model at load, and all actors must get the same.
            domain, task = DMC_TASKS[name]
            self._env = suite.load(domain, task, task_kwargs={"random": 0})
            self._random = self._env.task.random
            self._stepper = SuiteStepper(self._env)
            camera = "2" if domain == "quadruped" else "0"
        if self.physics.model.nhfield:
            # At each reset dm_control would upload the terrain for a renderer of its own. It takes
            # its context to be current still, and so would overwrite another camera's terrain.
            self.physics._make_rendering_contexts = lambda: None
        spec = self._env.action_spec()
        self.frames_per_second = 1 / self._env.control_timestep()
        bounded = np.abs(spec.maximum) < mujoco.mjMAXVAL
        low, high = np.where(bounded, spec.minimum, -1.0), np.where(bounded, spec.maximum, 1.0)
        self.actions = ActionRange(low, high, discrete=False)
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        if config.pixels is False:
            self._stepper.reset()
        self._declare_fields(self.physics.model.ptr, camera)

    @property
    def physics(self) -> Any:
        return self._env.physics

    def render_with_dm_control(self, size: int, camera: int) -> np.ndarray:
        """Returns dm_control's own (size, size, 3) picture, to compare ours with in benchmarks."""
        vars(self.physics).pop("_make_rendering_contexts", None)
        # dm_control takes its context to be current still, and would draw with our cheap settings.
        context = self.physics.contexts.gl
        with context.make_current() as executor:
            executor.call(context._platform_make_current)
        return self.physics.render(size, size, camera)

    def reset(self, seed: int, reseed: bool) -> None:
        self._random.seed(seed)
        self._stepper.reset()
        for key, camera in self._cameras.items():
            # Manipulation tasks compile a new model for each episode.
            if camera.model is not self.physics.model.ptr:
                self._cameras[key] = self._make_camera(self._camera_numbers[key[0]], *key[1:])
                camera.close()  # Only now, so that the GL context stays.
        for camera in self._cameras.values():
            camera.reload_terrain()
        if kinds := self._config.distractor_kinds:
            model, data = self.physics.model.ptr, self.physics.data.ptr
            self._distractors = Distractors(kinds, seed, model, data)

    def scaled(self, actions: np.ndarray) -> np.ndarray:
        return self._centre + self._radius * actions

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        if self._distractors:
            self._distractors.frame += 1
        return self._stepper.advance(action)

    def _state(self) -> np.ndarray:
        return np.concatenate([*self._stepper.observation().values()], axis=None)

    def _proprioception(self) -> np.ndarray:
        data = self.physics.data
        return np.concatenate([data.actuator_length, data.actuator_velocity])

    def _make_camera(self, number: int, size: int, quality: str) -> Camera:
        options = mujoco.MjvOption()
        options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # As dm_control has it.
        return Camera(self.physics.model.ptr, self.physics.data.ptr, number, size, quality, options)

    def close(self) -> None:
        super().close()
        self.physics.free()
