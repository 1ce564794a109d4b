import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from runs import Command, assert_orderly

import paceline
from paceline.reports.runs import find_results

ROOT = Path(__file__).parent.parent


def test_generated_files_are_current():
    files = runpy.run_path(ROOT / "scripts" / "generate.py")["generated_files"]()
    assert [path for path, text in files.items() if (ROOT / path).read_text() != text] == []


def test_links_in_the_docs_lead_somewhere():
    links = [
        page.parent / target.partition("#")[0]
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target in re.findall(r"\]\((?!http|#)([^)]+)\)", page.read_text())
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


def test_the_kept_results_give_the_scores_that_their_runs_recorded():
    results, _ = find_results([ROOT / "results"])
    scored = [result for result in results if result.is_scored]
    assert len(scored) > 10
    for result in scored:
        recorded = result.summary["eval_return" if result.measure == "return" else "eval_success"]
        assert result.curve[-1, 2] == pytest.approx(recorded)


def test_the_sweeps_in_the_docs_are_valid(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.DOTALL)
    counts = []
    for text in blocks:
        (file := tmp_path / "sweep.yaml").write_text(text)
        counts.append(len(paceline.sweep(file, out=tmp_path / "out", dry_run=True).sizes))
    assert counts == [12, 6]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_runs_from_any_directory(kind, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, requirement = tmp_path / "venv/bin/pip", f"paceline[all] @ git+file://localhost{ROOT}"
    if kind == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        requirement = f"{next(tmp_path.glob('*.whl'))}[all]"
    subprocess.run([pip, "install", "-q", "-c", ROOT / "constraints.txt", requirement], check=True)
    (tmp_path / "replay.py").write_text("raise SystemExit('shadowed')")
    arguments = [
        "train",
        "dmc:cartpole_balance",
        "--preset",
        "smoke",
        "--aux",
        "taco",
        "--out",
        "run",
    ]
    options = {
        "program": [tmp_path / "venv/bin/paceline"],
        "cwd": tmp_path,
        "env": {"PYTHONPATH": ""},
    }
    with Command(*arguments, **options) as run:
        run.finish()
    assert_orderly(tmp_path / "run", [800, 1600])
