"""Runs `paceline` as a user would, and keeps track of every process that it starts."""

import csv
import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from paceline.settings.reading import read_config
from paceline_services.checkpoints.replay_archive import read_chunks
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.records.directory import RunDirectory

PACELINE = str(Path(sys.executable).with_name("paceline"))
TOY = ["--preset", "smoke", "env.size=24", "eval.video=false"]
STAMPED = ["gym:toy_envs:Stamped-v0", *TOY, "agent.encoder=small"]
CENTRE = ["gym:toy_envs:Centre-v0", *TOY]


def wait_until(condition, what, seconds=240):
    """The deadline only turns a hang into a failure. No test depends on speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.15)
    return result


class Command:
    exit_seconds = 560  # Within the test's own limit, so that the command is cleaned up.

    def __init__(self, *arguments, run=None, wrapper=(), program=(PACELINE,), **options):
        self.run = run
        self._seen, self._looked_at = set(), 0.0
        self._mark = secrets.token_hex(8)  # Inherited by every descendant.
        self._files = [open(os.memfd_create("output"), "w+") for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            [*wrapper, *program, *map(str, arguments)],
            stdout=self._files[0],
            stderr=self._files[1],
            env={"A_TEST_MARK": self._mark, **os.environ, **options.pop("env", {})},
            start_new_session=True,
            **options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        for file in self._files:
            file.close()

    def _text(self, index):
        return os.pread(self._files[index].fileno(), 2**24, 0).decode(errors="replace")

    stdout = property(lambda self: self._text(0))
    stderr = property(lambda self: self._text(1))

    def processes(self):
        """By session or by mark, since Ray and Redis overwrite their environments with titles."""
        found, self._looked_at = [], 0.0
        self._look()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                ours = os.getsid(process.pid) == self.process.pid or process in self._seen
                ours = ours or process.environ().get("A_TEST_MARK") == self._mark
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def _look(self):
        if time.monotonic() - self._looked_at > 1 and self.process.poll() is None:
            self._looked_at = time.monotonic()
            with suppress(psutil.Error):
                self._seen |= set(psutil.Process(self.process.pid).children(recursive=True))

    def status(self):
        self._look()
        assert self.process.poll() is None, self.stdout + self.stderr
        directory = RunDirectory(self.run)
        return directory.read_status() if directory.config.exists() else {}

    def until(self, condition, what):
        def met():
            status = self.status()
            return status if "driver_pid" in status and condition(status) else None

        return wait_until(met, what)

    def until_updates(self, more=1):
        start = self.until(lambda status: True, "a status")["updates"]
        return self.until(lambda status: status["updates"] >= start + more, "updates")

    def until_checkpoint(self):
        """One that was begun after this call."""
        first = max(complete_checkpoints(self.run), default=0)
        self.until(lambda _: max(complete_checkpoints(self.run), default=0) > first + 1, "a save")

    def worker(self, role, index=0):
        def find(status):
            return [w["pid"] for w in status["workers"] if (w["role"], w["index"]) == (role, index)]

        return psutil.Process(find(self.until(find, f"{role} {index}"))[0])

    def finish(self, code=0):
        wait_until(
            lambda: self._look() or self.process.poll() is not None, "the exit", self.exit_seconds
        )
        assert self.process.returncode == code, self.stdout + self.stderr
        wait_until(lambda: not self.processes(), "its processes to end", 30)
        return self


def train(run, *arguments, **options):
    return Command("train", *arguments, "--out", run, run=run, **options)


def resume(run, *arguments, **options):
    return Command("resume", run, *arguments, run=run, **options)


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def eval_rows(run):
    with Path(run, "eval.csv").open() as file:
        return list(csv.DictReader(file))


def metrics(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def complete_checkpoints(run):
    manifests = Path(run, "checkpoints").glob("checkpoint-*/manifest.json")
    with suppress(FileNotFoundError):
        return sorted(int(path.parent.name[-6:]) for path in manifests)
    return []


def assert_books_match_the_replay(run, result):
    """Counts the steps in the last checkpoint's chunks, and trusts none of the run's counters."""
    settings = read_config(Path(run, "config.yaml"))
    checkpoints = Checkpoints(settings["checkpoint.url"] or Path(run, "checkpoints"))
    checkpoint = checkpoints.load()
    chunks = [c for own in checkpoint.shards for _, c in read_chunks(own, checkpoints.storage)]
    assert len({(*c.episode_key, c.offset) for c in chunks}) == len(chunks)
    held = sum(chunk.steps for chunk in chunks)
    if any(shard["blocks_evicted"] for shard in checkpoint.shards):
        assert 0 < held < result["steps_stored"]
    else:
        assert held == result["steps_stored"] == result["frames"] / settings["env.action_repeat"]
    assert result["updates"] == checkpoint.run["updates"]
    if not result["restarts"]:  # Only a fault loses steps.
        assert (result["steps_produced"], result["steps_lost"]) == (result["steps_stored"], 0)


def assert_orderly(run, marks, episodes=1):
    """The run finished on its ratio, and its records have no duplicate or out-of-order rows."""
    result = summary(run)
    assert (result["status"], result["frames"]) == ("finished", marks[-1])
    assert_books_match_the_replay(run, result)
    if target := result["target_samples_per_insert"]:
        assert abs(result["samples_per_insert"] / target - 1) < 0.02
    rows = eval_rows(run)
    assert [int(row["frame"]) for row in rows] == [mark for mark in marks for _ in range(episodes)]
    for column in (
        [float(row["wall_seconds"]) for row in rows],
        [row["updates"] for row in metrics(run)],
        [row["wall_seconds"] for row in metrics(run)],
    ):
        assert column == sorted(column)
    frames = [row["frame"] for row in metrics(run)]
    assert frames == sorted(set(frames))
    return result
