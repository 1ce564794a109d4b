"""An objective's weights change what the encoder learns, and one that cannot is refused."""

import copy
from functools import partial

import pytest
import torch
from small_learners import BATCH, batches_for, make_learner, make_plan, make_spec, moved_by
from torch import nn

import paceline
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.learner import Learner
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.optimize import parameters_of
from paceline_learner.plan import LearnerPlan

BUILT_IN = sorted(set(OBJECTIVES) - {"none"})
INNER_WEIGHTS = [
    (aux, key)
    for aux in BUILT_IN
    for key in OBJECTIVES.config_class(aux).model_fields
    if key.endswith("_weight")
]


class OwnWeightConfig(paceline.ObjectiveConfig):
    weight: float = 1.0  # As the tutorial of release 05e0289 declares it.


class Predicting(paceline.Objective):
    Config = OwnWeightConfig
    traceable = True

    def __init__(self, config, context):
        super().__init__(config, context)
        self.head = nn.Linear(context.encoder.feature_size, 1)

    def features(self, encoder, states):
        return encoder(states)

    def losses(self, encoder, batch):
        error = self.head(self.features(encoder, batch.states[0]))[:, 0] - batch.rewards[:, 0]
        return {"own": self.config.weight * error.square().mean()}


def own_learner(monkeypatch, kind=Predicting, compiles=False, **settings):
    monkeypatch.setattr(OBJECTIVES, "load", lambda name: kind)
    config, aux = LearnerConfig(batch_size=BATCH, compile=compiles), {"name": "own"} | settings
    plan = LearnerPlan(config, make_plan("drqv2").agent, OwnWeightConfig(**aux), False)
    return Learner(plan, make_spec("drqv2"), torch.device("cpu"), 0)


