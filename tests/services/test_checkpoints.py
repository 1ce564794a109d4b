"""Checkpoints and resume, through the serial runner, whose results can be compared exactly."""

import errno
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import fsspec
import pytest
from runs import CENTRE, Command, assert_orderly, complete_checkpoints, eval_rows, summary, train

import paceline
from paceline_services.checkpoints.storage import Storage
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.runners import serial

pytestmark = pytest.mark.usefixtures("no_pictures")

TOY = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
TASK = "gym:toy_envs:Centre-v0"


def interrupt_at_turns(monkeypatch, turns):
    """A real SIGINT, at chosen turns of the loop."""
    real_turn, count = serial.SerialRunner._turn, iter(range(10**9))

    def turn(runner):
        real_turn(runner)
        if next(count) in turns:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(serial.SerialRunner, "_turn", turn)


def scores(run):
    return [(row["frame"], row["episode_return"]) for row in eval_rows(run)]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return paceline.train(TASK, out=tmp_path_factory.mktemp("reference"), **TOY)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        pytest.param(
            "dmc:reacher_easy",
            {"aux": "taco", "replay.priority_exponent": 0.5, "env.size": 32},
            marks=pytest.mark.long,
        ),
        pytest.param("metaworld:push", {"aux": "simtpr", "env.size": 24}, marks=pytest.mark.long),
        pytest.param(
            "atari:Breakout",
            {"aux": "taco", "env.protocol": "sticky", "env.size": 42},
            marks=pytest.mark.long,
        ),
        (TASK, {"replay.samples_per_insert": None, "actor.envs": 2, "env.size": 24}),
    ],
)
def test_an_interrupted_run_ends_with_the_same_weights(task, options, tmp_path, monkeypatch):
    options = {"preset": "smoke", "serial": True, "shards": 2, "eval.video": False, **options}
    options |= {"frames": 1200, "replay.capacity": 220, "replay.warmup_steps": 60}  # It wraps.
    whole = paceline.train(task, out=tmp_path / "whole", **options)
    free_running = "replay.samples_per_insert" in options
    interrupt_at_turns(monkeypatch, {0, 3, 8} if free_running else {0, 17, 52})
    with pytest.raises(paceline.RunInterrupted):
        paceline.train(task, out=tmp_path / "parts", **options)
    for _ in range(2):
        with pytest.raises(paceline.RunInterrupted):
            paceline.resume(tmp_path / "parts")
    parts = paceline.resume(tmp_path / "parts")
    assert parts.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert scores(parts) == scores(whole)


def test_the_frame_cache_changes_no_weight_through_eviction_and_a_resume(tmp_path, monkeypatch):
    options = TOY | {"shards": 2, "aux": "taco", "replay.priority_exponent": 0.5, "frames": 600}
    options |= {"replay.capacity": 220, "replay.warmup_steps": 60}
    budgets = {"streamed": 0, "mixed": 4e-5, "cached": None}
    runs = [
        paceline.train(TASK, out=tmp_path / feed, **options, **{"learner.frame_cache_gb": gb})
        for feed, gb in budgets.items()
    ]
    assert [run.summary["feed"] for run in runs] == [*budgets]
    sent = [run.summary["feed_bytes_per_update"] for run in runs]
    assert sent[0] > sent[1] > sent[2] > 0
    interrupt_at_turns(monkeypatch, {60})
    with pytest.raises(paceline.RunInterrupted):
        paceline.train(TASK, out=tmp_path / "parts", **options)
    runs.append(paceline.resume(tmp_path / "parts", **{"learner.frame_cache_gb": 2e-5}))
    assert len({run.summary["weights_sha256"] for run in runs}) == 1


def test_one_seed_gives_one_result_and_a_stored_config_repeats_it(reference, tmp_path):
    with train(tmp_path / "again", "--config", reference.path / "config.yaml") as run:
        run.finish()
    assert summary(tmp_path / "again")["weights_sha256"] == reference.summary["weights_sha256"]
    other = paceline.train(TASK, out=tmp_path / "other", seed=1, **TOY)
    assert other.summary["weights_sha256"] != reference.summary["weights_sha256"]


