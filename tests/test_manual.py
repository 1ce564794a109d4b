"""The manual's snippets run, and its reference describes every argument."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from runs import Command, summary

import paceline
from paceline.cli.train_arguments import check_train_arguments

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language, the name of the file that it is, and its text."""
    return re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', page.read_text(), re.S | re.M)


def follow_the_tutorial(folder, edit=lambda text: text):
    for language, file, text in blocks(ROOT / "docs/tutorial.md"):
        if file:
            (folder / file).write_text(edit(text))
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            is_latex = program.endswith("tex")
            installed = [program if is_latex else Path(sys.executable).with_name(program)]
            with Command(*words, program=installed, cwd=folder, env={"PYTHONPATH": ""}) as command:
                command.finish()
    assert "inverse" in (folder / "report/report.html").read_text()
    log = (folder / "paper.log").read_text(errors="replace")
    assert "report/figures/curves.pdf" in log and not re.search("undefined|Overfull", log)
    return [summary(run)["eval_return"] for run in folder.glob("runs/sweep/*/*/seed-*")]


def test_the_tutorial_runs_from_an_empty_folder_when_its_runs_are_cut_short(tmp_path):
    def shorter(text):
        return text.replace("frames: 3000", "frames: 520").replace("[1, 2, 3]", "[1]")

    assert len(follow_the_tutorial(tmp_path, shorter)) == 2


@pytest.mark.long
def test_the_tutorial_learns_as_it_is_written(tmp_path):
    scores = follow_the_tutorial(tmp_path)
    assert len(scores) == 6 and sum(scores) / 6 > 0.7, scores  # Chance is 0.2.


def snippets(page):
    return [text for language, file, text in blocks(page) if language == "python" and not file]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name
)
def test_a_pages_python_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"paceline": paceline, "__name__": __name__}
    for text in snippets(page):
        exec(text, names)
    assert len(names) > 3


def test_every_train_command_has_valid_settings(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "".join(text for page in PAGES for _, _, text in blocks(page)).replace("\\\n", " ")
    commands = re.findall(r"^paceline train ([a-z]+:.*)", text, re.M)
    assert len(commands) > 10
    for command in commands:
        check_train_arguments(shlex.split(command, comments=True), has_gpu=False)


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
