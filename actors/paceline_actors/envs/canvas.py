"""A thread's one OpenGL context, and the framebuffers in which its cameras' frames are gathered.

On a GPU every switch of context and every read-back interrupts the learner. So frames are copied
side by side as tiles, which costs no wait, and all are read back in one call. Each frame is first
drawn where a lone one would be: drawn straight into a tile, some of its pixels round otherwise.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mujoco import gl_context
from OpenGL import GL

from paceline_actors.render_watch import RenderWatch

_SHEET_PIXELS = 4096  # The height of a column of tiles, which every OpenGL 4 driver allows.
_of_thread = threading.local()


class Tile:
    """Holds a drawn frame, which is read back once it or a frame beside it is needed."""

    def __init__(self, sheet: "_Sheet") -> None:
        self._sheet = sheet
        self.pixels: np.ndarray | None = None

    def image(self) -> np.ndarray:
        """Returns the (H, W, 3) uint8 frame, with its top row first."""
        if self.pixels is None:
            self._sheet.read_back()
        assert self.pixels is not None
        return self.pixels[::-1]


class _Sheet:
    """A framebuffer that holds a column of square tiles of one size."""

    def __init__(self, canvas: "Canvas", size: int) -> None:
        self._canvas, self._size, self._capacity = canvas, size, _SHEET_PIXELS // size
        self._unread: list[Tile] = []
        self._framebuffer = GL.glGenFramebuffers(1)
        GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, colours := GL.glGenRenderbuffers(1))
        GL.glRenderbufferStorage(GL.GL_RENDERBUFFER, GL.GL_RGBA8, size, size * self._capacity)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._framebuffer)
        GL.glFramebufferRenderbuffer(
            GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_RENDERBUFFER, colours
        )

    def add(self, drawn: Any) -> Tile:
        """Copies the frame that this `MjrContext` has just drawn into the next tile."""
        if len(self._unread) == self._capacity:
            self.read_back()
        GL.glDisable(GL.GL_SCISSOR_TEST)  # MuJoCo leaves it on, and it would clip the copy.
        source = drawn.offFBO
        if drawn.offSamples:  # Resolved just as MuJoCo's own read-back does it.
            self._copy(source, source := drawn.offFBO_r, 0)
        self._copy(source, self._framebuffer, len(self._unread) * self._size)
        self._unread.append(Tile(self))
        return self._unread[-1]

    def _copy(self, source: int, target: int, bottom_row: int) -> None:
        size = self._size
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, source)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target)
        corners = (0, 0, size, size, 0, bottom_row, size, bottom_row + size)
        GL.glBlitFramebuffer(*corners, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST)

    def read_back(self) -> None:
        tiles, self._unread, size = self._unread, [], self._size
        frames = np.empty((len(tiles), size, size, 3), np.uint8)
        with self._canvas.current("reading frames back"):
            GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._framebuffer)
            GL.glPixelStorei(GL.GL_PACK_ALIGNMENT, 1)
            GL.glReadPixels(0, 0, size, len(tiles) * size, GL.GL_RGB, GL.GL_UNSIGNED_BYTE, frames)
        self._canvas.read_backs += 1
        for tile, pixels in zip(tiles, frames, strict=True):
            tile.pixels = pixels


class Canvas:
    """The context that all cameras of a thread share. It is freed when the last one releases it."""

    def __init__(self) -> None:
        self._watch = RenderWatch.of_thread()
        self._gl = gl_context.GLContext(1, 1)  # Nothing is drawn in its own window.
        self._sheets: dict[int, _Sheet] = {}
        self._cameras = 0
        self.read_backs = 0

    @staticmethod
    def of_thread() -> "Canvas | None":
        canvas = getattr(_of_thread, "canvas", None)
        return canvas if canvas is not None and canvas.is_open else None

    @classmethod
    def acquire(cls) -> "Canvas":
        canvas = _of_thread.canvas = cls.of_thread() or cls()
        canvas._cameras += 1
        return canvas

    @property
    def is_open(self) -> bool:
        return bool(getattr(self._gl, "_context", None))

    @contextmanager
    def current(self, activity: str) -> Iterator[None]:
        """Makes this context current, and watches the block for a stall.

        Every GL call belongs in one, since a user's environment may have a context of its own.
        """
        with self._watch.during(activity):
            self._gl.make_current()
            yield

    def add_tile(self, drawn: Any, size: int) -> Tile:
        """Keeps the square frame that this `MjrContext` has just drawn."""
        if size not in self._sheets:
            self._sheets[size] = _Sheet(self, size)
        return self._sheets[size].add(drawn)

    def release(self) -> None:
        self._cameras -= 1
        if not self._cameras:
            with self._watch.during("freeing its context"):
                self._gl.free()
            del self._watch  # Its guard process ends with its last user.
