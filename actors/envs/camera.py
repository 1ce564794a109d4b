"""Renders a MuJoCo model at one of three qualities."""

from typing import Any

import mujoco
import numpy as np

from actors.envs.meshes import coarse_meshes

PICTURE_SIZE = 256
_MAX_GEOMS = 10_000
_QUALITY = {
    "exact": {},
    "fast": {"shadowsize": 512, "numslices": 18, "numstacks": 10},
    "draft": {"shadowsize": 0, "offsamples": 0, "numslices": 10, "numstacks": 6, "numquads": 1},
}
_MESH_CELL_PIXELS = {"exact": 0.0, "fast": 0.2, "draft": 1.0}  # At a distance of one metre.


class Camera:
    """Makes its own GL context current for each image, so that cameras can share a thread."""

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
        self._gl = mujoco.GLContext(model.vis.global_.offwidth, model.vis.global_.offheight)
        self._gl.make_current()
        pixel_metres = np.radians(model.cam_fovy[camera]) / size
        with coarse_meshes(model, _MESH_CELL_PIXELS[quality] * pixel_metres):
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        for original in originals:
            setattr(*original)

    def render(self) -> np.ndarray:
        self._gl.make_current()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self.model, self._data, self._options, None, self._view, everything, self._scene
        )
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        image = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(image, None, self._viewport, self._context)
        return image[::-1]

    def reload_terrain(self) -> None:
        for field in range(self.model.nhfield):
            self._gl.make_current()
            mujoco.mjr_uploadHField(self.model, self._context, field)

    def close(self) -> None:
        # Freed under another context, its buffers' numbers would delete another camera's.
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def __del__(self) -> None:
        if getattr(getattr(self, "_gl", None), "_context", None) and hasattr(self, "_context"):
            self.close()
