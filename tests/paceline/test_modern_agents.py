"""SPR, BBF and DrM in whole runs."""

from functools import partial

import pytest
from field_envs import Robot
from own_callbacks import StopAtFirstScore
from runs import assert_orderly, metrics, train

import paceline

pytestmark = pytest.mark.usefixtures("no_pictures")

SERIAL = {"preset": "smoke", "actors": 1, "serial": True, "env.size": 24, "eval.video": False}
OWN_METRIC = {"spr": "loss/prediction", "bbf": "loss/prediction", "drm": "dormant_ratio"}


@pytest.mark.parametrize(
    "agent", ["bbf", *(pytest.param(name, marks=pytest.mark.long) for name in ("spr", "drm"))]
)
def test_it_learns_from_fields_resumes_exactly_and_is_exported(agent, tmp_path):
    task = partial(Robot, actions="box" if agent == "drm" else "binary")
    start = partial(paceline.train, task, agent=agent, aux="taco", **SERIAL)
    whole = start(out=tmp_path / "whole")
    with pytest.raises(LookupError, match="enough"):
        start(out=tmp_path / "parts", callbacks=[StopAtFirstScore()])
    resumed = paceline.resume(tmp_path / "parts")
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert {OWN_METRIC[agent], "loss/taco"} <= {name for row in metrics(whole) for name in row}
    assert paceline.export(whole, out=tmp_path / "policy.pt2")["frame"] == 400


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "task", "more"),
    [
        ("spr", "atari:Pong", ["--aux", "simtpr"]),
        ("bbf", "atari:Pong", ["--aux", "taco", "--learners", 2, "actor.inference=server"]),
        ("drm", "metaworld:hammer", ["--aux", "simtpr", "actor.inference=server"]),
    ],
)
def test_it_runs_through_ray(agent, task, more, tmp_path):
    with train(tmp_path, task, "--agent", agent, "--preset", "smoke", *more) as run:
        run.finish()
    assert assert_orderly(tmp_path, [800, 1600])["samples_per_insert"] == 4
    assert any(OWN_METRIC[agent] in row for row in metrics(tmp_path))
