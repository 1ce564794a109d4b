"""Whole runs on the CUDA path. On the stand-in, a race in any of their processes fails the test."""

import pytest
from runs import CENTRE, Command, assert_orderly, metrics, resume, summary, train

import paceline
from paceline_learner.agents.registry import AGENTS

pytestmark = pytest.mark.gpu
long = pytest.mark.long
SMALL = ["--preset", "smoke", "eval.video=false"]
DMC, ATARI, META_WORLD = "dmc:cartpole_balance", "atari:Pong", "metaworld:hammer"
MAIN_JOBS = [(task, aux) for task in (DMC, ATARI, META_WORLD) for aux in ("taco", "simtpr")]
OTHER_AGENTS = [
    *((DMC, agent) for agent in ("drm", "mrq", "sac")),
    *((ATARI, agent) for agent in ("spr", "bbf", "btr", "r2d2")),
]
ON_DATA = [
    *(("offline", agent) for agent in ("td3bc", "cql", "iql", "dt")),
    *(("imitate", agent) for agent in ("bc", "bc-transformer", "prise", "flare", "tracevla")),
    ("pretrain", "none"),
]


def assert_on_the_fast_path(run, path="compiled and captured"):
    result, logs = summary(run), "".join(log.read_text() for log in run.glob("logs/*"))
    assert (result["update_path"], result["restarts"]) == (path, 0), logs
    assert result["hardware"]["gpu"] and "not measured" not in logs
    assert any("feature_rank" in row for row in metrics(run))
    return result


def trained(run, *arguments):
    with train(run, *arguments) as command:
        command.finish()
    return assert_on_the_fast_path(run)


def test_the_cases_have_every_agent():
    assert {agent for _, agent in OTHER_AGENTS + ON_DATA} | {"drqv2", "rainbow"} == set(AGENTS)


@long
@pytest.mark.parametrize(("task", "aux"), MAIN_JOBS)
def test_the_main_job_trains_through_ray(task, aux, tmp_path):
    """It names no device, since a machine with a GPU must take it by default."""
    assert trained(tmp_path, task, *SMALL, "--aux", aux)["feed"] == "cached"
    assert assert_orderly(tmp_path, [800, 1600])["samples_per_insert"] == 4


@long
@pytest.mark.parametrize(("task", "agent"), OTHER_AGENTS)
def test_every_other_online_agent_trains_through_ray(task, agent, tmp_path):
    trained(tmp_path, task, *SMALL, "--agent", agent, "replay.samples_per_insert=4")
    assert_orderly(tmp_path, [800, 1600])


@long
@pytest.mark.parametrize(("cache_gb", "feed"), [(0, "streamed"), (0.0001, "mixed"), (1, "cached")])
def test_each_feed(cache_gb, feed, tmp_path):
    options = [f"learner.frame_cache_gb={cache_gb}", "--shards", 2, "replay.priority_exponent=0.5"]
    assert trained(tmp_path, *CENTRE, *options)["feed"] == feed
    assert_orderly(tmp_path, [200, 400])


@long
@pytest.mark.parametrize("runner", [[], ["--serial"]], ids=["ray", "serial"])
def test_a_run_resumes(runner, tmp_path):
    first = trained(tmp_path, *CENTRE, *runner, "--aux", "taco", "replay.priority_exponent=0.5")
    with resume(tmp_path, "--frames", 600) as command:
        command.finish()
    assert assert_on_the_fast_path(tmp_path)["weights_sha256"] != first["weights_sha256"]
    assert_orderly(tmp_path, [200, 400, 600])


@long
def test_the_inference_server_and_the_evaluators_share_the_gpu(tmp_path):
    result = trained(tmp_path, *CENTRE, "actor.inference=server", "eval.device=cuda")
    assert result["eval_device"] == "cuda"
    assert "cannot act on" not in "".join(log.read_text() for log in tmp_path.glob("logs/*"))
    assert_orderly(tmp_path, [200, 400])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    options = {"episodes": 20, "serial": True, "preset": "smoke", "env": {"size": 24}}
    return paceline.collect_data(CENTRE[0], out=tmp_path_factory.mktemp("data"), **options)["path"]


@long
@pytest.mark.parametrize(("workflow", "agent"), ON_DATA)
def test_an_agent_learns_from_data(workflow, agent, data, tmp_path):
    method = ["--agent", agent, "eval.video=false"]
    if workflow == "pretrain":
        method = ["--objective", "premier-taco"]
    with Command(workflow, data, "--preset", "smoke", *method, "--out", tmp_path) as command:
        command.finish()
    path = "compiled and captured" if AGENTS.load(agent).traceable else "eager"
    assert assert_on_the_fast_path(tmp_path, path)["updates"] == 40
