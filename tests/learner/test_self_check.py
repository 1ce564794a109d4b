"""The check of a compiled update passes all rounding, and no planted miscompilation."""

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


class WrongKernelGradients(TorchFunctionMode):
    """Within it every value is right, and the gradients of convolutions' kernels are changed."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.conv2d:
            images, kernels, *others = arguments
            arguments = (images, _ChangedGradient.apply(kernels, self.change), *others)
        return function(*arguments, **options or {})

    def compile_loss(self, loss):
        def wrong(*arguments):
            with self:
                return torch.compile(loss)(*arguments)

        return wrong


def with_other_random_numbers(loss):
    return lambda *arguments: (torch.rand(999, device="cuda"), loss(*arguments))[1]


MISCOMPILATIONS = {
    "doubled": on_differentiable_outputs(lambda loss: 2 * loss),
    "backward pass alone halved": on_differentiable_outputs(lambda x: (x + x.detach()) / 2),
    "backward pass alone reversed": on_differentiable_outputs(lambda x: 2 * x.detach() - x),
    "kernels' gradients lost": WrongKernelGradients(torch.zeros_like).compile_loss,
    "kernels' gradients transposed": WrongKernelGradients(lambda g: g.mT).compile_loss,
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
        return learner.update_path, learner.take_metrics()

    monkeypatch.setattr(acceleration, "compile_loss", compiler)
    (path, metrics), (_, expected) = trained(True), trained(False)
    assert words in caplog.text
    assert path == "captured" and metrics == pytest.approx(expected, rel=1e-4)
