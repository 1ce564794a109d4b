import hashlib
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_kernels import private_jupyter
from nbclient import NotebookClient
from runs import Command, metrics, summary

EXAMPLES = Path(__file__).parent.parent / "examples"
RELEASED = Path(__file__).with_name("released") / "examples"


def example(name, *arguments, folder):
    with Command(
        EXAMPLES / name, *arguments, program=[sys.executable], cwd=folder, env={"PYTHONPATH": ""}
    ) as command:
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


@pytest.mark.parametrize(
    ("name", "loss"),
    [("agent", "loss/dqn"), pytest.param("encoder", "loss/critic", marks=pytest.mark.long)],
)
def test_a_custom_agent_or_encoder_trains(name, loss, tmp_path):
    assert "Return" in example(f"custom_{name}.py", folder=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert f"custom_{name}:" in (run / "config.yaml").read_text()
    assert any(row.get(loss, 0) > 0 for row in metrics(run))


@pytest.mark.long
def test_a_task_that_needs_an_image_and_a_vector_is_learned(tmp_path):
    assert float(example("dict_observations.py", folder=tmp_path).split()[1]) > 3.5


@pytest.mark.long
def test_a_loop_of_ones_own_learns_from_the_replay(tmp_path):
    assert float(example("own_training_loop.py", folder=tmp_path).split()[-1]) > 80  # Chance: 22.


@pytest.mark.long
def test_a_recurrent_agent_recalls_a_cue_from_outside_the_checkout(tmp_path):
    copy = shutil.copy(EXAMPLES / "recurrent_agent.py", tmp_path)
    assert int(re.search(r"(\d+)%", example(copy, folder=tmp_path))[1]) >= 95  # Chance: 50.


def test_each_releases_example_is_still_in_examples_or_is_kept_as_it_was():
    """Before editing an example, copy it to `released/examples/`. Both places are run here."""
    files = [*EXAMPLES.glob("*.*"), *RELEASED.glob("*/*.*")]
    present = {hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files}
    released = [line.split() for line in (RELEASED / "checksums.txt").read_text().splitlines()]
    assert {name.partition("/")[0] for _, name in released} == {"a22ca0f", "816bf2a", "05e0289"}
    assert not [name for checksum, name in released if checksum not in present]


@pytest.mark.long
@pytest.mark.parametrize("file", sorted(RELEASED.glob("*/*.py")), ids=lambda file: file.stem)
def test_a_releases_example_that_has_since_been_edited_runs_unchanged(file, tmp_path):
    example(file, folder=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert summary(run)["status"] == "finished" and summary(run)["updates"]


@pytest.mark.long
def test_optuna_drives_runs(tmp_path):
    assert "learning_rate" in example("optuna_search.py", folder=tmp_path)
    assert len(list(tmp_path.glob("runs/*/*/summary.json"))) == 3


@pytest.mark.parametrize(
    "folder", [EXAMPLES, pytest.param(RELEASED / "05e0289", marks=pytest.mark.long)]
)
def test_the_notebook_runs_from_outside_the_checkout(folder, tmp_path, monkeypatch):
    notebook = nbformat.read(folder / "notebook.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", "")
    with private_jupyter(tmp_path):
        NotebookClient(notebook, startup_timeout=240).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if "data" in output]
    bar, card = (data["text/html"] for data in shown if "text/html" in data)
    assert '<progress value="400" max="400"' in bar and "finished" in card
    assert sum("image/png" in data for data in shown) == 1
    assert outputs[-1].text in ("Caught\n", "Missed\n")
    (run,) = (tmp_path / "runs").iterdir()
    assert any(row.get("loss/slowness", 0) > 0 for row in metrics(run))
