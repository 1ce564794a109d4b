"""The tuned updates against the textbook ones: same weights, batch and draws, at paper sizes."""

import pytest
import torch

from learner.learner import Learner
from paceline.bench.learners import CHEETAH, MS_PACMAN, paper_plan, random_batch
from paceline.bench.textbook.drqv2 import TextbookDrQV2
from paceline.bench.textbook.rainbow import NoisyLayer, TextbookRainbow
from paceline.bench.textbook.simtpr import TextbookSimTpr

CPU = torch.device("cpu")
MAP_CHANNELS = {39_200: 32, 576: 64, 3136: 64}


def channel_major(tensor):
    """Layers that take flattened maps have their columns in another order."""
    if tensor.dim() == 2 and (channels := MAP_CHANNELS.get(tensor.shape[1])):
        return tensor.view(len(tensor), -1, channels).transpose(1, 2).flatten(1)
    return tensor


class Twins:
    """Records the gradient behind every step. Ours must update first; the textbook follows it."""

    def __init__(self, learner, ours, theirs):
        self.pairs = list(zip(ours.parameters(), theirs.parameters(), strict=True))
        self.gradients = {p: [] for pair in self.pairs for p in pair}
        for optimizer in [*learner.optimizers.values(), *theirs.optimizers.values()]:
            optimizer.register_step_pre_hook(self._record)
            optimizer.register_step_post_hook(self._follow)
        self.stepped = {ours: [] for ours in learner.modules.parameters()}
        with torch.no_grad():
            for ours, theirs in self.pairs:
                ours += 0.1 * ours.abs().mean().clamp(0.01, 1) * torch.randn_like(ours)
                theirs.copy_(channel_major(ours))

    def _record(self, optimizer, *_):
        for parameter in optimizer.param_groups[0]["params"]:
            self.gradients[parameter].append(parameter.grad.clone())

    @torch.no_grad()
    def _follow(self, optimizer, *_):
        """Adam's first step is the gradient's sign, so rounding would drive the two apart."""
        twin = {theirs: ours for ours, theirs in self.pairs}
        for parameter in optimizer.param_groups[0]["params"]:
            if parameter in self.stepped:
                self.stepped[parameter].append(parameter.clone())
            else:
                parameter.copy_(channel_major(self.stepped[twin[parameter]].pop(0)))

    def assert_same_gradients(self, tolerance):
        largest = max(g.norm() for own in self.gradients.values() for g in own)
        for ours, theirs in self.pairs:
            for mine, expected in zip(self.gradients[ours], self.gradients[theirs], strict=True):
                error = (channel_major(mine) - expected).norm()
                assert error <= tolerance * expected.norm() + 1e-6 * largest, ours.shape


def seeded(update, *arguments):
    torch.manual_seed(1)
    return update(*arguments)


def assert_same_losses(metrics, expected):
    for name, loss in expected.items():
        assert float(metrics[f"loss/{name}"]) == pytest.approx(loss.item(), rel=1e-4), name


@pytest.mark.parametrize("aux", ["none", "taco"])
def test_drqv2(aux):
    plan = paper_plan(CHEETAH, aux, {"learner.batch_size": 32})
    learner, textbook = Learner(plan, CHEETAH, CPU, 0), TextbookDrQV2(9, 6, aux == "taco", CPU)
    twins = Twins(learner, learner.modules, textbook)
    batch = random_batch(CHEETAH, plan.requests(1)["agent"], CPU)
    seeded(learner.update, {"agent": batch}, 250_000, 1)
    arguments = (batch.states[0], batch.actions, batch.rewards, batch.states[3], 0.55)
    assert_same_losses(learner.take_metrics(), seeded(textbook.update, *arguments))
    twins.assert_same_gradients(5e-3)
    for ours, theirs in zip(
        learner.agent.target_critic.parameters(), textbook.target.parameters(), strict=True
    ):
        torch.testing.assert_close(channel_major(ours), theirs, atol=3e-6, rtol=1e-5)


def test_rainbow(monkeypatch):
    def resample_in_our_column_order(layer, resample=NoisyLayer.resample):
        resample(layer)
        layer.weight_noise.copy_(channel_major(layer.weight_noise))

    monkeypatch.setattr(NoisyLayer, "resample", resample_in_our_column_order)
    plan = paper_plan(MS_PACMAN, "none", {})
    learner, textbook = Learner(plan, MS_PACMAN, CPU, 0), TextbookRainbow(4, 9, CPU)
    twins = Twins(learner, learner.modules, textbook)
    learner.updates = 1  # So the target is not copied, and differs from the online network.
    batch = random_batch(MS_PACMAN, plan.requests(1)["agent"], CPU)
    batch.terminal[:5] = True
    weights = batch.probabilities**-0.4
    priorities = seeded(learner.update, {"agent": batch}, 0, 0.4)
    arguments = (batch.states[0], batch.actions[:, 0], batch.rewards, batch.states[20])
    loss, cross_entropy = seeded(
        textbook.update, *arguments, batch.terminal, (weights / weights.max()).float()
    )
    assert_same_losses(learner.take_metrics(), {"rainbow": loss})
    torch.testing.assert_close(priorities, cross_entropy)
    twins.assert_same_gradients(1e-4)


def test_simtpr():
    plan = paper_plan(MS_PACMAN, "simtpr", {"agent.encoder": "simtpr", "aux.batch_size": 2})
    learner, textbook = Learner(plan, MS_PACMAN, CPU, 0), TextbookSimTpr(4, CPU)
    aux, predictor = learner.objectives["aux"], learner.objectives["aux"].predictor
    norm = torch.nn.ParameterList([predictor.scale, predictor.offset])
    parts = [learner.encoder, aux.projector, aux.transformer, predictor.hidden, norm]
    twins = Twins(learner, torch.nn.ModuleList([*parts, predictor.output]), textbook)
    for parameter in learner.modules.parameters():
        twins.gradients.setdefault(parameter, [])
    batch = random_batch(MS_PACMAN, plan.requests(1)["aux"], CPU)
    metrics = seeded(learner.objective_step, batch).metrics
    sequences = torch.stack(list(batch.states.values()), dim=1)
    assert_same_losses(metrics, seeded(textbook.update, sequences))
    twins.assert_same_gradients(5e-3)
    for ours, theirs in zip(learner.encoder.buffers(), textbook.encoder.buffers(), strict=True):
        torch.testing.assert_close(ours, theirs)
