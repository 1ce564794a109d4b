"""Data far larger than the memory that a run is given."""

import time
from contextlib import suppress

import h5py
import numpy as np
import psutil
import pytest
from runs import Command, summary

BUDGET_BYTES = 10**8
STEPS, SIDE = 100, 128


def write_noise(path, episodes):
    """As robomimic does. Noise cannot be compressed."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = '{"env_kwargs": {"control_freq": 20}}'
        for number in range(episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"] = rng.uniform(-1, 1, (STEPS, 7))
            demo["obs/agentview_image"] = rng.integers(256, size=(STEPS, SIDE, SIDE, 3), dtype="u1")


def peak_private_bytes(*arguments):
    """Without the pages of mapped files, which the kernel takes back when it needs them."""
    peak = 0
    with Command(*arguments) as command:
        process = psutil.Process(command.process.pid)
        while command.process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        command.finish()
    return peak


@pytest.mark.long
def test_ten_times_the_budget_is_imported_and_learned_from_within_it(tmp_path):
    peaks = []
    for episodes in (10, 220):
        file, data, run = (tmp_path / f"{episodes}{end}" for end in (".hdf5", "-data", "-run"))
        write_noise(file, episodes)
        learning = ["--preset", "smoke", "--updates", 200, "data.held_out_share=0.02"]
        learning += [f"learner.frame_cache_gb={BUDGET_BYTES / 1e9}"]
        peaks.append(
            [
                peak_private_bytes("data", "import", file, "--out", data, f"env.size={SIDE}"),
                peak_private_bytes("imitate", data, "--out", run, *learning),
            ]
        )
    print("peaks in MB:", np.round(np.array(peaks) / 1e6))
    assert (data / "episodes.bin").stat().st_size > 10 * BUDGET_BYTES
    assert (summary(run)["feed"], summary(run)["updates"]) == ("mixed", 200)
    assert (np.diff(peaks, axis=0) < 1.5 * BUDGET_BYTES).all()
