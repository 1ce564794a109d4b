"""What DeepMind Control and Meta-World share: cameras on a MuJoCo model."""

import atexit
import weakref
from abc import abstractmethod

import numpy as np

from actors.config import EnvConfig
from actors.envs.camera import PICTURE_SIZE, Camera
from actors.envs.simulator import Simulator, to_frame

_open: weakref.WeakSet["MujocoSimulator"] = weakref.WeakSet()


def _close_all() -> None:
    for simulator in list(_open):
        simulator.close()


class MujocoSimulator(Simulator):
    discrete = False

    def __init__(self, config: EnvConfig) -> None:
        self._config = config
        self._cameras: dict[tuple[int, str], Camera] = {}

    @abstractmethod
    def _make_camera(self, size: int, quality: str) -> Camera: ...

    def _render(self, size: int, quality: str) -> np.ndarray:
        if (size, quality) not in self._cameras:
            self._cameras[size, quality] = self._make_camera(size, quality)
            # Contexts must go before EGL's own exit handler, which the first one registers.
            _open.add(self)
            atexit.unregister(_close_all)
            atexit.register(_close_all)
        return self._cameras[size, quality].render()

    def frame(self) -> np.ndarray:
        return to_frame(self._render(self._config.size, self._config.render), self._config)

    def picture(self) -> np.ndarray:
        quality = "draft" if self._config.render == "draft" else "fast"
        return np.ascontiguousarray(self._render(PICTURE_SIZE, quality))

    def _close_cameras(self) -> None:
        while self._cameras:
            self._cameras.popitem()[1].close()

    def close(self) -> None:
        self._close_cameras()
        _open.discard(self)
