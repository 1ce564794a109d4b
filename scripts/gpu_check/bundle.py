"""Packs what the check needs into one file, for a GPU machine with no network, and unpacks it.

It imports the standard library alone. Packing needs x86-64 Debian or Ubuntu, whose Redis and OpenGL
loaders it copies. `make gpu-wheels` runs it, with a folder and a version of Python.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

BUNDLE_NAME = "bundle.tar.xz"
MOST_BUNDLE_BYTES = 54 * 10**6
_HERE = Path(__file__).parent
_SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
_GL_LOADERS = ("EGL.so.1", "GLdispatch.so.0", "OpenGL.so.0", "GL.so.1", "GLX.so.0", "GLESv2.so.2")
_EVERY_MACHINES_LIBRARIES = ("libc.", "libm.", "libstdc++.", "libgcc_s.")
_UNUSED = (
    *(f"ray/{part}" for part in ("jars", "rllib", "data", "serve", "tune", "train", "llm")),
    *("ray/dashboard/client", "dm_control/locomotion", "dm_control/suite/dog_assets"),
    "imageio_ffmpeg/binaries/ffmpeg*",
)
# The debugging symbols of these programs would be a tenth of the bundle.
_STRIPPED = (
    *("ray/**/*.so", "ray/core/src/ray/*/raylet", "ray/core/src/ray/*/gcs_server"),
    *(f"{package}/**/*.so" for package in ("lz4", "msgpack", "xxhash", "yaml")),
)
# Where a container's NVIDIA driver, and then the system, name their EGL libraries.
_EGL_VENDOR_FOLDERS = ("/usr/local/nvidia/share/glvnd", "/etc/glvnd", "/usr/share/glvnd")
# Its libraries are for it alone: they must not replace the machine's own in other programs.
_REDIS_LAUNCHER = """#!/bin/sh
folder=$(dirname "$0")/../redis
LD_LIBRARY_PATH=$folder exec "$folder/redis-server" "$@"
"""


def listed_packages(name: str) -> list[str]:
    """Returns the packages that one of the text files beside this module lists."""
    return [line for line in (_HERE / name).read_text().splitlines() if not line.startswith("#")]


def _download(folder: Path, python_version: str, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    command += ["--python-version", python_version, "-d", str(folder)]
    command += ["-c", str(_HERE.parents[1] / "constraints.txt")]
    for glibc in ("1", "2014", "_2_17", "_2_24", "_2_27", "_2_28"):
        command += ["--platform", f"manylinux{glibc}_x86_64"]
    subprocess.run([*command, *arguments], check=True)


def _add_packages(root: Path, wheels: Path) -> None:
    site = root / "site"
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            for entry in archive.infolist():  # `extract` drops the permissions.
                path = Path(archive.extract(entry, site))
                path.chmod(0o755 if entry.is_dir() or entry.external_attr >> 16 & 0o100 else 0o644)
    for path in (path for pattern in _UNUSED for path in site.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    stripped = [path for pattern in _STRIPPED for path in site.glob(pattern)]
    subprocess.run(["strip", *stripped], check=True)
    for program in site.glob("py_spy*.data/scripts/py-spy"):
        program.rename(root / "bin/py-spy").chmod(0o755)


def _add_programs(root: Path) -> None:
    for loader in _GL_LOADERS:
        shutil.copy(_SYSTEM_LIBRARIES / f"lib{loader}", root / "lib")
    redis = shutil.copy(shutil.which("redis-server") or "/usr/bin/redis-server", root / "redis")
    for library in re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", redis], text=True)):
        if not Path(library).name.startswith(_EVERY_MACHINES_LIBRARIES):
            shutil.copy(library, root / "redis")
    (launcher := root / "bin/redis-server").write_text(_REDIS_LAUNCHER)
    launcher.chmod(0o755)


def pack(folder: Path, python_version: str) -> Path:
    """Writes the bundle for a machine with this Python into the folder, and returns its path."""
    with tempfile.TemporaryDirectory() as temporary:
        root, wheels = Path(temporary, "bundle"), Path(temporary, "wheels")
        for part in ("bin", "lib", "redis"):
            (root / part).mkdir(parents=True)
        _add_programs(root)
        _download(wheels, python_version, *listed_packages("wheels.txt"))
        _download(wheels, python_version, "--no-deps", *listed_packages("run_wheels.txt"))
        _add_packages(root, wheels)
        with tarfile.open(packed := Path(temporary, BUNDLE_NAME), "w:xz") as archive:
            archive.add(root, ".")
        if (size := packed.stat().st_size) > MOST_BUNDLE_BYTES:
            sys.exit(f"The bundle would be {size / 1e6:.1f} MB. Add to `_UNUSED` in {__file__}.")
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(packed, folder / BUNDLE_NAME))


def unpack(folder: Path, root: Path) -> dict[str, str]:
    """Unpacks the folder's bundle into `root`, and returns the environment variables to use it."""
    with tarfile.open(folder / BUNDLE_NAME) as archive:
        archive.extractall(root, filter="data")
    variables = {
        name: os.pathsep.join(filter(None, [str(root / part), os.environ.get(name)]))
        for name, part in (("PYTHONPATH", "site"), ("PATH", "bin"), ("LD_LIBRARY_PATH", "lib"))
    }
    vendors = os.pathsep.join(f"{folder}/egl_vendor.d" for folder in _EGL_VENDOR_FOLDERS)
    return {"__EGL_VENDOR_LIBRARY_DIRS": vendors, **os.environ, **variables}


if __name__ == "__main__":
    bundle = pack(Path(sys.argv[1]), sys.argv[2])
    print(f"{bundle}: {bundle.stat().st_size / 1e6:.1f} MB")
