from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from small_learners import DEVICES, PAIRS, batches_for, make_batch, make_learner

from paceline_learner.divergence import NonFiniteError
from paceline_learner.optimize import scale_learning_rates
from paceline_learner.state import to_arrays

EAGER = {"compile": False, "cuda_graph": False}
HALF_PRECISION = "own_objectives:HalfPrecision"


def train(learner, seeds):
    for seed in seeds:
        batches = batches_for(learner, seed=seed)
        learner.update({"rank": batches["agent"]} | batches, seed, 0.5)


@pytest.mark.parametrize(("agent", "aux"), [*PAIRS, ("drqv2", HALF_PRECISION)])
def test_a_restored_learner_continues_bit_for_bit(agent, aux):
    learner = make_learner(agent, aux, prioritized=True)
    train(learner, range(2))
    saved, halfway = learner.state(), learner.weights_sha256()
    train(learner, range(2, 5))
    restored = make_learner(agent, aux, prioritized=True, seed=9)
    restored.restore(saved)
    train(restored, range(2, 5))
    assert restored.updates == 5
    assert restored.weights_sha256() == learner.weights_sha256() != halfway
    assert 1 <= restored.request_metrics().result()["feature_rank"] <= 6


def test_a_bfloat16_loss_is_averaged_without_its_rounding():
    learner = make_learner("drqv2", HALF_PRECISION)
    train(learner, range(5))
    assert learner.request_metrics().result()["loss/constant"] == 1 + 2**-7


def test_an_objectives_loss_never_replaces_the_agents():
    metrics = {}
    for aux in ("none", "own_objectives:Namesake"):
        train(learner := make_learner("drqv2", aux), [0])
        metrics[aux] = learner.request_metrics().result()
    assert metrics["own_objectives:Namesake"]["loss/critic"] == metrics["none"]["loss/critic"]
    assert metrics["own_objectives:Namesake"]["loss/aux/critic"] == 7


def test_only_acting_parameters_are_broadcast():
    names = make_learner("drqv2", "taco").acting_weights()
    assert {name.partition(".")[0] for name in names} == {"encoder", "actor"}


@pytest.mark.parametrize("export", ["acting_weights", "state", "request_metrics"])
def test_nothing_leaves_the_learner_after_a_non_finite_loss(export):
    learner, batch = make_learner("drqv2"), make_batch("drqv2")
    batch.rewards[0, 0] = 1e30
    learner.update({"agent": batch}, 0, 1)
    with pytest.raises(NonFiniteError, match="loss/critic"):
        getattr(learner, export)()


@pytest.mark.gpu
@pytest.mark.parametrize(("agent", "aux"), PAIRS)
def test_an_update_on_cuda_matches_the_cpu(agent, aux):
    quiet = {"noise_start": 0, "noise_end": 0} if agent == "drqv2" else {"noisy_std": 0}
    still = {"shift_pixels": 0, "intensity_noise": 0} if aux == "simtpr" else {}
    metrics = []
    for device in ("cpu", "cuda"):
        learner = make_learner(
            agent,
            aux,
            device,
            agent_options={"shift_pixels": 0, **quiet},
            learner_options=EAGER,
            **still,
        )
        train(learner, range(3))
        metrics.append(learner.request_metrics().result())
    assert metrics[1] == pytest.approx(metrics[0], rel=1e-2, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("agent", "aux"), PAIRS)
def test_cuda_state_restores_on_either_device(agent, aux):
    learner = make_learner(agent, aux, "cuda", prioritized=True, learner_options=EAGER)
    train(learner, range(3))
    for device in ("cpu", "cuda"):
        restored = make_learner(agent, aux, device, prioritized=True, seed=9, learner_options=EAGER)
        restored.restore(learner.state())
        assert restored.weights_sha256() == learner.weights_sha256()
        train(restored, [3])
        assert restored.weights_sha256() != learner.weights_sha256()


@pytest.mark.parametrize("device", DEVICES)
def test_a_copy_of_the_acting_weights_keeps_them_while_updates_go_on(device):
    learner = make_learner("drqv2", device=device, learner_options=EAGER)
    train(learner, range(2))
    expected, copy = to_arrays(learner.agent.acting.state_dict()), learner.copy_acting_weights()
    train(learner, range(2, 5))
    with ThreadPoolExecutor() as pool:
        np.testing.assert_equal(pool.submit(copy.arrays).result(), expected)
    assert any((learner.acting_weights()[name] != own).any() for name, own in expected.items())


@pytest.mark.parametrize("rate", [1e-4, torch.tensor(1e-4)])
def test_a_schedule_scales_the_first_rate_even_if_that_is_a_tensor(rate):
    groups = [{"params": [torch.nn.Parameter(torch.ones(1))]} for _ in range(2)]
    optimizer = torch.optim.Adam(groups, rate)
    for update in range(40):
        scale_learning_rates([optimizer], (update + 1) / 100)
    assert [float(group["lr"]) for group in optimizer.param_groups] == pytest.approx([4e-5] * 2)
