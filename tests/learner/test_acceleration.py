"""What CUDA graphs and the compiler need of an update."""

import numpy as np
import pytest
import torch
from small_learners import LIKE_BBF, PAIRS, make_batch, make_learner

from paceline_learner import acceleration, ranks
from paceline_learner.hardware.pinned import DoubleBuffer

SMALL_UPDATE = {"encoder": "tiny", "atoms": 21, "pessimistic": False, "actor_every_updates": 2}
VARIANTS = [
    *((agent, aux, {}) for agent, aux in PAIRS),
    ("drqv2", "taco", {"fused": True, "agent_options": {"encoder": "drqv2"}}),
    ("drqv2", "none", {"agent_options": SMALL_UPDATE | {"critics": 1}}),
    ("sac", "simtpr", {"agent_options": SMALL_UPDATE | {"one_encoder": True, "encoder": "squint"}}),
    ("rainbow", "none", {"agent_options": {"encoder": "der"}}),
    ("rainbow", "none", {"agent_options": {"value_min": None, "value_max": None}}),
    ("rainbow", "simtpr", {"action_prediction": True, "agent_options": {"encoder": "simtpr"}}),
    ("rainbow", "curl", {"joint": True}),
    ("spr", "none", {}),
    ("bbf", "taco", {"agent_options": {"reset_every_updates": 2, **LIKE_BBF}}),
    ("drm", "simtpr", {"agent_options": {"perturb_every_updates": 2}}),
    ("mrq", "taco", {"agent_options": {"target_every_updates": 2, "encoder": "mrq"}}),
    ("mrq", "none", {"agent_options": {"debiased": True}}),
    ("sac", "simtpr", {"agent_options": {"views": 2}}),
    ("sac", "none", {"agent_options": {"contrastive": True, "crop_pixels": 2, "encoder": "curl"}}),
    ("btr", "taco", {"agent_options": {"encoder": "btr-small"}}),
    ("r2d2", "none", {}),
    (
        "r2d2",
        "none",
        {"agent_options": {"normalise_observations": True, "normalise_rewards": True}},
    ),
    ("td3bc", "premier-taco", {}),
    ("cql", "curl", {}),
    ("iql", "none", {"agent_options": {"encoder_mode": "frozen"}}),
    ("iql", "vae", {"weight": 0.5}),
    ("bc", "spr", {}),
    ("dt", "rssm", {}),
    ("flare", "none", {}),
    ("bc-transformer", "none", {"agent_options": {"encoder": "resnet-film", "mixture_modes": 2}}),
    ("none", "simtpr", {"transition": "non-causal", "similarity": "contrastive"}),
    *(("none", aux, {}) for aux in ("atc", "barlow-twins", "inverse-dynamics")),
]
EAGER = {"compile": False, "cuda_graph": False}
# SAC has CURL's loss only if it is asked for.
MORE_GRAPHS = {("sac", "simtpr"): -1}
STRONGEST = [(agent, "none") for agent in ("mrq", "sac", "btr", "r2d2")]


@pytest.fixture(autouse=True)
def _a_size_that_every_encoder_takes(monkeypatch):
    monkeypatch.setattr("small_learners.SIZE", 36)


def train(learner, agent, updates=4):
    """The noise, β, the target's copy and the windows' lengths all move."""
    for update in range(updates):
        lengths = (3, 3, 3, 3, 2, 1 + update % 3)
        batch = make_batch(agent, lengths, seed=update, device=learner.device)
        learner.update({"agent": batch}, 100_000 * update, 0.4 + 0.1 * update)
    return learner.request_metrics().result()


@pytest.fixture
def graphs(monkeypatch):
    """Traces as the real compiler does, and runs each graph as it is."""
    seen = []

    def backend(graph, _inputs):
        seen.append(graph)
        return graph

    torch.compiler.reset()
    whole = {"fullgraph": True, "dynamic": False, "backend": backend}
    monkeypatch.setattr(acceleration, "compile_loss", lambda loss: torch.compile(loss, **whole))
    return seen


def quick_for(agents):
    """Every variant, with those of the other agents left to `make test-long`."""
    return [pytest.param(*v, marks=[] if v[0] in agents else [pytest.mark.long]) for v in VARIANTS]


@pytest.mark.parametrize(("agent", "aux", "options"), quick_for(["drqv2", "bbf", "dt"]))
def test_each_loss_is_one_graph_that_is_never_recompiled(agent, aux, options, graphs):
    options = {**options, "prioritized": not options.get("fused")}
    expected = train(make_learner(agent, aux, **options), agent)
    learner = make_learner(agent, aux, learner_options={"compile": True}, **options)
    # A ResNet's gradients differ by 1e-6 at the first update, and Adam makes that 2e-4 by the last.
    assert train(learner, agent) == {
        name: pytest.approx(value, rel=1e-3 if name.startswith("gradient_norm") else 1e-4)
        for name, value in expected.items()
    }
    assert learner.update_path == "compiled"
    assert len(graphs) == len(learner.agent.loss_methods) + len(
        learner.objectives
    ) + MORE_GRAPHS.get((agent, aux), 0)


