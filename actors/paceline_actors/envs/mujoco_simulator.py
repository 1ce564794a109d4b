"""What DeepMind Control, Meta-World and LIBERO share: cameras on a MuJoCo model."""

import atexit
import weakref
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from paceline_actors.config import EnvConfig
from paceline_actors.envs.camera import PICTURE_SIZE, Camera
from paceline_actors.envs.distractors import Distractors
from paceline_actors.envs.simulator import Simulator, square_image, to_frame
from paceline_base.errors import InputError
from paceline_replay.fields import Field, Fields, Vector

_open: weakref.WeakSet["MujocoSimulator"] = weakref.WeakSet()


def _close_all() -> None:
    for simulator in list(_open):
        simulator.close()


class MujocoSimulator(Simulator):
    def __init__(self, config: EnvConfig) -> None:
        self._config = config
        self._image = square_image(config)
        self._cameras: dict[tuple[str, int, str], Camera] = {}
        self._distractors: Distractors | None = None  # Those of the episode under way.

    def _declare_fields(self, model: Any, *usual_cameras: str) -> None:
        """A subclass calls it once it can give `_state` and `_proprioception`."""
        config, names = self._config, [model.camera(n).name or str(n) for n in range(model.ncam)]
        known = {str(number): name for number, name in enumerate(names)} | {n: n for n in names}
        for asked in config.cameras:
            if asked not in known:
                raise InputError(f"There is no camera {asked!r}. This task has {', '.join(names)}.")
        self._shown = [known[asked] for asked in config.cameras or usual_cameras]
        if len(set(self._shown)) < len(self._shown):
            raise InputError("env.cameras names one camera twice. Keep one.")
        self._camera_numbers = {name: number for number, name in enumerate(names)}
        self._observed = [] if config.pixels is False else self._shown
        vectors = {name: Vector(len(values)) for name, values in self._vectors().items()}
        images = dict.fromkeys(self._observed, self._image)
        self._named_fields: dict[str, Field] = {**images, **vectors}
        self.fields = Fields(self._named_fields)

    @abstractmethod
    def _state(self) -> np.ndarray:
        """All that the task's own, non-visual observation has."""

    @abstractmethod
    def _proprioception(self) -> np.ndarray:
        """What the body senses of itself, and nothing of objects or goals."""

    @abstractmethod
    def _make_camera(self, number: int, size: int, quality: str) -> Camera: ...

    def _vectors(self) -> dict[str, np.ndarray]:
        if self._config.pixels is False:
            return {"state": self._state()}
        return {"proprio": self._proprioception()} if self._config.proprio else {}

    def _upright(self, camera: str, image: np.ndarray) -> np.ndarray:
        """Turns the image of a camera that is mounted upside down."""
        return image

    def _draw(self, camera: str, size: int, quality: str) -> Callable[[], np.ndarray]:
        """Draws a camera's view now, and returns a function that reads the image."""
        if (key := (camera, size, quality)) not in self._cameras:
            self._cameras[key] = self._make_camera(self._camera_numbers[camera], size, quality)
            # Contexts must go before EGL's own exit handler, which the first one registers.
            _open.add(self)
            atexit.unregister(_close_all)
            atexit.register(_close_all)
        tile = self._cameras[key].draw(self._distractors)
        return lambda: self._upright(camera, tile.image())

    def begin_observation(self) -> Callable[[], dict[str, np.ndarray]]:
        config, others = self._config, self._other_fields()
        size = config.size * config.supersample
        drawn = {camera: self._draw(camera, size, config.render) for camera in self._observed}
        return lambda: {c: to_frame(read(), self._image) for c, read in drawn.items()} | others

    def _other_fields(self) -> dict[str, np.ndarray]:
        """Returns the value of each field that is no image."""
        return self._vectors()

    def observe(self) -> dict[str, np.ndarray]:
        return self.begin_observation()()

    def picture(self) -> np.ndarray:
        quality = "draft" if self._config.render == "draft" else "fast"
        drawn = [self._draw(camera, PICTURE_SIZE, quality) for camera in self._shown]
        return np.hstack([read() for read in drawn])

    def _close_cameras(self) -> None:
        while self._cameras:
            self._cameras.popitem()[1].close()

    def close(self) -> None:
        self._close_cameras()
        _open.discard(self)
