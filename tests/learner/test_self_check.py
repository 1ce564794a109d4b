"""The check of a compiled update passes all rounding, and no planted miscompilation."""

from functools import partial

import pytest
import torch
from small_learners import make_batch, make_learner
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from paceline_learner import acceleration
from paceline_learner.agents.registry import AGENTS

COMPILED = {"compile": True, "cuda_graph": False}
TRACEABLE = [name for name in AGENTS if AGENTS.load(name).traceable]


def on_differentiable_outputs(change):
    """Returns a compiler that is right, but for this change to whatever has a gradient."""

    def compile_loss(loss):
        compiled = torch.compile(loss)
        return lambda *arguments: tree_map_only(
            torch.Tensor, lambda t: change(t) if t.requires_grad else t, compiled(*arguments)
        )

    return compile_loss


class _ChangedGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, weights, change):
        context.change = change
        return weights.clone()

    @staticmethod
    def backward(context, gradient):
        return context.change(gradient), None


class WrongFirstLayer(TorchFunctionMode):
    """Within it every value is right, and the gradient of the first layer's weights is changed."""

    def __init__(self, change):
        super().__init__()
        self.change, self.is_planted = change, False

    def __torch_function__(self, function, types, arguments=(), options=None):
        is_layer = function in (torch.conv2d, torch.nn.functional.linear)
        if (
            is_layer
            and not self.is_planted
            and torch.is_grad_enabled()
            and arguments[1].requires_grad
        ):
            inputs, weights, *others = arguments
            arguments = (inputs, _ChangedGradient.apply(weights, self.change), *others)
            self.is_planted = True
        return function(*arguments, **options or {})


def with_wrong_first_layer(change):
    def wrong(loss, *arguments):
        with WrongFirstLayer(change):
            return torch.compile(loss)(*arguments)

    return lambda loss: partial(wrong, loss)


def with_other_random_numbers(loss):
    return lambda *arguments: (torch.rand(999, device="cuda"), loss(*arguments))[1]


MISCOMPILATIONS = {
    "doubled": on_differentiable_outputs(lambda loss: 2 * loss),
    "backward pass alone halved": on_differentiable_outputs(lambda x: (x + x.detach()) / 2),
    "backward pass alone reversed": on_differentiable_outputs(lambda x: 2 * x.detach() - x),
    "one layer's gradient lost": with_wrong_first_layer(torch.zeros_like),
    "one layer's gradient mirrored": with_wrong_first_layer(lambda gradient: gradient.flip(0)),
}


@pytest.fixture(autouse=True)
def _tf32(_gpu, monkeypatch):
    monkeypatch.setattr("small_learners.SIZE", 36)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True


def path_taken(agent, seed, **options):
    aux = "simtpr" if agent == "none" else "none"
    learner = make_learner(agent, aux, "cuda", seed, learner_options=COMPILED | options)
    learner.update({"agent": make_batch(agent, seed=seed, device="cuda")}, 0, 1)
    return learner.update_path


@pytest.mark.standin
@pytest.mark.parametrize(
    ("agent", "seeds"),
    [
        ("drqv2", 3),
        ("rainbow", 1),
        *(pytest.param(a, 20, marks=pytest.mark.long) for a in TRACEABLE),
    ],
)
def test_rounding_passes_and_every_miscompilation_fails(agent, seeds, monkeypatch, caplog):
    assert [path_taken(agent, seed) for seed in range(seeds)] == ["compiled"] * seeds, caplog.text
    for name, compiler in MISCOMPILATIONS.items():
        monkeypatch.setattr(acceleration, "compile_loss", compiler)
        caplog.clear()
        assert [path_taken(agent, seed) for seed in range(seeds)] == ["eager"] * seeds, name
        assert caplog.text.count("ArithmeticError") == seeds, caplog.text


@pytest.mark.standin
def test_a_graph_that_leaves_out_the_optimisers_step_is_not_used(monkeypatch, caplog):
    learner = make_learner("rainbow", device="cuda", learner_options={"compile": False})
    (optimizer,) = learner.optimizers.values()
    optimizer.register_step_pre_hook(
        lambda *_: optimizer.zero_grad() if torch.cuda.is_current_stream_capturing() else None
    )
    learner.update({"agent": make_batch("rainbow", device="cuda")}, 0, 1)
    assert learner.update_path == "eager" and "ArithmeticError" in caplog.text


def refusing(loss):
    raise RuntimeError("no compiler here\nand many more lines")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("compiler", "words"),
    [
        (refusing, "(RuntimeError: no compiler here, at test_self_check.py:"),
        (with_other_random_numbers, "and should be"),
    ],
)
def test_a_compiler_that_fails_leaves_a_warning_and_no_other_trace(
    compiler, words, monkeypatch, caplog
):
    def trained(compiles):
        learner = make_learner("drqv2", "taco", "cuda", learner_options={"compile": compiles})
        for seed in range(2):
            learner.update({"agent": make_batch("drqv2", seed=seed, device="cuda")}, 0, 1)
        return learner.update_path, learner.request_metrics().result()

    monkeypatch.setattr(acceleration, "compile_loss", compiler)
    (path, metrics), (_, expected) = trained(True), trained(False)
    assert words in caplog.text
    assert path == "captured" and metrics == pytest.approx(expected, rel=1e-4)
