"""The published sweeps, and the manual's list of what each reproduces."""

import csv
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from small_sweeps import run_small, shrink

import paceline
from paceline.sweeps.checks import resolve_run
from paceline.sweeps.grid import read_sweep
from paceline_services.planning.schedule import plan_pace

ROOT = Path(__file__).parents[2]
FILES = {file.stem: file for file in sorted((ROOT / "sweeps/published").glob("*.yaml"))}
ROWS = re.findall(r"^\| (.*) \|$", (ROOT / "docs/papers.md").read_text(), re.M)
NUMBERS = {
    "Thesis Figure": [f"2.{number}" for number in range(1, 13)],
    "Thesis Table": [f"2.{number}" for number in range(1, 6)],
    "SimTPR Figure": [str(number) for number in range(1, 11)],
    "SimTPR Table": [str(number) for number in range(1, 9)],
}


def outputs_in(row):
    return re.findall(r"`([\w.-]+\.(?:pdf|tex))`", row)


def promised():
    """By sweep, the figures and tables that the manual says its report has."""
    found = defaultdict(set)
    for row in filter(outputs_in, ROWS):
        for name in re.findall(r"`([\w-]+)\.yaml`", row[: row.index(outputs_in(row)[0])]):
            found[name].update(outputs_in(row))
    return found


def test_the_manual_gives_every_file_a_figure_and_names_no_other():
    assert promised().keys() == FILES.keys()
    assert set(re.findall(r"`([\w-]+)\.yaml`", "".join(ROWS))) == FILES.keys()


def test_every_table_and_figure_of_the_papers_has_a_sweep_or_is_a_diagram():
    listed = defaultdict(set)
    for row in ROWS:
        if source := re.match(r"(\w+ (?:Figure|Table))s? (.*?) \|", row):
            listed[source[1]].update(re.findall(r"[\d.]+", source[2]))
            assert outputs_in(row) or "| Diagrams |" in row, row
    assert listed == {kind: set(numbers) for kind, numbers in NUMBERS.items()}


def test_the_manuals_figures_are_of_kinds_that_reports_make():
    code = "".join(file.read_text() for file in (ROOT / "paceline/reports").rglob("*.py"))
    for sweep, outputs in promised().items():
        for stem in (re.sub(r"(-\d+)?\.\w+$", "", name) for name in outputs):
            if swept := re.fullmatch(r"(setting-|pretraining-)(.+)", stem):
                stem, jobs = swept[1], read_sweep(FILES[sweep], {})
                assert len({job.options.get(swept[2]) for job in jobs} - {None}) > 2, sweep
            assert re.search(f'"{stem}["{{]', code), stem


def one_of_each_method(name, stage=""):
    jobs = (job for job in read_sweep(FILES[name], {}) if job.stage == stage)
    return [resolve_run(job) for job in {job.method: job for job in jobs}.values()]


def test_a_batch_size_changes_neither_tacos_updates_nor_simtprs_passes_over_its_data():
    online = one_of_each_method("taco-batch-sizes")
    assert len({config.learner.batch_size for config in online}) == 5
    assert {plan_pace(config).total_updates for config in online} == {249_000}
    encoders = one_of_each_method("simtpr-batch-sizes", "encoders")
    assert {config.learner.batch_size * config.updates for config in encoders} == {64 * 234_000}


@pytest.mark.parametrize(
    "pair", ["simtpr-baselines simtpr-ablations", "premier-taco-dmc premier-taco-random-data"]
)
def test_sweeps_that_may_share_a_folder_agree_on_their_common_jobs(pair):
    ours, theirs = (
        {job.name: job.arguments(Path()) for job in read_sweep(FILES[name], {})}
        for name in pair.split()
    )
    common = ours.keys() & theirs.keys()
    assert any(name.startswith("encoders/") for name in common)
    assert [name for name in common if ours[name] != theirs[name]] == []


def test_a_shrunk_sweep_keeps_its_methods_and_its_swept_setting(tmp_path):
    (file := tmp_path / "small.yaml").write_text(shrink(FILES["taco-batch-sizes"]))
    jobs = read_sweep(file, {})
    assert len({(job.task, job.seed) for job in jobs}) == 1
    assert [job.options["learner.batch_size"] for job in jobs] == [4, 8, 12, 16, 20] * 2


@pytest.mark.long
@pytest.mark.parametrize("name", FILES)
def test_it_runs_at_smoke_size_through_to_its_figures(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(folder := f"{sys.prefix}/robots/libero")
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path.parent / "libero"))
    # Each run's own page would take longer than the run.
    monkeypatch.setattr("paceline.reports.report.write_run_page", lambda *_: None)
    sweep = run_small(FILES[name], monkeypatch)
    assert set(sweep.states.values()) == {"finished"}
    paceline.report(sweep, out="report")
    for output in promised()[name]:
        is_figure = output.endswith(".pdf")
        file = Path("report", "figures" if is_figure else "tables", output)
        assert (b"%PDF" if is_figure else rb"\toprule") in file.read_bytes()
        assert list(csv.DictReader(file.with_suffix(".csv").read_text().splitlines()))