@pytest.mark.parametrize(
    ("agent", "aux", "options"),
    [
        ("rainbow", "taco", {"agent_options": {"value_min": None, "value_max": None}}),
        pytest.param("spr", "simtpr", {}, marks=pytest.mark.long),  # It has batch norm.
        pytest.param("td3bc", "barlow-twins", {}, marks=pytest.mark.long),
    ],
)
def test_every_rank_traces_the_same_graphs(agent, aux, options, graphs, monkeypatch):
    monkeypatch.setattr(ranks, "numbers_of_all", lambda number: [number])
    by_rank = []
    for rank in range(2):
        monkeypatch.setattr(ranks, "group", ranks.Group(rank, size=2))
        torch.compiler.reset()
        learner = make_learner(agent, aux, learner_options={"compile": True}, **options)
        learner.accelerate(learner._step, (make_batch(agent),) * 2)
        parts = (part for graph in graphs for part in graph.modules())
        by_rank.append([part.code for part in parts if hasattr(part, "code")])
        graphs.clear()
    assert by_rank[0] == by_rank[1]
    assert "_over_ranks" in "".join(by_rank[0])


@pytest.mark.gpu
@pytest.mark.parametrize(("agent", "aux", "options"), quick_for(["drqv2", "rainbow", "r2d2", "dt"]))
def test_the_cuda_fast_path_is_taken_and_follows_the_eager_one(agent, aux, options, caplog):
    torch.compiler.reset()
    options = {**options, "prioritized": not options.get("fused")}
    plain = make_learner(agent, aux, "cuda", learner_options=EAGER, **options)
    expected = train(plain, agent)
    learner = make_learner(agent, aux, "cuda", **options)
    assert train(learner, agent) == pytest.approx(expected, rel=0.02, abs=1e-3)
    assert learner.update_path == "compiled and captured", caplog.text
    if torch.version.cuda is None:  # The stand-in's kernels are the same on both paths.
        assert learner.weights_sha256() == plain.weights_sha256()


@pytest.mark.long
@pytest.mark.parametrize(("agent", "aux"), [("drqv2", "taco"), ("rainbow", "simtpr"), *STRONGEST])
def test_the_real_compiler_passes_the_check_on_a_cpu(agent, aux):
    torch.compiler.reset()
    expected = train(make_learner(agent, aux), agent)
    learner = make_learner(agent, aux, learner_options={"compile": True})
    assert train(learner, agent) == pytest.approx(expected, rel=1e-2)
    assert learner.update_path == "compiled"


@pytest.mark.parametrize(("agent", "aux"), PAIRS)
def test_bf16_changes_the_arithmetic_a_little(agent, aux):
    exact = train(make_learner(agent, aux), agent, 1)
    rough = train(make_learner(agent, aux, learner_options={"bf16": True}), agent, 1)
    assert rough != exact
    assert rough == pytest.approx(exact, rel=0.1, abs=0.02)


def test_pinned_memory_is_reused_only_after_its_copy():
    waited = []

    class Copy(str):
        def synchronize(self):
            waited.append(self)

    pinned, draws = DoubleBuffer(lambda size: np.empty(size, np.uint8)), []
    for name in "abc":
        draws.append([pinned.take((4, 5)), pinned.take((3,))])
        assert waited == ["a"] * (name == "c")
        pinned.swap(Copy(name))
    first = draws[0][0]
    assert [np.shares_memory(first, array) for draw in draws for array in draw] == [
        *(True, False, False, False, True, False)
    ]
    assert pinned.take((50, 5)).shape == (50, 5)


@pytest.mark.gpu
def test_after_a_failed_capture_the_eager_update_still_trains(caplog):
    options = {"learner_options": {"compile": False}}
    learner, stream = make_learner("drqv2", device="cuda", **options), torch.cuda.current_stream()
    step = learner._step

    def reading_back(*batches):
        result = step(*batches)
        result.priorities.sum().item()  # No capture allows it.
        return result

    learner._step = reading_back
    assert np.isfinite(list(train(learner, "drqv2").values())).all()
    assert (learner.update_path, torch.cuda.current_stream()) == ("eager", stream)
    assert "The captured update is not used" in caplog.text
    assert "not permitted when stream is capturing" in caplog.text
    assert not torch.equal(torch.rand(9, device="cuda"), torch.rand(9, device="cuda"))
