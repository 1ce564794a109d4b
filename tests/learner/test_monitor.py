"""What the learner measures for a diagnosis, against answers that are found another way."""

import math
import threading

import pytest
import torch
from small_learners import DEVICES, batches_for, make_batch, make_learner

from paceline_learner.diagnostics.collapse import feature_rank


@pytest.fixture(autouse=True)
def _a_size_that_every_encoder_takes(monkeypatch):
    monkeypatch.setattr("small_learners.SIZE", 36)


def measured(learner, states):
    learner.measure_features(states)
    return learner.request_metrics().result()


@pytest.mark.parametrize("agent", ["drqv2", "sac", "mrq", "rainbow", "btr", "r2d2", "prise"])
def test_measuring_changes_no_weight_and_draws_no_random_number(agent, caplog):
    learner, states = make_learner(agent), make_batch("drqv2").states[0]
    before = learner.weights_sha256(), torch.get_rng_state()
    metrics = measured(learner, states)
    assert learner.weights_sha256() == before[0] and torch.equal(torch.get_rng_state(), before[1])
    assert ("dormant_share" in metrics or agent == "prise") and not caplog.text
    assert list(learner.monitor.take_samples()) == ["resized", "augmented"]
    assert not learner.monitor.take_samples()


def test_dormant_units_saturated_actions_and_distinct_states_are_counted():
    learner, states = make_learner("drqv2"), make_batch("drqv2").states[0]
    first, _, second, _, last = learner.agent.acting.actor[1]
    with torch.no_grad():
        for layer, biases in ((first, [0] * 4 + [1] * 12), (second, [0] * 8 + [1] * 8)):
            layer.weight.zero_(), layer.bias.copy_(torch.tensor(biases))
        last.weight.zero_(), last.bias.copy_(torch.tensor([9, -9, 9, 0]))
    states[3:] = states[0]
    metrics = measured(learner, states)
    assert (metrics["dormant_share"], metrics["worst_layer_dormant_share"]) == (12 / 32, 8 / 16)
    assert (metrics["saturated_action_share"], metrics["action_std"]) == (0.75, 0)
    assert metrics["distinct_states"] == metrics["feature_rank_limit"] == 3


def test_a_policy_that_cannot_be_measured_costs_one_warning(caplog, monkeypatch):
    learner, states = make_learner("drqv2"), make_batch("drqv2").states[0]
    monkeypatch.setattr(learner.agent.acting, "greedy", lambda _: 1 / 0)
    assert all("feature_rank" in measured(learner, states) for _ in range(2))
    assert caplog.text.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("device", DEVICES)
def test_each_optimisers_gradient_norm_is_given_once_for_each_step(device):
    learner = make_learner("drqv2", "taco", device)
    for seed in range(2):
        learner.update(batches_for(learner, seed=seed), 0, 1)
        metrics = learner.request_metrics().result()
        assert metrics["gradient_norm/critic"] == pytest.approx(metrics["gradient_norm"])
        assert metrics["gradient_norm/actor"] > 0 and metrics["gradient_norm/aux"] > 0
        assert not learner.request_metrics().result()


@pytest.mark.standin
@pytest.mark.parametrize(("agent", "aux"), [("drqv2", "taco"), ("rainbow", "simtpr")])
def test_on_a_gpu_the_updates_wait_for_no_measurement(agent, aux, monkeypatch):
    from standin_gpu.state import thread

    learner, threads, eigenvalues = make_learner(agent, aux, "cuda"), [], torch.linalg.eigvalsh
    learner.update(batches := batches_for(learner), 0, 1)  # The first one compiles, and waits.
    learner.request_metrics().result()

    def noting_thread(matrix):
        threads.append(threading.current_thread())
        return eigenvalues(matrix)

    monkeypatch.setattr(torch.linalg, "eigvalsh", noting_thread)
    waits = thread.waits
    learner.update(batches, 1, 1)
    metrics = learner.request_metrics()
    learner.copy_acting_weights()
    assert thread.waits == waits
    assert {"feature_rank", "dormant_share", "encoder_step_ratio/aux"} <= metrics.result().keys()
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("shape", [(640, 50), (40, 900)])
@pytest.mark.parametrize("largest", [1, 1e4])
def test_the_rank_counts_singular_values_just_either_side_of_the_threshold(shape, largest):
    generator = torch.Generator().manual_seed(0)
    left, right = (
        torch.linalg.qr(torch.randn(size, 30, generator=generator).double()).Q for size in shape
    )
    values = torch.tensor([largest] * 10 + [0.011] * 7 + [0.009] * 13).double()
    assert feature_rank(left * values @ right.T) == 17


def test_the_step_ratio_is_that_of_the_encoders_real_movements():
    learner = make_learner("drqv2", "taco", learning_rate=3e-3)
    moves = {}

    def flat():
        return torch.cat([p.detach().flatten() for p in learner.encoder.parameters()])

    for name in ("critic", "aux"):
        optimizer = learner.optimizers[name]
        optimizer.register_step_pre_hook(lambda *_, n=name: moves.update({n: flat()}))
        optimizer.register_step_post_hook(lambda *_, n=name: moves.update({n: flat() - moves[n]}))
    for seed in range(3):
        learner.update(batches := batches_for(learner, seed=seed), 0, 1)
    ratio = measured(learner, batches["agent"].states[0])["encoder_step_ratio/aux"]
    assert ratio == pytest.approx((moves["aux"].norm() / moves["critic"].norm()).item(), rel=1e-2)


@pytest.mark.parametrize(
    ("aux", "options", "name", "rows"),
    [
        ("taco", {}, "taco", 4),
        ("taco", {}, "curl", 6),
        ("curl", {}, "curl", 6),
        ("atc", {}, "atc", 4),
        ("premier-taco", {}, "premier_taco", 2),
        ("simtpr", {"similarity": "contrastive"}, "similarity", 15),
    ],
)
def test_the_chance_level_is_the_loss_of_an_objective_that_knows_nothing(aux, options, name, rows):
    learner = make_learner("none", aux, **options)
    with torch.no_grad():
        for parameter in learner.modules.parameters():
            parameter.zero_()
    learner.update(batches_for(learner), 0, 1)
    metrics = learner.request_metrics().result()
    assert metrics[f"chance/{name}"] == pytest.approx(math.log(rows))
    assert metrics[f"loss/{name}"] == pytest.approx(math.log(rows))
