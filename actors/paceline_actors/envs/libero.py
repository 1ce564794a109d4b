"""LIBERO (Liu et al., 2023): a Panda arm that is told what to do, from fixed initial states."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from paceline_actors.config import EnvConfig
from paceline_actors.envs.camera import Camera
from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.libero_names import libero_name, published_instruction
from paceline_actors.envs.mujoco_simulator import MujocoSimulator
from paceline_actors.envs.simulator import Outcome
from paceline_base.errors import InputError
from paceline_replay.action_range import ActionRange
from paceline_replay.fields import INSTRUCTION, Fields

_CAMERAS = ("agentview", "robot0_eye_in_hand")
_SETTLING_STEPS = 5  # An initial state leaves objects a little above the table.


class Libero(MujocoSimulator):
    """Images are upright, where LIBERO's own are upside down. Success ends an episode."""

    actions = ActionRange(-np.ones(7, np.float32), np.ones(7, np.float32), discrete=False)
    frames_per_second = 20.0
    time_limit_frames = 600

    def __init__(self, name: str, config: EnvConfig) -> None:
        super().__init__(config)
        suite = name.partition("/")[0]
        with redirect_stdout(sys.stderr), GlobalRandom(0).installed():  # It prints, and draws.
            from libero.libero import benchmark, get_assets_path
            from libero.libero.envs.env_wrapper import ControlEnv

            if not Path(assets := get_assets_path(), "scenes").is_dir():
                raise InputError(
                    f"LIBERO's assets are not in {assets}, and could not be downloaded from the "
                    "model hub. Copy them there, from libero/libero/assets in LIBERO's repository."
                )
            tasks = benchmark.get_benchmark(suite)()
            place = tasks.get_task_names().index(libero_name(name))
            self._initial_states = tasks.get_task_init_states(place)
            self.env = ControlEnv(
                tasks.get_task_bddl_file_path(place),
                use_camera_obs=False,
                has_offscreen_renderer=False,
                hard_reset=False,
                ignore_done=True,
            )
        self._model, self._data = self.env.sim.model._model, self.env.sim.data._data
        self._observation: dict[str, Any] = self.env.env._get_observations()
        words = published_instruction(libero_name(name))
        if config.bddl_instruction:
            words = self.env.language_instruction
        self._instruction = INSTRUCTION.encode(words)
        self._start: int | None = None
        self._declare_fields(self._model, *_CAMERAS)
        self.fields = Fields({**self._named_fields, "instruction": INSTRUCTION})

    def choose_start(self, number: int | None) -> None:
        self._start = number

    def reset(self, seed: int, reseed: bool) -> None:
        start = (seed if self._start is None else self._start) % len(self._initial_states)
        # Where the furniture stands is drawn anew at a reset, and is no part of a state.
        with GlobalRandom(start).installed():
            self.env.env.reset()
        self.env.set_init_state(self._initial_states[start])
        for _ in range(_SETTLING_STEPS):
            self.advance(np.zeros(self.actions.size), 0)

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        self._observation = self.env.step(action)[0]
        success = bool(self.env.check_success())
        return Outcome(float(success), terminated=success, info={"success": success})

    def _other_fields(self) -> dict[str, np.ndarray]:
        return super()._other_fields() | {"instruction": self._instruction}

    def _state(self) -> np.ndarray:
        return np.append(self._proprioception(), self._observation["object-state"])

    def _proprioception(self) -> np.ndarray:
        seen = self._observation
        return np.append(seen["robot0_joint_pos"], seen["robot0_gripper_qpos"])

    def _make_camera(self, number: int, size: int, quality: str) -> Camera:
        options = mujoco.MjvOption()
        options.geomgroup[0] = 0  # The shapes that collide, which the visible ones cover.
        return Camera(self._model, self._data, number, size, quality, options)
