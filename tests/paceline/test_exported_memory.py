"""Exported policies that take a state in and give it back, over whole episodes."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from exported_files import assert_plays_as_load_policy
from recurrent_agent import Drqn, Recall

import paceline

pytestmark = pytest.mark.usefixtures("no_pictures")

SERIAL = {"preset": "smoke", "actors": 1, "serial": True, "eval.video": False}
SLIDE = "gym:toy_envs:Slide-v0"
LONG = pytest.mark.long


@pytest.fixture(scope="module")
def r2d2(tmp_path_factory):
    options = SERIAL | {"agent.eval_epsilon": 0, "frames": 1000, "eval.every_frames": 1000}
    return paceline.train(
        "gym:CartPole-v1", agent="r2d2", out=tmp_path_factory.mktemp("r"), **options
    )


@pytest.mark.parametrize("suffix", [".onnx", pytest.param(".pt2", marks=LONG)])
def test_r2d2(r2d2, suffix, tmp_path):
    assert set(assert_plays_as_load_policy(r2d2, tmp_path / f"policy{suffix}", 5)) == {0, 1}


def score_of_the_manuals_script(run, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    paceline.export(run, out="policy.onnx")
    page = (Path(__file__).parents[2] / "docs/exporting.md").read_text()
    exec(page.split('title="play.py"')[1].split("```")[0], names := {})
    return names["score"]


@LONG
def test_the_manuals_script_plays_an_episode(r2d2, tmp_path, monkeypatch):
    assert score_of_the_manuals_script(r2d2, monkeypatch, tmp_path) >= 8  # No pole falls sooner.


@LONG
def test_the_manuals_script_plays_wide_actions_as_load_policy_does(tmp_path, monkeypatch):
    run = paceline.train("gym:Pendulum-v1", out=tmp_path / "run", **SERIAL)
    env, policy = paceline.make_env(run, seed=0), paceline.load_policy(run)
    observation, score = env.reset()[0], 0
    for _ in range(200):
        observation, reward, *_ = env.step(policy(observation))
        score += reward
    assert score_of_the_manuals_script(run, monkeypatch, tmp_path) == pytest.approx(score, 1e-3)


def test_a_policy_that_reads_rewards_says_so_when_it_is_given_none(r2d2):
    policy, observation = paceline.load_policy(r2d2), np.zeros(12, np.float32)
    with warnings.catch_warnings(action="error"):
        policy(observation), policy(observation, 1.0), policy.reset(), policy(observation)
    with pytest.warns(UserWarning, match="reads the last step's reward") as caught:
        policy(observation)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("suffix", [pytest.param(".onnx", marks=LONG), ".pt2"])
def test_a_users_recurrent_policy(suffix, tmp_path):
    options = SERIAL | {"frames": 1000, "env.frame_stack": 1, "agent.learning_rate": 0.01}
    run = paceline.train(
        partial(Recall, delay_steps=2), agent=Drqn, out=tmp_path / "run", **options
    )
    answers = assert_plays_as_load_policy(run, tmp_path / f"policy{suffix}", 8)[2::3]
    assert set(answers) == {0, 1}  # They follow the cue, which only the state holds.


@LONG  # `test_imitation.py` exports PRISE in every run of the tests.
@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize("agent", ["dt", "bc-transformer", "prise"])
def test_an_agent_that_looks_back_over_a_window(agent, suffix, tmp_path):
    data = tmp_path / "data"
    paceline.collect_data(SLIDE, episodes=4, out=data, serial=True, preset="smoke")
    options = {"preset": "smoke", "agent": agent, "eval.video": False}
    options |= {"agent.samples_actions": False} if agent != "dt" else {}
    run = (paceline.offline if agent == "dt" else paceline.imitate)(
        data, out=tmp_path / "run", **options
    )
    assert assert_plays_as_load_policy(run, tmp_path / f"policy{suffix}").std() > 0