def flat(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def first_step(learner, module):
    """Returns how the objective's first step, alone, moves a module."""
    before = flat(module)
    learner.objective_step(batches_for(learner)["agent"])
    return flat(module) - before


@pytest.mark.parametrize("aux", ["own", *BUILT_IN])
def test_aux_weight_multiplies_the_step_on_the_encoder(aux, monkeypatch):
    lengths = {}
    for weight in (0, 0.1, 1, 10):
        if aux == "own":
            learner = own_learner(monkeypatch, weight=weight)
        else:
            learner = make_learner("drqv2", aux, weight=weight)
        lengths[weight] = first_step(learner, learner.encoder).norm().item()
    assert lengths[1] > 0
    assert lengths == pytest.approx({weight: weight * lengths[1] for weight in lengths}, rel=0.02)


def test_at_weight_0_the_agent_is_left_alone_and_the_objectives_own_layers_learn():
    learner = make_learner("drqv2", "taco", weight=0)
    assert not first_step(learner, learner.objectives["aux"].action_encoder).any()
    assert first_step(learner, learner.objectives["aux"].predictor).any()


def test_a_weighted_objective_resumes_exactly():
    learner, resumed = (make_learner("drqv2", "taco", seed=n, weight=3) for n in range(2))
    learner.update(batches_for(learner), 0, 1)
    state = learner.state()
    learner.update(batches := batches_for(learner, seed=1), 1, 1)
    resumed.restore(state)
    resumed.update(batches, 1, 1)
    assert resumed.weights_sha256() == learner.weights_sha256()


def test_a_fused_objectives_gradient_is_weighted_beside_the_critics():
    def gradient(weight):
        learner, found = make_learner("drqv2", "taco", fused=True, weight=weight), []
        first = next(learner.encoder.parameters())
        learner.optimizers["critic"].register_step_pre_hook(lambda *_: found.append(first.grad))
        learner.update(batches_for(learner), 0, 1)
        return found[0]

    critics, both, tripled = map(gradient, (0, 1, 3))
    assert not torch.allclose(both, critics)
    assert torch.allclose(tripled - critics, 3 * (both - critics), atol=1e-4)


def take_gradients(learner, batches):
    """Returns the gradients that one update's optimisers get, by optimiser. No weight moves."""
    found = {}

    def take(name, optimizer, *_):
        owned = set(parameters_of(optimizer))
        named = learner.modules.named_parameters()
        found[name] = {n: p.grad for n, p in named if p in owned and p.grad is not None}
        optimizer.zero_grad()

    for name, optimizer in learner.optimizers.items():
        optimizer.register_step_pre_hook(partial(take, name))
    learner.update(batches, 0, 1)
    return found


@pytest.mark.parametrize(
    ("agent", "aux", "optimizer"),
    [
        *(("drqv2", aux, "critic") for aux in ("taco", "spr", "inverse-dynamics")),
        *((agent, "taco", "critic") for agent in ("drm", "sac")),
        *((agent, "taco", "rainbow") for agent in ("rainbow", "spr", "bbf")),
        *(("mrq", "taco", "model"), ("btr", "taco", "btr"), ("r2d2", "taco", "r2d2")),
    ],
)
def test_a_joint_objectives_gradients_are_those_of_the_weighted_sum(agent, aux, optimizer):
    """Separate steps give the two terms: the agent's gradient, and the objective's."""
    options = {"shift_pixels": 0}
    if "max_gradient_norm" in AGENTS.config_class(agent).model_fields:
        options["max_gradient_norm"] = 1e9

    def gradients(**settings):
        learner = make_learner(agent, aux, agent_options=options, **settings)
        return take_gradients(learner, batches_for(learner))

    apart, joint = gradients(), gradients(joint=True, weight=3)
    agents, objectives = apart.pop(optimizer), apart.pop("aux")
    assert agents.keys() & objectives.keys()
    expected = {n: agents.get(n, 0) + 3 * objectives.get(n, 0) for n in agents | objectives}
    torch.testing.assert_close(joint, apart | {optimizer: expected})


def test_a_joint_objective_moves_its_target_and_resumes_exactly():
    learner, resumed = (make_learner("rainbow", "curl", seed=n, joint=True) for n in range(2))
    objective = learner.objectives["aux"]
    moved = moved_by(objective, lambda: learner.update(batches_for(learner), 0, 1))
    assert {name for name, p in objective.named_parameters() if not p.requires_grad} & moved
    state = learner.state()
    learner.update(batches := batches_for(learner, seed=1), 1, 1)
    resumed.restore(state)
    resumed.update(batches, 1, 1)
    assert resumed.weights_sha256() == learner.weights_sha256()


def test_a_fused_objective_spares_two_passes_of_the_encoder():
    def passes(**settings):
        learner, calls = make_learner("drqv2", "taco", **settings), []
        learner.encoder.register_forward_hook(lambda *_: calls.append(1))
        learner.update({"agent": batches_for(learner)["agent"]}, 0, 1)
        return len(calls)

    assert (passes(), passes(joint=True), passes(fused=True)) == (5, 5, 3)


def test_joining_an_agent_that_steps_its_optimiser_by_hand_is_refused(monkeypatch):
    monkeypatch.setattr("paceline_learner.agents.drqv2.minimise", lambda loss, _: loss.detach())
    learner = make_learner("drqv2", "taco", joint=True)
    with pytest.raises(paceline.InputError, match="update did not call it"):
        learner.update(batches_for(learner), 0, 1)


@pytest.mark.parametrize(("aux", "key"), INNER_WEIGHTS)
def test_a_weight_inside_an_objective_changes_what_is_learned(aux, key):
    usual = OBJECTIVES.config_class(aux).model_fields[key].default
    learners = (make_learner("drqv2", aux, **{key: factor * usual}) for factor in (1, 30))
    first, second = (first_step(learner, learner.modules) for learner in learners)
    assert (first - second).norm() > 0.05 * first.norm()


@pytest.mark.parametrize(
    "settings", [{"weight": -1}, {"weight": 2, "name": "none"}, {"weight": 2, "joint": True}]
)
def test_a_weight_without_meaning_is_refused(settings):
    with pytest.raises(ValueError, match="weight"):
        OwnWeightConfig(**{"name": "own"} | settings)


class Detached(Predicting):
    def features(self, encoder, states):
        return encoder(states).detach()


class OfACopy(Predicting):
    def features(self, encoder, states):
        return copy.deepcopy(encoder)(states)


class WithoutGradients(Predicting):
    losses = torch.no_grad()(Predicting.losses)


class WithADeadTerm(Predicting):
    def losses(self, encoder, batch):
        losses = super().losses(encoder, batch)
        return losses | {"other": torch.tensor(losses["own"].item())}


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("kind", [Detached, OfACopy, WithoutGradients])
def test_a_loss_that_misses_the_encoder_is_refused(kind, compiles, monkeypatch, caplog):
    monkeypatch.setattr("paceline_learner.acceleration.compile_loss", lambda loss: loss)
    learner = own_learner(monkeypatch, kind, compiles)
    with pytest.raises(paceline.InputError, match="No loss of the objective own reaches"):
        learner.update(batches_for(learner), 0, 1)
    assert not caplog.text


def test_a_term_without_a_gradient_beside_one_that_trains_is_named(monkeypatch, caplog):
    learner = own_learner(monkeypatch, WithADeadTerm)
    assert first_step(learner, learner.encoder).any()
    assert "other has no gradient" in caplog.text


def test_an_objective_beside_a_frozen_encoder_is_refused():
    learner = make_learner("rainbow", "simtpr", agent_options={"encoder_mode": "frozen"})
    with pytest.raises(paceline.InputError, match="the encoder is frozen"):
        learner.update(batches_for(learner), 0, 1)
