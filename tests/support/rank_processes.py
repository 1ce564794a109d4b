"""Runs a script once for each rank."""

import os
import subprocess
import sys

import torch


def run_ranks(folder, size, device, script):
    command = [sys.executable, script.__file__, folder]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    processes = [
        subprocess.Popen([*command, str(r), str(size), device], env=variables) for r in range(size)
    ]
    try:
        assert [process.wait(500) for process in processes] == [0] * size
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt", "cpu") for rank in range(size)]
