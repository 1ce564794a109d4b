"""Gives a test, and every process that it starts, the stand-in."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from paceline_services.system import machine
from standin_gpu.patches import installed
from standin_gpu.state import HAZARDS_VARIABLE


def take_hazards():
    """Returns the distinct hazards since the last call."""
    path = Path(os.environ[HAZARDS_VARIABLE])
    hazards = list(dict.fromkeys(path.read_text().splitlines()))
    path.write_text("")
    return hazards


@contextmanager
def standing_in(hazards_file):
    """Fails at the end of the block if any process met a hazard that the test has not taken."""
    # These keep torch's functions in tables, which later tests need to hold the real ones.
    import torch._dynamo.trace_rules as trace_rules

    trace_rules.get_torch_obj_rule_map(), torch.utils._device._device_constructors()
    hazards_file.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(HAZARDS_VARIABLE, str(hazards_file))
        for folder in (Path(__file__).parents[1], Path(__file__).with_name("startup")):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        machine.gpu_name.cache_clear()
        try:
            with installed():
                yield
        finally:
            machine.gpu_name.cache_clear()
        hazards = take_hazards()
    assert not hazards, "\n".join(["The stand-in GPU found hazards:", *hazards])
