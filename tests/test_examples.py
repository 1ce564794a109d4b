import sys
from pathlib import Path

from runs import Command, metrics, summary

EXAMPLES = Path(__file__).parent.parent / "examples"


def example(name, *arguments, folder):
    with Command(EXAMPLES / name, *arguments, program=[sys.executable], cwd=folder) as command:
        return command.finish().stdout


def test_a_custom_environment_trains(tmp_path):
    assert "Caught" in example("custom_environment.py", folder=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert summary(run)["status"] == "finished" and summary(run)["updates"]


def test_a_custom_objective_trains_a_policy_that_python_can_play(tmp_path):
    example("custom_objective.py", folder=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert any(row.get("loss/slowness", 0) > 0 for row in metrics(run))
    assert 0 < float(example("trained_policy.py", run, folder=tmp_path).split()[-1]) <= 200
