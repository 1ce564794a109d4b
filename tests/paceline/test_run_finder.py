"""Which runs `paceline monitor` finds, how it labels them, and what it makes of their scores."""

import json
import os
import socket

import pytest
from typer.testing import CliRunner
from written_runs import write_run

from paceline.cli import app
from paceline.monitoring import finder
from paceline.monitoring.finder import RunFinder
from paceline_base.errors import InputError
from paceline_services.dashboards.experiment_metrics import MOST_MARKS, describe_experiment
from paceline_services.dashboards.watched_run import WatchedRun
from paceline_services.monitoring.run_links import RUN_LINKS_VARIABLE, link_run

TASK = "dmc:walker_run"


def labels(found, *names):
    return [tuple(run.labels[name] for name in names) for run in found.look()]


def samples(runs, name, *by):
    (family,) = (own for own in describe_experiment(runs) if own.name == f"paceline_{name}")
    return {tuple(sample.labels[label] for label in by): sample.value for sample in family.samples}


def test_a_sweeps_runs_are_found_as_they_start_and_named_by_its_methods(tmp_path):
    (sweep := tmp_path / "ablation").mkdir()
    found = RunFinder([sweep])
    assert found.look() == []
    job = {"command": "train", "task": TASK, "options": {}, "error": None, "stage": "tune"}
    jobs = {f"w/{m}/seed-{s}": job | {"method": m, "seed": s} for m in "ab" for s in (1, 2)}
    (sweep / "sweep.json").write_text(json.dumps({"format": 1, "jobs": jobs}))
    write_run(sweep / "w/a/seed-2", TASK, 2, [0, 1])
    assert labels(found, "run", "experiment", "task", "method", "seed") == [
        ("ablation/w/a/seed-2", "ablation", TASK, "tune/a", "2")
    ]
    write_run(sweep / "w/b/seed-1", TASK, 1, [0, 1])
    assert labels(found, "method", "seed") == [("tune/a", "2"), ("tune/b", "1")]
    assert labels(RunFinder([sweep / "w/b/seed-1"]), "run", "method") == [("seed-1", "tune/b")]


def test_a_studys_runs_are_named_by_their_points(tmp_path):
    (tmp_path / "samples.json").write_text("{}")
    point = 'fixed, env.kwargs.name="a}\\'
    for repeat in (0, 1):
        run = write_run(tmp_path / f"runs/{repeat}", TASK, repeat, [0, 1], aux="taco")
        (run / "point.json").write_text(json.dumps({"format": 1, "label": point}))
    variant = f"{tmp_path.name}, {TASK}, drqv2+taco, {point}"
    assert labels(RunFinder([tmp_path]), "point", "variant") == [(point, variant)] * 2


def test_loose_runs_are_averaged_only_if_they_are_seeds_of_one_another(tmp_path):
    for name, seed, scores, state, options in (
        ("a", 0, [0, 10], "finished", {}),
        ("b", 1, [2, 30], "finished", {"learner.threads": 3}),
        ("c", 2, [4, 50], "failed", {}),
        ("d", 0, [100, 900], "finished", {"agent.n_step": 5}),
    ):
        last = {"eval_return": scores[-1]}
        write_run(tmp_path / name, TASK, seed, scores, state, last, frames=1000, **options)
    runs = RunFinder([tmp_path]).look()
    seeds, other = runs[0].labels["variant"], runs[3].labels["variant"]
    assert samples(runs, "experiment_return", "variant", "mark") == {
        (seeds, "0"): 2,
        (seeds, "1000"): 30,
        (other, "0"): 100,
        (other, "1000"): 900,
    }
    assert samples(runs, "final_return", "variant", "seed") == {
        (seeds, "0"): 10,
        (seeds, "1"): 30,
        (other, "0"): 900,
    }
    assert samples(runs, "experiment_runs", "variant", "state")[seeds, "failed"] == 1


def test_a_long_curve_is_thinned_and_keeps_both_ends():
    run = WatchedRun({"variant": "v"}, "running", None, 0, None, {n: n for n in range(1002)})
    curve = samples([run], "experiment_return", "mark")
    assert MOST_MARKS / 2 <= len(curve) <= MOST_MARKS
    assert (curve["0",], curve["1001",]) == (0, 1001)


def test_a_finished_run_that_is_made_anew_is_read_again(tmp_path):
    found = RunFinder([write_run(tmp_path, TASK, 0, [0, 1], summary={"eval_return": 1})])
    assert found.look()[0].eval_return == 1
    for file in write_run(tmp_path, TASK, 5, [0, 2], summary={"eval_return": 2}).iterdir():
        os.utime(file, (1, 1))  # The clock of a file system may be coarse.
    assert [(run.labels["seed"], run.eval_return) for run in found.look()] == [("5", 2)]


def test_odd_folders_neither_hide_a_run_nor_count_it_twice(tmp_path, monkeypatch, caplog):
    root = tmp_path / "project"
    write_run(root / os.fsdecode(b"caf\xe9"), TASK, 0, [0, 1])
    (write_run(root / "damaged", TASK, 0, [0, 1]) / "summary.json").write_text("{")
    (root / "config.yaml").write_text("the: project's own\n")
    (root / "circle").symlink_to(root)
    (root / "gone").symlink_to(tmp_path / "nothing")
    monkeypatch.setenv(RUN_LINKS_VARIABLE, str(root / "links"))
    for _ in range(2):
        link_run(write_run(tmp_path / "far", TASK, 0, [0, 1]))
    names = labels(found := RunFinder([root, root / "circle"]), "run")
    found.look()
    assert caplog.text.count("damaged is left out") == 1
    assert names == [(str(tmp_path / "far"),), ("project/caf\\udce9",)]


def test_two_runs_of_one_name_are_labelled_by_their_paths(tmp_path):
    runs = [write_run(tmp_path / folder / "run", TASK, 0, [0, 1]) for folder in "ab"]
    assert labels(RunFinder(runs), "run") == [(str(run),) for run in runs]


def test_another_nodes_loopback_is_never_scraped():
    def address(host, listens_on):
        url = f"http://{listens_on}:80/metrics"
        status = {"status": "running", "metrics_url": url, "driver_host": host}
        return WatchedRun.from_status({}, status).address

    assert address(socket.gethostname(), "127.0.0.1") == "127.0.0.1:80"
    assert address("another-node", "127.0.0.1") is None
    assert address("another-node", "node7") == "node7:80"


def test_bad_input_is_refused_before_anything_starts(tmp_path, monkeypatch):
    for folder in "abc":
        (tmp_path / folder).mkdir()
    monkeypatch.setattr(finder, "MOST_FOLDERS", 3)
    with pytest.raises(InputError, match="more than 3 folders"):
        RunFinder([tmp_path]).look()
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for command, words in (("monitor", "is not a folder"), ("cluster graphs", "is not a file")):
        refusal = CliRunner().invoke(app, [*command.split(), str(tmp_path / "typo")])
        assert (refusal.exit_code, words in refusal.output) == (2, True)