def test_a_stored_config_is_not_given_another_presets_name(reference, tmp_path):
    with pytest.raises(paceline.InputError, match="would change only the name"):
        paceline.train(config=reference.path / "config.yaml", preset="paper", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


KILL_AT_WRITE = """
import itertools, os, sys
from paceline.__main__ import main
count, real = itertools.count(), os.replace
limit = int(sys.argv.pop(1))
def replace(source, target):
    if "checkpoints" in str(target) and next(count) == limit:
        os.kill(os.getpid(), 9)
    real(source, target)
os.replace = replace
main()
"""


@pytest.mark.parametrize(
    "write", [13, *(pytest.param(n, marks=pytest.mark.long) for n in (0, 14, 15, 16, 17))]
)
def test_a_kill_in_mid_save_leaves_a_run_that_resumes_exactly(write, reference, tmp_path):
    program = [sys.executable, "-c", KILL_AT_WRITE, str(write)]
    with train(
        tmp_path, *CENTRE, "--serial", "checkpoint.every_seconds=1e-9", program=program
    ) as run:
        run.finish(-signal.SIGKILL)
    assert list((tmp_path / "checkpoints").rglob("*.partial"))
    resumed = paceline.resume(tmp_path, **{"checkpoint.every_seconds": 100})
    assert resumed.summary["weights_sha256"] == reference.summary["weights_sha256"]
    assert_orderly(tmp_path, [200, 400])
    assert not list((tmp_path / "checkpoints").rglob("*.partial"))


@pytest.fixture(scope="module")
def _run_with_two_checkpoints(tmp_path_factory):
    out = tmp_path_factory.mktemp("twice") / "run"
    with pytest.MonkeyPatch.context() as patch:
        interrupt_at_turns(patch, {12})
        with pytest.raises(paceline.RunInterrupted):
            paceline.train(TASK, out=out, **TOY)
    return shutil.copytree(paceline.resume(out).path, out.with_name("pristine"))


@pytest.fixture
def two_checkpoints(_run_with_two_checkpoints):
    """A finished run whose earlier checkpoint is from half way. It is put back where it was made,
    since only there is it trusted."""
    shutil.rmtree(out := _run_with_two_checkpoints.with_name("run"))
    return shutil.copytree(_run_with_two_checkpoints, out)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("part", ["learner.safetensors", "run.msgpack", "manifest.json", "segment"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(
    part, two_checkpoints, reference, caplog
):
    folder = two_checkpoints / "checkpoints"
    if part == "segment":
        newest = Checkpoints(folder).load().shards[0]["segments"][-1]["sha256"]
        (folder / "replay" / f"{newest}.msgpack").unlink()
    else:
        flip_a_byte(folder / "checkpoint-000002" / part)
    resumed = paceline.resume(two_checkpoints)
    assert "checkpoint-000002 is damaged" in caplog.text
    assert resumed.summary["weights_sha256"] == reference.summary["weights_sha256"]
    assert_orderly(two_checkpoints, [200, 400])
    assert complete_checkpoints(two_checkpoints) == [1, 3]


def test_a_run_with_no_usable_checkpoint_is_not_started_over(two_checkpoints):
    before = eval_rows(two_checkpoints)
    manifest = two_checkpoints / "checkpoints" / "checkpoint-000002" / "manifest.json"
    original = manifest.read_text()
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(paceline.InputError, match=r"format 99.*Upgrade"):
        paceline.resume(two_checkpoints)
    manifest.write_text(original)
    for path in two_checkpoints.rglob("run.msgpack"):
        flip_a_byte(path)
    with pytest.raises(paceline.InputError, match=r"000002 is damaged.*000001 is damaged"):
        paceline.resume(two_checkpoints)
    shutil.rmtree(two_checkpoints / "checkpoints")
    with pytest.raises(paceline.InputError, match="has none now"):
        paceline.resume(two_checkpoints)
    assert eval_rows(two_checkpoints) == before


def test_replay_is_written_once_and_evicted_parts_are_removed(tmp_path, monkeypatch):
    written, real_write = [], Storage.write

    def write(storage, name, data):
        written.append(name)
        return real_write(storage, name, data)

    monkeypatch.setattr(Storage, "write", write)
    options = {
        "replay.capacity": 100,
        "checkpoint.every_seconds": 1e-9,
        "replay.samples_per_insert": 0.5,
    }
    paceline.train(TASK, out=tmp_path, frames=800, **TOY, **options)
    segments = [name for name in written if name.startswith("replay/")]
    assert len(set(segments)) == len(segments) > 8
    assert len(list((tmp_path / "checkpoints" / "replay").iterdir())) <= 4
    assert len(complete_checkpoints(tmp_path)) == 2


def test_frames_extends_a_finished_run_and_nothing_else_may_change(two_checkpoints):
    for options, words in [({"frames": 300}, "already has 400"), ({"seed": 2}, "cannot change")]:
        with pytest.raises(paceline.InputError, match=words):
            paceline.resume(two_checkpoints, **options)
    paceline.resume(two_checkpoints, frames=700, actors=3, shards=2)
    assert_orderly(two_checkpoints, [200, 400, 600, 700])
    config = two_checkpoints / "config.yaml"
    assert "importance_end_step: 400" in config.read_text()
    config.write_text(config.read_text().replace("n_step: 3", "n_step: 2"))
    with pytest.raises(
        paceline.InputError, match=r"agent\.n_step=2, but the run was trained with 3"
    ):
        paceline.resume(two_checkpoints)


def test_checkpoints_at_a_url_outlive_the_run_directory(reference, tmp_path, monkeypatch):
    url = f"memory://bucket/{tmp_path.name}"
    interrupt_at_turns(monkeypatch, {40})
    with pytest.raises(paceline.RunInterrupted):
        paceline.train(TASK, out=tmp_path / "lost", **TOY, **{"checkpoint.url": url})
    assert fsspec.filesystem("memory").exists(f"{url}/checkpoint-000001/manifest.json")
    shutil.rmtree(tmp_path / "lost")
    with pytest.raises(paceline.InputError, match="already holds a run's checkpoints"):
        paceline.train(TASK, out=tmp_path / "other", **TOY, **{"checkpoint.url": url})
    found = paceline.resume(url, out=tmp_path / "found", trust=True)
    assert found.summary["weights_sha256"] == reference.summary["weights_sha256"]
    assert scores(found) == scores(reference)


class DriverError(Exception):
    """Like botocore's and gcsfs's, it is no OSError."""


def test_a_short_outage_is_waited_out_and_a_long_one_loses_nothing(
    reference, tmp_path, monkeypatch
):
    files, failures_left = type(fsspec.filesystem("memory")), [3]
    real_write = files.pipe_file

    def write(own, path, data):
        if "checkpoint-" in path and failures_left[0]:
            failures_left[0] -= 1
            raise DriverError("no route")
        real_write(own, path, data)

    monkeypatch.setattr(files, "pipe_file", write)
    monkeypatch.setattr("paceline_services.checkpoints.storage._RETRY_SECONDS", 0.01)
    url = f"memory://bucket/{tmp_path.name}"
    run = paceline.train(TASK, out=tmp_path, **TOY, **{"checkpoint.url": url})
    assert failures_left == [0]
    assert (
        f"Waiting for {url} (DriverError: no route)" in (run.path / "logs/driver.log").read_text()
    )
    failures_left[0] = 10**9
    monkeypatch.setattr("paceline_services.runners.launch._STORAGE_PATIENCE_SECONDS", 0.05)
    with pytest.raises(paceline.RunFailedError, match=r"no route.*checkpoint is kept"):
        paceline.resume(run)
    assert Checkpoints(url).load().run["weights_sha256"] == reference.summary["weights_sha256"]


def test_a_disk_error_in_a_save_keeps_the_last_good_checkpoint(two_checkpoints, monkeypatch):
    def full(descriptor):
        if "checkpoints" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(paceline.RunFailedError, match=r"disk is full.*checkpoint is kept"):
            paceline.resume(two_checkpoints, frames=600)
    assert complete_checkpoints(two_checkpoints) == [1, 2]
    paceline.resume(two_checkpoints)
    assert_orderly(two_checkpoints, [200, 400, 600])


FILL_A_REAL_DISK = """
mount -t tmpfs -o size=12m none disk
"$1" train "${@:2}" --out disk/run & driver=$!
until ls disk/run/checkpoints/*/manifest.json; do sleep 0.2; kill -0 $driver || exit 9; done
while kill -0 $driver 2>/dev/null; do cat /dev/zero >> disk/filler 2>/dev/null; sleep 0.02; done
wait $driver; code=$?
cp -r disk/run copy
exit $code
"""


@pytest.mark.long
def test_a_really_full_disk_ends_a_ray_run_clearly(tmp_path):
    (tmp_path / "disk").mkdir()
    wrapper = ["unshare", "--map-root-user", "--mount", "bash", "-c", FILL_A_REAL_DISK, "bash"]
    arguments = [*CENTRE, "--frames", "10M", "--actors", 1, "checkpoint.every_seconds=1"]
    with Command(*arguments, wrapper=wrapper, cwd=tmp_path) as run:
        stderr = run.finish(1).stderr
    assert "The disk is full" in stderr
    assert "Traceback" not in stderr
    assert Checkpoints(tmp_path / "copy" / "checkpoints").load().run["steps_stored"] >= 0


def test_the_byte_budget_holds_when_frames_compress_worse_than_expected(tmp_path, caplog):
    options = {"env.kwargs": {"noise": True}, "agent.encoder": "small", "replay.max_bytes": "100k"}
    run = paceline.train("gym:toy_envs:Stamped-v0", out=tmp_path, **TOY, **options)
    rows = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    assert 50_000 < max(row["replay/bytes"] for row in rows) <= 100_000
    assert run.summary["steps_evicted_for_bytes"] > 0
    assert "reached its byte budget" in caplog.text
    assert run.summary["steps_held"] == 400 - run.summary["steps_evicted_for_bytes"]
    assert f"at most {run.summary['steps_held']} steps" in (tmp_path / "report.html").read_text()


def test_a_capacity_that_cannot_fit_its_byte_budget_is_refused_at_the_start(tmp_path):
    options = {"replay.compress": False, "replay.max_bytes": "200k", **TOY}
    with pytest.raises(paceline.InputError, match=r"Set replay.capacity below \d+") as refusal:
        paceline.train(TASK, out=tmp_path / "refused", **options)
    assert not (tmp_path / "refused").exists()
    fitting = int(re.search(r"below (\d+)", str(refusal.value))[1]) * 2 // 3
    run = paceline.train(TASK, out=tmp_path / "run", **options, **{"replay.capacity": fitting})
    assert run.summary["steps_evicted_for_bytes"] == 0
    # A run that has begun may go on with less, and its report then says so.
    run = paceline.resume(run, frames=600, **{"replay.max_bytes": "100k"})
    assert run.summary["steps_evicted_for_bytes"] > 0
