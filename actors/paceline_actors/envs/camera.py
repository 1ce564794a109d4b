"""Renders a MuJoCo model at one of three qualities."""

from contextlib import nullcontext
from typing import Any

import mujoco
import numpy as np

from paceline_actors.envs.canvas import Canvas, Tile
from paceline_actors.envs.distractors import Distractors
from paceline_actors.envs.meshes import coarse_meshes
from paceline_actors.render_watch import RenderWatch

PICTURE_SIZE = 256
_MAX_GEOMS = 10_000
_QUALITY = {
    "exact": {},
    "fast": {"shadowsize": 512, "numslices": 18, "numstacks": 10},
    "draft": {"shadowsize": 0, "offsamples": 0, "numslices": 10, "numstacks": 6, "numquads": 1},
}
_MESH_CELL_PIXELS = {"exact": 0.0, "fast": 0.2, "draft": 1.0}  # At a distance of one metre.


class Camera:
    """Has meshes, textures and buffers of its own, within the context of its thread's canvas."""

    def __init__(
        self, model: Any, data: Any, camera: int, size: int, quality: str, options: Any
    ) -> None:
        self.model = model
        self._data = data
        self._options = options
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._view = mujoco.MjvCamera()
        self._view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._view.fixedcamid = camera
        self._scene = mujoco.MjvScene(model, _MAX_GEOMS)
        if quality == "draft":
            self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
            self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False

        changes = [(model.vis.quality, name, value) for name, value in _QUALITY[quality].items()]
        for name in ("offwidth", "offheight"):
            # Only the stock framebuffer size gives the stock pixels, to the last bit.
            stock = getattr(model.vis.global_, name) if quality == "exact" else 0
            changes.append((model.vis.global_, name, max(size, stock)))
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
        for change in changes:
            setattr(*change)
        pixel_metres = np.radians(model.cam_fovy[camera]) / size
        with coarse_meshes(model, _MESH_CELL_PIXELS[quality] * pixel_metres):
            if Canvas.of_thread():
                self._open()
            else:
                with RenderWatch.of_thread().first_frame():
                    self._open()
                    self.draw().image()
        for original in originals:
            setattr(*original)

    def _open(self) -> None:
        self.canvas = Canvas.acquire()
        with self.canvas.current("loading a scene"):
            self._context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._is_open = True

    def draw(self, distractors: Distractors | None = None) -> Tile:
        """Draws the scene as it is now, without waiting for the pixels."""
        everything, scene, view = mujoco.mjtCatBit.mjCAT_ALL, self._scene, self._view
        with distractors.applied_to(scene, view.fixedcamid) if distractors else nullcontext():
            mujoco.mjv_updateScene(
                self.model, self._data, self._options, None, view, everything, scene
            )
        with self.canvas.current("drawing a frame"):
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
            mujoco.mjr_render(self._viewport, scene, self._context)
            return self.canvas.add_tile(self._context, self._viewport.width)

    def reload_terrain(self) -> None:
        for field in range(self.model.nhfield):
            with self.canvas.current("loading a terrain"):
                mujoco.mjr_uploadHField(self.model, self._context, field)

    def close(self) -> None:
        self._is_open = False
        # Freed under another context, its buffers' numbers would delete that one's.
        with self.canvas.current("freeing a scene"):
            self._context.free()
        self.canvas.release()

    def __del__(self) -> None:
        if getattr(self, "_is_open", False) and self.canvas.is_open:
            self.close()
