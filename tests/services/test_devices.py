"""Policies on a device other than the CPU, and a run's share of a GPU's memory."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from small_learners import make_plan, make_spec

from paceline_learner.policy import Policy
from paceline_learner.state import to_arrays
from paceline_services.acting import device_choice
from paceline_services.acting.player import Player

pytestmark = pytest.mark.gpu
CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
AGENTS = ["drqv2", "rainbow", "drm", "bbf", "dt", "bc-transformer", "prise", "flare", "tracevla"]


def make_player(agent):
    return Player(make_plan(agent).agent, make_spec(agent), np.random.SeedSequence(0))


@pytest.mark.parametrize("agent", AGENTS)
def test_a_policy_acts_on_another_device_as_on_the_cpu(agent):
    if agent == "tracevla":
        pytest.importorskip("cv2", reason="A bare GPU machine may lack OpenCV.")
    here, there, rng = make_player(agent), make_player(agent), np.random.default_rng(0)
    assert device_choice.move_if_able(there, GPU) is None
    there.load(to_arrays(here.policy.state_dict()))
    for step in range(5):
        seen = rng.integers(256, size=(3, *make_spec(agent).observation_shape), dtype=np.uint8)
        actions = here.explore(seen, 10**4)[0]
        assert there.explore(seen, 10**4)[0] == pytest.approx(actions, abs=1e-3)
        for player in (here, there):
            player.observe(actions, [0.0, 1.0, 2.0])
            player.begin_episodes([1] * (step == 2))
    assert {tensor.device.type for tensor in there.policy.parameters()} == {"cuda"}


def test_a_policy_that_was_written_for_the_cpu_stays_there(monkeypatch):
    def act(policy, observations, state, is_first, mode):
        return policy(observations).numpy(), state

    monkeypatch.setattr(Policy, "act", act)
    player = make_player("drqv2")
    problem = device_choice.move_if_able(player, GPU)
    assert "DrQV2Policy cannot act on" in problem and player.device == CPU
    blank = np.zeros((1, *make_spec("drqv2").observation_shape), np.uint8)
    assert player.exploit(blank).shape == (1, 4)


@pytest.mark.parametrize(
    ("cpu_ms", "device_ms", "is_slow", "is_moved"),
    [(8.5, 1, False, False), (95, 3, True, True), (95, 60, True, False)],
)
def test_auto_takes_the_gpu_only_for_a_slow_pass_that_it_speeds_up(
    cpu_ms, device_ms, is_slow, is_moved, monkeypatch
):
    """The first is DrQ-v2's pass over five rows, and the second BBF's."""

    def seconds(player, rows, passes=None):
        return (cpu_ms if player.device == CPU else device_ms) / 1000

    monkeypatch.setattr(device_choice, "pass_seconds", seconds)
    player = make_player("drqv2")
    opened = []
    device_choice.move_if_faster(player, lambda: opened.append(GPU) or GPU, 5)
    assert (bool(opened), player.device != CPU) == (is_slow, is_moved)


def test_a_run_that_exceeds_its_share_fails_alone():
    program = """if True:
        import torch
        from paceline_learner.hardware.tuning import prepare_device
        device = prepare_device("cuda", 1, gpu_share=0.25)
        total = torch.cuda.mem_get_info(device)[1]
        torch.empty(total // 20, dtype=torch.uint8, device=device)
        print("fits", flush=True)
        torch.empty(total // 3, dtype=torch.uint8, device=device)
    """
    neighbour = torch.ones(10**6, device="cuda")
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "fits\n" and "OutOfMemoryError" in done.stderr
    assert neighbour.sum().item() == 10**6
