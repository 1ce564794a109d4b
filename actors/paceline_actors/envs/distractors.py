"""Changes how a MuJoCo scene looks, and nothing of how it behaves.

Only the abstract scene that is about to be drawn is changed, so physics cannot notice. A look
follows from the episode's seed and its number of frames alone, and so is the same at any size.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

_COLOUR_SHIFT = 0.3  # The largest change in each of red, green and blue, which run from 0 to 1.
_MATERIALS_OWN_COLOUR = (0.5, 0.5, 0.5, 1.0)  # MuJoCo's default, which leaves it to the material.
_COLOURED_PARTS = ("geom", "site", "tendon", "skin")

# The camera only rises, since several are so near the floor that they would sink through it.
_PITCH_YAW_ROLL_DEGREES = ((-15, -20, -10), (0, 20, 10))
_DISTANCE_FACTORS = (0.9, 1.25)

_RECTANGLES = 60
_HALF_SIDES = (0.1, 0.6)  # This and the speed are in half-widths of the view.
_BRIGHTEST = 0.7  # The scene's lights add up to more than 1.
_LARGEST_SPEED_PER_FRAME = 0.02
_LARGEST_TURN_RADIANS_PER_FRAME = 0.02
_WRAP_AT = 1 + np.sqrt(2) * _HALF_SIDES[1]  # A rectangle has left the view wholly by then.
_DEPTH_SHARES = (0.9, 0.6)  # Of the far clipping plane's distance, for the first and the last.
_GROUND_OPACITY = 0.3  # The ground fills some views, and shows a runner's speed in others.
_GROUND_TYPES = (mujoco.mjtGeom.mjGEOM_PLANE.value, mujoco.mjtGeom.mjGEOM_HFIELD.value)


class Colours:
    """Shifts the colour of each material, and of each part that has a colour of its own."""

    def __init__(self, model: Any, rng: np.random.Generator) -> None:
        self._shifts = {}
        for part in ("mat", *_COLOURED_PARTS):
            colours = getattr(model, f"{part}_rgba")
            shifts = rng.uniform(-_COLOUR_SHIFT, _COLOUR_SHIFT, (len(colours), 3))
            if part != "mat":
                has_material = getattr(model, f"{part}_matid") >= 0
                shifts[has_material & (colours == _MATERIALS_OWN_COLOUR).all(1)] = 0
            self._shifts[f"{part}_rgba"] = shifts

    @contextmanager
    def painted(self, model: Any) -> Iterator[None]:
        """Within it the model has the shifted colours. It has its own again afterwards."""
        originals = {name: getattr(model, name).copy() for name in self._shifts}
        try:
            for name, shifts in self._shifts.items():
                getattr(model, name)[:, :3] = (originals[name][:, :3] + shifts).clip(0, 1)
            yield
        finally:
            for name, original in originals.items():
                getattr(model, name)[:] = original


class Viewpoints:
    """Swings each camera around the point that it looks at, rolls it, and changes its distance."""

    def __init__(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        angles = rng.uniform(*_PITCH_YAW_ROLL_DEGREES, (model.ncam, 3))
        self._turns = Rotation.from_euler("XYZ", angles, degrees=True).as_matrix()
        self._distance_factors = rng.uniform(*_DISTANCE_FACTORS, model.ncam)
        # That point is as far ahead as the bodies' centre of mass is when the episode begins.
        backward = data.cam_xmat.reshape(-1, 3, 3)[:, :, 2]
        self._distances = ((data.cam_xpos - data.subtree_com[0]) * backward).sum(1).clip(min=0)

    def move(self, scene: Any, camera: int) -> None:
        distance = self._distances[camera]
        for eye in scene.camera:
            target = eye.pos + distance * eye.forward
            _, up, backward = (_axes_of(eye) @ self._turns[camera]).T
            eye.pos = target + self._distance_factors[camera] * distance * backward
            eye.forward, eye.up = -backward, up


class Background:
    """Coloured rectangles that drift and turn behind the scene, and show through its ground."""

    def __init__(self, rng: np.random.Generator) -> None:
        count = 1 + _RECTANGLES
        self._colours = np.ones((count, 4), np.float32)
        self._colours[:, :3] = rng.uniform(0, _BRIGHTEST, (count, 3))
        least, most = np.log(_HALF_SIDES)
        self._half_sides = np.exp(rng.uniform(least, most, (count, 2)))
        self._half_sides[0] = 2 * _WRAP_AT + 2  # The first fills the view, wherever it has drifted.
        self._places = rng.uniform(-_WRAP_AT, _WRAP_AT, (count, 2))
        self._speeds = _LARGEST_SPEED_PER_FRAME * rng.uniform(-1, 1, (count, 2))
        self._angles = rng.uniform(0, np.pi, count)
        self._turn_rates = _LARGEST_TURN_RADIANS_PER_FRAME * rng.uniform(-1, 1, count)

    def add_to(self, scene: Any, frame: int) -> None:
        scene.flags[mujoco.mjtRndFlag.mjRND_SKYBOX] = False  # It is nearer than some rectangles.
        for geom in scene.geoms[: scene.ngeom]:
            if geom.type in _GROUND_TYPES:
                geom.rgba[3] *= _GROUND_OPACITY
        eye, count = scene.camera[0], len(self._colours)
        depths = eye.frustum_far * np.linspace(*_DEPTH_SHARES, count)[:, None]
        half_widths, axes = depths * eye.frustum_top / eye.frustum_near, _axes_of(eye)
        places = (self._places + frame * self._speeds + _WRAP_AT) % (2 * _WRAP_AT) - _WRAP_AT
        positions = eye.pos + np.c_[half_widths * places, -depths] @ axes.T
        sizes = np.c_[half_widths * self._half_sides, 1e-4 * depths]
        angles = (self._angles + frame * self._turn_rates)[:, None]
        turns = (axes @ Rotation.from_euler("z", angles).as_matrix()).reshape(count, 9)
        added = scene.geoms[scene.ngeom : scene.ngeom + count]
        for geom, *looks in zip(added, sizes, positions, turns, self._colours, strict=True):
            mujoco.mjv_initGeom(geom, mujoco.mjtGeom.mjGEOM_BOX, *looks)
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # It then casts no shadow.
            geom.specular = 0
        scene.ngeom += count


def _axes_of(eye: Any) -> np.ndarray:
    """Returns a matrix whose columns point to a camera's right, upward and backward."""
    return np.stack([np.cross(eye.forward, eye.up), eye.up, -eye.forward], 1).astype(float)


class Distractors:
    """Holds one episode's distractors. Each kind has a random stream of its own, so it looks the
    same whichever others are on."""

    def __init__(self, kinds: list[str], seed: int, model: Any, data: Any) -> None:
        rngs = {kind: np.random.default_rng([seed, zlib.crc32(kind.encode())]) for kind in kinds}
        self._model = model
        self._colours = Colours(model, rngs["colours"]) if "colours" in rngs else None
        self._viewpoints = Viewpoints(model, data, rngs["camera"]) if "camera" in rngs else None
        self._background = Background(rngs["background"]) if "background" in rngs else None
        self.frame = 0  # Simulator frames since the episode began.

    @contextmanager
    def applied_to(self, scene: Any, camera: int) -> Iterator[None]:
        """Update the scene within it, and draw the scene after it."""
        with self._colours.painted(self._model) if self._colours else nullcontext():
            yield
        if self._viewpoints:
            self._viewpoints.move(scene, camera)
        if self._background:
            self._background.add_to(scene, self.frame)
