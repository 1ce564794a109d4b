"""The manual's snippets run, and its reference describes every argument."""

import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from runs import Command, summary

import paceline
from paceline.cli import app
from paceline.cli.train_arguments import check_train_arguments
from paceline.reports.style import Style

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language, the name of the file that it is, and its text."""
    return re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', page.read_text(), re.S | re.M)


@pytest.mark.usefixtures("no_pictures")
def test_the_tutorials_files_train_and_play_when_cut_short(tmp_path, monkeypatch):
    """The long test below follows the tutorial's commands, and compiles its paper."""
    for _, file, text in blocks(ROOT / "docs/tutorial.md"):
        if file:
            (tmp_path / file).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert len(paceline.sweep("sweep.yaml", out="runs/sweep", dry_run=True).sizes) == 6
    options = {"frames": 520, "serial": True, "eval": {"episodes": 2, "video": False}}
    run = paceline.train(
        "gym:catch:Catch", config="catch.yaml", aux="inverse:Inverse", out="runs/first", **options
    )
    assert 0 < run.metrics()["loss/inverse"][-1] < 2  # Guessing one of three actions costs 1.1.
    assert runpy.run_path("play.py")["is_over"]


@pytest.mark.long
def test_the_tutorial_learns_from_an_empty_folder_as_it_is_written(tmp_path):
    for language, file, text in blocks(ROOT / "docs/tutorial.md"):
        if file:
            (tmp_path / file).write_text(text)
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            is_latex = program.endswith("tex")
            installed = [program if is_latex else Path(sys.executable).with_name(program)]
            with Command(
                *words, program=installed, cwd=tmp_path, env={"PYTHONPATH": ""}
            ) as command:
                command.finish()
    assert "inverse" in (tmp_path / "report/report.html").read_text()
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert "report/figures/curves.pdf" in log and not re.search("undefined|Overfull", log)
    scores = [summary(run)["eval_return"] for run in tmp_path.glob("runs/sweep/*/*/seed-*")]
    assert len(scores) == 6 and sum(scores) / 6 > 0.7, scores  # Chance is 0.2.


def snippets(page):
    return [text for language, file, text in blocks(page) if language == "python" and not file]


@pytest.fixture
def run_snippets(tmp_path, monkeypatch, no_pictures):
    """Gives a function that runs a page's Python in order, and returns the names that it made."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": __name__}
        for text in snippets(ROOT / "docs" / page):
            exec(text, names)
        return SimpleNamespace(**names)

    return run


def test_each_page_with_python_has_a_test_below():
    tested = {"columns.md", "python.md", "sharing.md"}
    assert {page.name for page in PAGES if snippets(page)} == tested


def test_the_columns_page_records_chances_and_writes_memories_back(run_snippets):
    made, mode = run_snippets("columns.md"), paceline.Mode(explore=True)
    chances = np.array([0.25, 0.75])
    actions = made.MyPolicy.choose_actions(None, np.log(np.tile(chances, (8, 1))), mode)
    assert mode.recorded["chance"] == pytest.approx(chances[actions])
    assert made.RecurrentConfig().window.burn_in_steps == 20
    assert made.drawn.observations.shape == (16, 9, 3)
    assert made.drawn.columns["memory"].shape == (16, 2, 8)
    # The page stored 0, 4 and 8, and then added 1 to those that it drew.
    assert (made.replay.sample_sequences(64).columns["memory"] % 4 == 1).any()


def test_the_python_page_trains_plays_and_samples(run_snippets):
    made = run_snippets("python.md")
    statuses = [paceline.Run(folder).summary["status"] for folder in Path("runs").iterdir()]
    assert statuses == ["finished", "finished"]
    assert Path("run.pdf").read_bytes().startswith(b"%PDF")
    assert made.sample.observations.shape == (256, *made.env.observation_space.shape)


def test_the_sharing_pages_lone_file_acts_as_its_run_does(run_snippets):
    made = run_snippets("sharing.md")
    observations = np.stack([made.env.reset(seed=seed)[0] for seed in range(8)])
    assert np.array_equal(made.policy(observations), paceline.load_policy(made.run)(observations))
    assert made.env.action_space.contains(made.action)


def test_every_train_command_has_valid_settings(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "".join(text for page in PAGES for _, _, text in blocks(page)).replace("\\\n", " ")
    commands = re.findall(r"^paceline train ([a-z]+:.*)", text, re.M)
    assert len(commands) > 10
    for command in commands:
        check_train_arguments(shlex.split(command, comments=True), has_gpu=False)


def test_every_command_exists_and_has_the_options_that_the_manual_gives_it():
    text = "".join(text for page in PAGES for _, _, text in blocks(page)).replace("\\\n", " ")
    lines = re.findall(r"^paceline (.*)", text, re.M)
    assert len(lines) > 40
    for line in lines:
        command = typer.main.get_command(app)
        words = shlex.split(line.partition(" -- ")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for option in command.params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= options, line


def test_the_style_file_in_the_manual_is_valid(tmp_path):
    (text,) = [text for language, _, text in blocks(ROOT / "docs/reports.md") if language == "yaml"]
    (file := tmp_path / "style.yaml").write_text(text)
    style = Style(["drqv2", "taco"], ["dmc:walker_run"], file)
    assert (style.name("taco"), style.file.font, style.warnings) == ("TACO (ours)", "serif", [])


def test_the_sweeps_in_the_manual_are_valid(tmp_path):
    counts = []
    for language, _, text in blocks(ROOT / "docs/sweeps.md"):
        if language == "yaml":
            (file := tmp_path / "sweep.yaml").write_text(text)
            counts.append(len(paceline.sweep(file, out=tmp_path / "out", dry_run=True).sizes))
    assert counts == [12, 6]


@pytest.mark.parametrize("name", paceline.__all__)
def test_a_public_function_or_class_describes_each_argument(name):
    found = getattr(paceline, name)
    is_plain = not callable(found) or name.endswith(("Config", "Error", "Interrupted", "Batch"))
    parameters = set() if is_plain else set(inspect.signature(found).parameters) - {"recorded"}
    assert found.__doc__ and parameters <= set(re.findall(r"^ +\**(\w+): ", found.__doc__, re.M))


@pytest.mark.parametrize("link", ["../examples/gone.py", "results.md#gone"])
def test_the_sites_build_fails_on_a_broken_link(link, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/results.md").write_text(f"# Results\n\n[It]({link})")
    (config := tmp_path / "mkdocs.yml").write_text(
        f"INHERIT: {ROOT / 'mkdocs.yml'}\ndocs_dir: docs\nhooks: []\nplugins: []\nnav: [results.md]"
    )
    command = [sys.executable, "-m", "mkdocs", "build", "-f", config]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode and "gone" in built.stderr
