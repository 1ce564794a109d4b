"""Chooses an OpenGL back end for a user's environment, if it turns out to load MuJoCo,
and then watches its rendering for stalls."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from paceline_actors.gl import prepare_gl
from paceline_actors.render_watch import RenderWatch
from paceline_base.errors import InputError

_READERS_OF_MUJOCO_GL = ("mujoco", "dm_control")


class GlOnDemand:
    """An import hook that finds nothing.

    The choice must precede MuJoCo's import, and may come in the same call as the first rendering.
    Making it for every environment would cost each process a trial of the back ends.
    """

    def __init__(self) -> None:
        self.was_needed = False
        self.problem = ""  # No error yet, since the environment may use MuJoCo without rendering.
        self._is_prepared = False
        self._watch: RenderWatch | None = None  # From the first frame on.

    def find_spec(self, name: str, *_: object) -> None:
        if name in _READERS_OF_MUJOCO_GL and not self.was_needed:
            self.was_needed = True
            self._prepare()

    def _prepare(self) -> None:
        try:
            prepare_gl()
            self._is_prepared = True
        except InputError as error:
            self.problem = str(error)

    @contextmanager
    def watching(self) -> Iterator[None]:
        if "mujoco" in sys.modules:  # Gymnasium reads the choice later, when it first renders.
            self._prepare()
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def drawing(self) -> AbstractContextManager[None]:
        """Returns the context for one call of the environment's `render`."""
        if not self._is_prepared:
            return nullcontext()
        if self._watch is None:
            self._watch = RenderWatch.of_thread()
            return self._watch.first_frame()
        return self._watch.during("drawing a frame")
