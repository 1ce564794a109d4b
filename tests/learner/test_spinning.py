"""torch's threads stop spinning while other programs compete for the cores."""

import os
import subprocess
import sys
import threading

import psutil
import torch

from paceline_learner.hardware import spinning
from paceline_learner.hardware.tuning import prepare_device, tuning_undone

# It counts how often torch's second thread goes to sleep, which one that spins does not.
PROGRAM = """
import os, threading, time, torch
from pathlib import Path
from paceline_learner.hardware import spinning
from paceline_learner.hardware.tuning import prepare_device

def threads():
    return set(os.listdir("/proc/self/task"))

def sleeps(thread):
    status = Path(f"/proc/self/task/{thread}/status").read_text()
    return int(status.split("voluntary_ctxt_switches:")[1].split()[0])

def work():
    before = sleeps(partner)
    for _ in range(100):
        total = values.sum().item()
        time.sleep(1e-4)
    print(sleeps(partner) - before, total.hex())

torch.set_num_threads(2)
values, alone = torch.rand(10**5), threads()
values.sum()
(partner,) = threads() - alone
work()
spinning.longest_core_wait_since = lambda *_: 1.0
spinning._SHORTEST_PAUSE_SECONDS = 1e3
prepare_device("cpu", 2)
while len(threads()) < len(alone) + 3 + len(os.sched_getaffinity(0)):
    time.sleep(0.05)
work()
"""


def test_crowded_threads_sleep_and_give_the_same_bits_though_torch_was_imported_first():
    variables = {k: v for k, v in os.environ.items() if "OMP_" not in k}
    variables["GOMP_SPINCOUNT"] = "infinite"  # So that a slow machine cannot outlast the spinning.
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables, text=True)
    free_sleeps, free_total, crowded_sleeps, crowded_total = output.split()
    assert int(crowded_sleeps) > 50 and free_total == crowded_total
    assert int(free_sleeps) < 10 or len(os.sched_getaffinity(0)) == 1


def test_spinning_is_tried_again_ever_less_often_and_is_left_alone_on_free_cores(monkeypatch):
    control, pauses = spinning.SpinControl(), []
    looks = [False, *[True] * 7, *[False] * 9, True]

    def is_crowded():
        if len(looks) == 1:
            control._stopped.set()
        return looks.pop(0)

    monkeypatch.setattr(control, "_is_crowded", is_crowded)
    monkeypatch.setattr(control, "_pause_spinning", pauses.append)
    control._watch()
    assert pauses == [0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 12.8, 0.4]


def test_a_busy_process_on_the_same_core_is_noticed_until_the_run_ends(monkeypatch):
    noticed, cores = threading.Event(), os.sched_getaffinity(0)
    monkeypatch.setattr(spinning, "_start_surplus_team", noticed.set)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            psutil.Process(busy.pid).cpu_affinity([min(cores)])
            os.sched_setaffinity(0, {min(cores)})
            with tuning_undone():
                prepare_device("cpu", 2)
                torch.set_num_threads(1)
                while not noticed.is_set():
                    torch.rand(10**5)
        finally:
            os.sched_setaffinity(0, cores)
            busy.kill()
    assert "spinning" not in [thread.name for thread in threading.enumerate()]
