"""What a run has stored survives refusals, copies, lost files and extensions that never end."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from runs import assert_orderly, complete_checkpoints, eval_rows
from typer.testing import CliRunner

import paceline
from paceline.cli import app
from paceline.reports.runs import find_results
from paceline.runs.launching import Watcher
from paceline.settings.reading import read_config
from paceline_services.runners import serial

pytestmark = pytest.mark.usefixtures("no_pictures")

TASK = "gym:toy_envs:Centre-v0"
TOY = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
TOY |= {"replay.samples_per_insert": 0.4}


@pytest.fixture(autouse=True)
def _quick_endings(monkeypatch):
    """Drawing, and the metrics server's last poll, would take most of these tests' time."""
    monkeypatch.setattr("socketserver.BaseServer.serve_forever.__defaults__", (0.01,))


@pytest.fixture
def run(tmp_path):
    return paceline.train(TASK, out=tmp_path / "run", **TOY).path


@pytest.fixture
def run_with_url(tmp_path):
    url = {"checkpoint.url": str(tmp_path / "saves")}
    return paceline.train(TASK, out=tmp_path / "run", **TOY, **url).path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def url_of(run):
    return read_config(run / "config.yaml")["checkpoint.url"]


def stop_extension(run, monkeypatch, at_frame, signal_number=signal.SIGINT):
    real_turn = serial.SerialRunner._turn

    def turn(runner):
        real_turn(runner)
        if runner._run.frames >= at_frame:
            os.kill(os.getpid(), signal_number)

    with monkeypatch.context() as patch, pytest.raises(paceline.RunInterrupted):
        patch.setattr(serial.SerialRunner, "_turn", turn)
        paceline.resume(run, frames="1e12")


def test_a_refused_run_changes_nothing(run_with_url, tmp_path):
    (tmp_path / "file").touch()
    before = contents(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for options, words in [
            ({"metrics.port": busy.getsockname()[1]}, "Cannot serve metrics"),
            ({"checkpoint.url": str(tmp_path / "file/under")}, "Cannot use the checkpoints"),
        ]:
            with pytest.raises(paceline.InputError, match=words):
                paceline.resume(run_with_url, frames=4000, **options)
            with pytest.raises(paceline.InputError, match=words):
                paceline.train(TASK, out=tmp_path / "new", **TOY, **options)
            assert contents(tmp_path) == before


def test_a_cluster_that_cannot_be_joined_leaves_no_run(tmp_path, monkeypatch):
    def refuse(**options):
        raise ConnectionError("nothing listens there")

    monkeypatch.setattr("ray.init", refuse)
    with pytest.raises(paceline.InputError, match="Cannot join Ray"):
        paceline.train(TASK, out=tmp_path / "run", address="127.0.0.1:1", **TOY | {"serial": False})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("how", ["copied", "copied with no owner known", "rebuilt"])
def test_a_second_directory_leaves_the_first_ones_checkpoints(how, run_with_url, tmp_path):
    saves, copy = tmp_path / "saves", tmp_path / "copy"
    if "no owner" in how:
        (saves / "owner.json").unlink()
    before = contents(saves)
    if how == "rebuilt":
        second = paceline.resume(saves, out=copy, frames=600, trust=True)
    else:
        second = paceline.resume(shutil.copytree(run_with_url, copy), frames=600, trust=True)
    assert contents(saves) == before
    assert "may belong to another copy" in (copy / "logs/driver.log").read_text()
    assert_orderly(copy, [200, 400, 600])
    first = paceline.resume(run_with_url, frames=600)
    assert first.summary["weights_sha256"] == second.summary["weights_sha256"]
    assert (url_of(run_with_url), url_of(copy)) == (str(saves), None)


def test_a_run_rebuilt_from_a_living_runs_folder_leaves_it(run, tmp_path):
    before = contents(run)
    paceline.resume(run / "checkpoints", out=tmp_path / "rebuilt", frames=600, trust=True)
    assert contents(run) == before


def test_a_moved_run_keeps_its_url_and_may_be_given_another(run_with_url, tmp_path):
    moved = paceline.resume(run_with_url.rename(tmp_path / "moved"), trust=True).path
    assert url_of(moved) == str(tmp_path / "saves")
    before = contents(tmp_path / "saves")
    paceline.resume(moved, frames=600, **{"checkpoint.url": str(tmp_path / "other")})
    assert (url_of(moved), contents(tmp_path / "saves")) == (str(tmp_path / "other"), before)
    assert_orderly(moved, [200, 400, 600])


def test_a_url_is_taken_before_its_first_checkpoint(run_with_url, tmp_path):
    shutil.rmtree(tmp_path / "saves/checkpoint-000001")
    with pytest.raises(paceline.InputError, match=f"is where {run_with_url} saves"):
        paceline.train(config=run_with_url / "config.yaml", out=tmp_path / "again")


def test_a_lost_summary_is_written_again_but_never_by_starting_over(run, tmp_path):
    scores = eval_rows(run)
    (run / "summary.json").write_text("")
    with pytest.raises(paceline.InputError, match=r"damaged\. `paceline resume` writes it again"):
        find_results([run])
    (run / "checkpoints").rename(tmp_path / "aside")
    for lose_summary in (lambda: None, (run / "summary.json").unlink):
        lose_summary()
        with pytest.raises(paceline.InputError, match="has none now"):
            paceline.resume(run)
    assert (
        json.loads(CliRunner().invoke(app, ["status", str(run), "--json"]).stdout)["frames"] is None
    )
    (tmp_path / "aside").rename(run / "checkpoints")
    paceline.resume(run)
    assert assert_orderly(run, [200, 400]) and eval_rows(run) == scores


def test_a_finished_result_outlives_an_extension_that_is_stopped(run, tmp_path, monkeypatch):
    (finished,), _ = find_results([run])
    stop_extension(run, monkeypatch, at_frame=650)
    built = paceline.report(run, out=tmp_path / "report")
    assert "as it finished at 400 frames, since its extension is interrupted" in built.warnings[0]
    assert built.tables["scores"].rows[0][4:6] == [1, finished.curve[-1, 2]]
    assert paceline.evaluate(run / "finished/400")["frame"] == 400
    with pytest.raises(paceline.InputError, match=r"at least that.*finished/400"):
        paceline.resume(run, frames=400)
    paceline.resume(run, frames=800)
    assert find_results([run])[0][0].curve[:, 0].tolist() == [200, 400, 600, 800]


def test_a_hangup_saves_and_the_run_can_be_ended_where_it_stands(run, monkeypatch):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    try:
        stop_extension(run, monkeypatch, at_frame=401, signal_number=signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert complete_checkpoints(run) == [1, 2]
    frames = json.loads((run / "summary.json").read_text())["frames"]
    paceline.resume(run, frames=frames)
    assert [int(row["frame"]) for row in eval_rows(run)] == [200, 400, frames]


def test_status_has_counters_from_the_first_moment(tmp_path):
    seen = []

    def look(plan, directory):
        text = CliRunner().invoke(app, ["status", str(tmp_path), "--json"]).stdout
        seen.append([json.loads(text)[key] for key in ("status", "frames", "steps_stored")])
        assert CliRunner().invoke(app, ["status", str(tmp_path)]).stdout.startswith("Running")

    paceline.train(TASK, out=tmp_path, watcher=Watcher(on_start=look), **TOY)
    paceline.resume(tmp_path, watcher=Watcher(on_start=look))
    assert seen == [["running", 0, 0], ["running", 400, 400]]
