"""Finds an OpenGL back end that works on this machine. A broken one can crash the process that
tries it, so each is tried in a child."""

import functools
import importlib
import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from paceline_actors.render_watch import once_more_after_a_stall, stall_patience_seconds
from paceline_base.errors import InputError

INSTALL_COMMAND = "sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri libosmesa6"
EGL_DEVICE_VARIABLE = "MUJOCO_EGL_DEVICE_ID"
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "software")
_LISTING_TIMEOUT_SECONDS = 120
_TRIAL_TIMEOUT_SECONDS = 600  # It may wait for its turn behind all of a node's actors.
_TRIAL = """
import mujoco
from paceline_actors.render_watch import RenderWatch
model = mujoco.MjModel.from_xml_string(
    '<mujoco><visual><quality shadowsize="0"/></visual>'
    '<worldbody><geom size="1"/></worldbody></mujoco>')
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with RenderWatch.of_thread().first_frame(), mujoco.Renderer(model, 16, 16) as renderer:
    renderer.update_scene(data)
    assert renderer.render().any(), "the image is black"
    from OpenGL import GL
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""


@dataclass(frozen=True)
class GlBackend:
    name: str
    renderer: str

    def __str__(self) -> str:
        software = any(word in self.renderer.lower() for word in _SOFTWARE_RENDERERS)
        return f"{self.name}, {'software' if software else 'hardware'}: {self.renderer}"


@functools.cache
def egl_variables() -> dict[str, str]:
    """What makes MuJoCo render on the first GPU of `CUDA_VISIBLE_DEVICES`, which it ignores."""
    if EGL_DEVICE_VARIABLE in os.environ or not os.environ.get("CUDA_VISIBLE_DEVICES"):
        return {}
    command = [sys.executable, "-P", str(Path(__file__).with_name("egl_devices.py"))]
    try:
        number = subprocess.check_output(
            command,
            stderr=subprocess.DEVNULL,
            timeout=_LISTING_TIMEOUT_SECONDS,
        )
    except subprocess.SubprocessError:  # Then EGL is broken, which its own trial will explain.
        return {}
    return {EGL_DEVICE_VARIABLE: number.decode().strip()} if number else {}


def _try_backend(name: str, variables: dict[str, str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [sys.executable, "-P", "-c", _TRIAL],
        env={**variables, **egl_variables(), "MUJOCO_GL": name},
        capture_output=True,
        text=True,
        timeout=_TRIAL_TIMEOUT_SECONDS,
    )


@functools.cache
def probe_gl() -> GlBackend:
    """The first back end that draws an image. `MUJOCO_GL`, if set, is the only one tried."""
    stall_patience_seconds()  # A bad value would pass for a fault of every back end.
    defaults = ["cgl"] if sys.platform == "darwin" else ["egl", "osmesa"]
    failures = []
    for name in [chosen] if (chosen := os.environ.get("MUJOCO_GL")) else defaults:
        try:
            trial = once_more_after_a_stall(functools.partial(_try_backend, name))
        except subprocess.TimeoutExpired:
            failures.append(f"{name}: no answer")
            continue
        if trial.returncode == 0:
            return GlBackend(name, trial.stdout.strip())
        reason = trial.stderr.strip().rpartition("\n")[2] or f"exit code {trial.returncode}"
        failures.append(f"{name}: {reason}")
    advice = "Unset MUJOCO_GL, or run" if chosen else "On Debian or Ubuntu, run"
    raise InputError(f"MuJoCo cannot render ({'; '.join(failures)}). {advice}: {INSTALL_COMMAND}")


def prepare_gl() -> None:
    """Makes MuJoCo use a back end that works. Call it before this process first renders."""
    if is_our_choice := "MUJOCO_GL" not in os.environ:
        os.environ["MUJOCO_GL"] = probe_gl().name
    if os.environ["MUJOCO_GL"].lower() == "egl":
        os.environ.update(egl_variables())
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa would start a thread per core.
    # Both bundle LLVM: loading Mesa first makes the import of triton a segfault.
    if importlib.util.find_spec("triton") is not None:
        importlib.import_module("triton")
    # A user's script may have imported MuJoCo first, which then chose a back end with a window.
    if is_our_choice and (contexts := sys.modules.get("mujoco.gl_context")):
        importlib.reload(contexts)
