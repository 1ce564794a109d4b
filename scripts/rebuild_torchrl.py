"""Rebuilds TorchRL's C++ sum trees for the installed torch. Its wheels each fit one release."""

import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from torch.utils.cpp_extension import load

if subprocess.run(
    [sys.executable, "-c", "import torchrl._torchrl"], capture_output=True
).returncode:
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # Where ninja is.
    package = Path(str(distribution("torchrl").locate_file("torchrl")))
    with tempfile.TemporaryDirectory() as folder:
        sources = [str(path) for path in (package / "csrc").glob("*.cpp")]
        load("_torchrl", sources, extra_cflags=["-O3"], build_directory=folder)
        shutil.copyfile(Path(folder, "_torchrl.so"), next(package.glob("_torchrl*.so")))
