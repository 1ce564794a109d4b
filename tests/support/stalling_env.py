"""An environment that draws with Paceline's real camera, whose OpenGL calls can be made to hang."""

import ctypes
import time
import traceback
from pathlib import Path

import gymnasium
import numpy as np


def _deadlock(library):
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        library.pthread_mutex_lock(mutex)


HANGS = {
    "sleep": lambda: time.sleep(10**6),  # A signal interrupts it.
    "driver": lambda: _deadlock(ctypes.CDLL(None)),  # Other threads go on, as under PyOpenGL.
    "whole": lambda: _deadlock(ctypes.PyDLL(None)),  # No thread goes on, as under MjrContext.
}


def plant_hangs(folder, *hangs):
    """Each hang is "CALLER.KIND": the module from which a frame is asked for, and a key of `HANGS`.
    It happens once, in whichever process gets there first."""
    folder.mkdir()
    for number, hang in enumerate(hangs):
        (folder / f"{number}.{hang}").touch()
    return folder


def _hang_if_planted(folder):
    for file in sorted(Path(folder).iterdir()):
        _, caller, kind = file.name.split(".")
        if any(Path(frame.filename).stem == caller for frame in traceback.extract_stack()):
            file.unlink()
            HANGS[kind]()


class Stalling(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (24, 24, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, hangs):
        import mujoco
        from OpenGL import GL

        from paceline_actors.envs.camera import Camera

        def read_pixels(*arguments, read=GL.glReadPixels):
            _hang_if_planted(hangs)
            return read(*arguments)

        GL.glReadPixels = read_pixels
        model = mujoco.MjModel.from_xml_string(
            '<mujoco><worldbody><geom size="1"/><camera pos="0 0 4"/></worldbody></mujoco>'
        )
        mujoco.mj_forward(model, data := mujoco.MjData(model))
        self._camera = Camera(model, data, 0, 24, "draft", mujoco.MjvOption())

    def reset(self, **_):
        return self._camera.draw().image().copy(), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}

    def close(self):
        self._camera.close()


class RendersItself(gymnasium.Env):
    """Loads MuJoCo, and has a `render` of its own, as Gymnasium's MuJoCo tasks do."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, hangs, render_mode=None):
        import mujoco  # noqa: F401

        self._hangs, self.render_mode = hangs, render_mode

    def reset(self, **_):
        return np.zeros(1, np.float32), {}

    def render(self):
        _hang_if_planted(self._hangs)
        return np.zeros((24, 24, 3), np.uint8)


gymnasium.register("Stalling-v0", Stalling, max_episode_steps=20, disable_env_checker=True)
gymnasium.register("RendersItself-v0", RendersItself)
