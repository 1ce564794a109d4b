"""far_hosts.py FOLDER weights|shards|learning|lost_host: runs across the hosts of two_hosts.sh."""

import json
import secrets
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
from hosts import BIN, HEAD, WORKER, over_ssh, run, until_status, workers_of
from runs import CENTRE, assert_orderly
from scene import Scene

folder, out = Path(sys.argv[1]), Path(sys.argv[1], "run")
VARIABLES = ["RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={secrets.token_hex(32)}"]
VARIABLES += ["RAY_USAGE_STATS_ENABLED=0"]


def on(host, program, *words):
    # The hosts share /tmp, in which the driver would find the step counts of the worker's actors.
    own_files = [f"TMPDIR={folder / 'worker'}", "RAY_TMPDIR=/tmp"] if host == WORKER else []
    return over_ssh(folder, host, "env", *VARIABLES, *own_files, BIN / program, *words)


def start(head_cpus, worker_cpus, *arguments, node_options=()):
    (folder / "head/ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    small = [*node_options, "--object-store-memory", 3 * 10**8, "--num-cpus"]
    run(*on(HEAD, "ray", "start", "--head", "--include-dashboard=false", *small, head_cpus))
    run(*on(WORKER, "ray", "start", f"--address={HEAD}:6379", *small, worker_cpus))
    command = on(HEAD, "paceline", "train", *arguments, "--address", "auto", "--out", out)
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    return process, partial(until_status, out, process=process, seconds=3000)


def weights():
    """What leaves the head for each version of the weights, with 1 actor and with 16."""
    arguments = ["simulated:Pong", "--preset", "paper", "--actors", 1, "--frames", "1e9"]
    arguments += [
        "replay.samples_per_insert=null",
        "replay.warmup_steps=400",
        "eval.at_start=false",
    ]
    arguments += ["learner.simulated_update_seconds=0.02", "actor.simulated_forward_seconds=0.001"]
    _, until = start(1, 17, *arguments, "eval.every_frames=1e9", "learner.threads=1")

    def sent_bytes():
        (link,) = json.loads(subprocess.check_output(["ip", "-s", "-j", "link", "show", "to-head"]))
        return link["stats64"]["rx"]["bytes"]

    def bytes_per_version(actors):
        run(*on(HEAD, "paceline", "scale", out, "--actors", actors))
        first = until(lambda s: s["updates"] and s["steps_by_actor"][actors - 1 :] > [0], "actors")
        assert {worker["node"] for worker in workers_of(first, "actor")} == {WORKER}
        before = sent_bytes()
        last = until(lambda status: status["updates"] > first["updates"] + 1000, "20 versions")
        return (sent_bytes() - before) / ((last["updates"] - first["updates"]) / 50)

    status = until(lambda status: status["updates"], "updates")
    assert {w["node"] for role in ("learner", "shard") for w in workers_of(status, role)} == {HEAD}
    one, sixteen = bytes_per_version(1), bytes_per_version(16)
    print(f"{one / 1e6:.2f} MB a version with 1 actor, and {sixteen / 1e6:.2f} MB with 16")
    assert one > 3e6 and sixteen / one < 1.2


def shards():
    """Each node says that it has far more memory than this machine, and replay needs both."""
    arguments = [*CENTRE, "--shards", 2, "--actors", 1, "replay.max_bytes=1.5e12"]
    process, until = start(2, 2, *arguments, node_options=["--memory", 10**12])
    status = until(lambda status: len(workers_of(status, "shard")) == 2, "the shards")
    assert {worker["node"] for worker in workers_of(status, "shard")} == {HEAD, WORKER}
    assert process.wait() == 0
    assert_orderly(out, [200, 400])


def learning(*arguments):
    """A learner on each host, and the inference server. One is killed, and then the link is cut."""
    arguments += ("--learners", 2, "--actors", 2, "actor.inference=server")
    process, until = start(3, 2, *arguments, "checkpoint.every_seconds=20")
    status = until(lambda status: status["frames"] > status["total_frames"] / 4, "a quarter")
    assert [worker["node"] for worker in workers_of(status, "learner")] == [HEAD, WORKER]
    run(*over_ssh(folder, WORKER, "kill", "-KILL", workers_of(status, "learner")[1]["pid"]))
    status = until(lambda status: status["frames"] > status["total_frames"] / 2, "half")
    assert status["restarts_by_role"] == {"learner": 1}
    assert [worker["node"] for worker in workers_of(status, "learner")] == [HEAD, WORKER]
    (folder / "cut").touch()
    time.sleep(30)
    (folder / "cut").unlink()
    assert process.wait() == 0
    result = json.loads((out / "summary.json").read_text())
    marks = [frame for frame, _ in result["eval_curve"]]
    episodes = (len((out / "eval.csv").read_text().splitlines()) - 1) // len(marks)
    print(assert_orderly(out, marks, episodes)["eval_curve"], result["restarts_by_role"])


def lost_host():
    """The run is stopped just after the host of its six actors is cut off, before Ray knows."""
    scene = Scene(folder)
    process, until = start(1, 8, *scene.arguments, "--actors", 6, "actor.inference=server")
    status = until(lambda s: s["updates"] and s["actors_running"] == 6, "six actors")
    assert {worker["node"] for worker in workers_of(status, "actor")} == {WORKER}
    counts = set((folder / "worker").glob("*.steps"))
    run(*over_ssh(folder, WORKER, "kill", "-KILL", workers_of(status, "actor")[0]["pid"]))
    until(lambda s: s["restarts"] and s["actors_running"] == 6, "a replacement")
    assert sorted(count.exists() for count in counts) == [False] + [True] * 5
    (folder / "cut").touch()
    stopped_at = time.monotonic()
    (driver,) = [
        found
        for found in psutil.process_iter(["cmdline"])
        if found.info["cmdline"][1:3] == [str(BIN / "paceline"), "train"]
    ]
    driver.send_signal(signal.SIGINT)
    assert process.wait() == 130
    print(f"It ended {time.monotonic() - stopped_at:.0f} s after Ctrl-C")
    assert json.loads((out / "summary.json").read_text())["status"] == "interrupted"


SCENARIOS = {scenario.__name__: scenario for scenario in (weights, shards, learning, lost_host)}
SCENARIOS[sys.argv[2]](*sys.argv[3:])
print("walk-through complete")
