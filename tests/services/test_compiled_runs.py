"""The real compiler in whole runs, with one learner and with two."""

import pytest
from runs import CENTRE, Command, assert_orderly, summary, train

import paceline
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES

COMPILED = ["--preset", "smoke", "learner.compile=true"]
LEARNERS = [1, 2]
ONLINE = [
    ("dmc:cartpole_balance", "drqv2", "taco"),
    ("dmc:walker_walk", "drqv2", "taco aux.fused=true"),
    ("atari:Pong", "rainbow", "simtpr"),
    ("metaworld:hammer", "drm", "curl,atc"),
    ("atari:Pong", "spr", "driml"),
    ("atari:Pong", "bbf", "inverse-dynamics,barlow-twins"),
    ("dmc:cartpole_balance", "mrq", "taco"),
    ("dmc:cartpole_balance", "sac", "none agent.contrastive=true"),
    ("atari:Pong", "btr", "none"),
    ("atari:Pong", "r2d2", "none replay.samples_per_insert=4"),
]
ON_DATA = [
    ("offline", "td3bc", "premier-taco"),
    ("offline", "cql", "vae"),
    ("offline", "iql", "spr"),
    ("offline", "dt", "rssm"),
    ("imitate", "bc", "bc"),
    ("imitate", "bc-transformer", "none"),
    ("imitate", "flare", "none"),
    ("pretrain", "none", "simtpr"),
    ("pretrain", "none", "td3bc"),
]


def test_the_cases_have_every_agent_and_objective_that_compiles():
    _, agents, objectives = zip(*ONLINE, *ON_DATA, strict=True)
    assert set(agents) == {name for name in AGENTS if AGENTS.load(name).traceable}
    named = {name for listed in objectives for name in listed.split()[0].split(",")}
    assert named == set(OBJECTIVES)


def assert_compiled(run):
    result, logs = summary(run), "".join(log.read_text() for log in run.glob("logs/*"))
    assert (result["update_path"], result["restarts"]) == ("compiled", 0), logs
    assert "came to differ" not in logs
    return result


@pytest.mark.long
def test_two_learners_train_rainbow_on_the_compiled_path(tmp_path):
    """Its noise is the first learner's, which the compiler once folded away on the second."""
    options = [*COMPILED, "--learners", 2, "--actors", 1, "eval.video=false"]
    with train(tmp_path, "atari:Pong", *options) as command:
        assert "Updates are compiled" in command.finish().stdout
    assert_compiled(tmp_path)
    assert assert_orderly(tmp_path, [800, 1600])["samples_per_insert"] == 4


@pytest.mark.long
@pytest.mark.parametrize("learners", LEARNERS)
@pytest.mark.parametrize(("task", "agent", "aux"), ONLINE)
def test_an_online_agent_trains_compiled_with_auto_actors(task, agent, aux, learners, tmp_path):
    options = [*COMPILED, "--learners", learners, "--actors", "auto", "--agent", agent]
    with train(tmp_path, task, *options, "--aux", *aux.split(), "eval.video=false") as command:
        command.finish()
    assert assert_compiled(tmp_path)["actor_choice"]
    assert assert_orderly(tmp_path, [800, 1600])["samples_per_insert"] == 4


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    options = {"episodes": 20, "serial": True, "preset": "smoke", "env": {"size": 24}}
    return paceline.collect_data(CENTRE[0], out=folder, **options)["path"]


@pytest.mark.long
@pytest.mark.parametrize("learners", LEARNERS)
@pytest.mark.parametrize(("workflow", "agent", "aux"), ON_DATA)
def test_an_agent_learns_from_data_compiled(workflow, agent, aux, learners, data, tmp_path):
    method = ["--agent", agent, f"aux={aux}", "eval.video=false"]
    if workflow == "pretrain":
        method = ["--objective", aux]
    options = [*COMPILED, "--learners", learners, *method, "--out", tmp_path]
    with Command(workflow, data, *options) as command:
        command.finish()
    assert assert_compiled(tmp_path)["updates"] == 40


@pytest.mark.long
def test_a_second_seed_and_a_restarted_learner_compile_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    options = [CENTRE[0], *COMPILED, "env.size=24", "eval.video=false", "--actors", 1]
    with train(tmp_path / "first", *options) as command:
        command.finish()
    assert summary(tmp_path / "first")["compiler_cache"] == "cold"
    assert any((tmp_path / "cache/paceline/compiler").iterdir())
    with train(tmp_path / "second", *options, "--seed", 1, "--frames", "1M") as command:
        first = command.until(lambda status: status.get("compiler_cache"), "the first update")
        command.worker("learner").kill()
        again = command.until(
            lambda status: (
                status["restarts"]
                and status["first_update_seconds"] != first["first_update_seconds"]
            ),
            "the new learner's first update",
        )
        command.process.terminate()
        command.finish(130)
    assert (first["compiler_cache"], again["compiler_cache"]) == ("warm", "warm")
