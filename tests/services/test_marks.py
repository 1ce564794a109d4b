"""The learner passes marks by itself, and any evaluator gives an episode the same score."""

import pytest
import torch
from runs import STAMPED, assert_orderly, eval_rows, train

import paceline
from paceline.runs.training import check_options
from paceline_learner.agents.registry import make_policy
from paceline_learner.state import to_arrays
from paceline_services.acting.evaluator import Evaluator, episode_batches
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.planning.experience import Experience
from paceline_services.planning.role_plans import EvaluationPlan

pytestmark = pytest.mark.usefixtures("no_pictures")
MARKS = list(range(80, 321, 80))


@pytest.mark.slow
def test_weights_at_a_mark_have_seen_no_later_step_and_a_pool_scores_them(tmp_path):
    arguments = [*STAMPED, "--actors", 1, "--frames", 320, "eval.every_frames=80"]
    arguments += ["eval.episodes=5", "eval.envs=2", "eval.workers=2", "replay.warmup_steps=40"]
    arguments += ["--aux", "witness_objective:Witness", f"aux.log={tmp_path / 'seen'}"]
    arguments += [f"env.kwargs.log={tmp_path / 'taken'}", "learner.prefetch_batches=16"]
    with train(tmp_path / "run", *arguments, "replay.samples_per_insert=16") as run:
        run.finish()
    result = assert_orderly(tmp_path / "run", MARKS, episodes=5)
    assert (result["feed"], result["steps_by_actor"]) == ("cached", [320])
    taken = {line: count for count, line in enumerate(lines(tmp_path / "taken"), 1)}
    newest = [max(taken.get(s, 0) for s in line.split(",")) for line in lines(tmp_path / "seen")]
    assert len(newest) == 280
    for mark in MARKS:  # One update a step, after the warm-up.
        assert mark - 20 < max(newest[: mark - 40]) <= mark
    assert "Started" in (tmp_path / "run/logs/evaluator-1.log").read_text()
    last = [float(row["episode_return"]) for row in eval_rows(tmp_path / "run")[-5:]]
    assert paceline.evaluate(tmp_path / "run")["returns"] == last


def lines(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("dmc:cartpole_swingup", {"env.size": 24, "env.max_episode_frames": 40}),
        ("gym:toy_envs:Stamped-v0", {"agent.encoder": "small", "agent.eval_epsilon": 0.5}),
    ],
)
def test_a_score_depends_on_the_snapshot_and_the_episode_alone(task, options):
    config = check_options(task, {"preset": "smoke", "eval.envs": 3, **options})
    plan = EvaluationPlan.of(config, Experience())
    first, second = Evaluator(plan), Evaluator(plan)
    weights = to_arrays(make_policy(config.agent, first.spec).state_dict())

    def returns(evaluator, episodes):
        return [own.episode_return for own in evaluator.score(weights, 8, episodes, False).episodes]

    whole = returns(first, range(7))
    assert len(set(whole)) > 3
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    for episodes in [*episode_batches(range(7), 3)[::-1], range(1), range(3, 5)]:
        assert returns(second, episodes) == whole[episodes.start : episodes.stop]
    torch.set_num_threads(threads)
    first.close()
    second.close()


def test_a_resume_scores_a_snapshot_that_was_taken_while_its_checkpoint_was_read(
    tmp_path, monkeypatch
):
    options = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
    whole = paceline.train("gym:toy_envs:Centre-v0", out=tmp_path, **options)
    expected, real_load = eval_rows(whole), Checkpoints.load

    def load(checkpoints):
        """As the Ray learner leaves it: the driver's books lack the last mark."""
        run = real_load(checkpoints).run
        mark, frame, _, blob = run["evaluations"]["scored"]
        run["evaluations"] |= {"last_mark": 200, "scored": None}
        del run["evaluations"]["rows"][1:]
        run["late_snapshots"] = [(mark, frame, blob)]
        return checkpoints.current

    monkeypatch.setattr(Checkpoints, "load", load)
    monkeypatch.setattr(
        "paceline_services.learning.updater.Updater.acting_weights", None
    )  # None is taken anew.
    resumed = eval_rows(paceline.resume(tmp_path))
    for column in ("frame", "episode_return"):
        assert [row[column] for row in resumed] == [row[column] for row in expected]
