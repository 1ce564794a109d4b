"""The walk-through of docs/clusters.md, on the hosts of two_hosts.sh."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from hosts import BIN, HEAD, WORKER, over_ssh, run, until_status
from monitors import Monitor
from runs import PACELINE, assert_orderly, wait_until
from scene import MARKS, Scene, stored_stamps
from toy_envs import logged_stamps

from paceline_services.dashboards.head import HEAD_PORT

folder = Path(sys.argv[1])
RAY = BIN / "ray"
on = partial(over_ssh, folder)


def until(condition, what):
    until_status(scene.run, condition, what, training)


def actors_on(status):
    nodes = sorted(worker["node"] for worker in status["workers"] if worker["role"] == "actor")
    return nodes if status["actors_running"] == len(nodes) else None


cluster = folder / "cluster.yaml"
options = ["--head", HEAD, "--worker", WORKER, "--ssh-user", "root", "--ssh-key", folder / "key"]
cluster.write_text(run(PACELINE, "cluster", "config", "local", *options, "--venv", sys.prefix))
run(RAY, "up", "-y", "--disable-usage-stats", cluster)

scene = Scene(folder)
arguments = [*scene.arguments, "--address", "auto", "--out", scene.run]
training = subprocess.Popen(on(HEAD, "paceline", "train", *arguments), stdin=subprocess.DEVNULL)
until(lambda status: actors_on(status) == [HEAD, WORKER] and status["updates"], "both hosts")
status = json.loads(run(*on(HEAD, "paceline", "status", scene.run, "--json")))
assert {w["node"] for w in status["workers"] if w["role"] in ("learner", "shard")} == {HEAD}
fetch = (
    f"from urllib.request import urlopen; print(urlopen({status['metrics_url']!r}).read().decode())"
)
assert f'node="{WORKER}",role="actor"' in run(*on(HEAD, "python", "-c", fetch))

for count in (3, 2):
    run(*on(HEAD, "paceline", "scale", scene.run, "--actors", count))
    until(lambda now, count=count: len(actors_on(now) or []) == count, "the new count")
until(lambda status: actors_on(status) == [HEAD, WORKER], "an actor on each host")
monitor = subprocess.Popen(on(HEAD, "paceline", "monitor", scene.run), stdout=subprocess.PIPE)
assert monitor.stdout.readline().startswith(b"Prometheus: http://127.0.0.1")

# The head's own Prometheus has found the run, and reaches this machine through ssh alone.
browser = folder / "browser"
browser.write_text('#!/bin/sh\necho "$1" > "$0.opened"\n')
browser.chmod(0o755)
with Monitor("cluster", "graphs", cluster, env={"BROWSER": str(browser)}) as graphs:
    actors = f'paceline_process_memory_bytes{{role="actor", run="{scene.run}"}}'
    graphs.until_labels(actors, "node", {HEAD, WORKER})
    graphs.until_labels("paceline_weight_delivery_seconds_count > 0", "method", {"rainbow"})
    assert Path(f"{browser}.opened").read_text().strip() == graphs.links["Graphs"]
    assert graphs.page("Graphs").status == 200
    for listeners in (
        run(*on(HEAD, "ss", "-Hltn", f"sport = {HEAD_PORT}")),
        run("ss", "-Hltn", f"sport = {graphs.port}"),
    ):
        assert {line.split()[3].rpartition(":")[0] for line in listeners.splitlines()} - {
            "[::1]"
        } == {"127.0.0.1"}, listeners
    graphs.process.terminate()
    graphs.finish()

# Ray refuses a client that lacks the token.
join = f"import ray; ray.init('{HEAD}:6380')"
refusal = run(*on(WORKER, "env", "RAY_AUTH_TOKEN=wrong", "python", "-c", join), code=1)
assert "token" in refusal.lower(), refusal

os.kill(int((folder / "worker.pid").read_text()), signal.SIGKILL)
until(lambda status: status["restarts"] and actors_on(status) == [HEAD, HEAD], "replacements")
scene.brake.unlink()
assert training.wait() == 0
result, stored = assert_orderly(scene.run, MARKS), stored_stamps(scene.run)
assert result["restarts_by_role"]["actor"] >= 1
assert len(set(stored)) == len(stored) == result["steps_stored"]
assert set(stored) <= set(logged_stamps(scene.log))

gpu = [*scene.arguments, "--address", "auto", "learner.device=cuda", "recovery.startup_seconds=10"]
if "GPU" not in run(*on(HEAD, "ray", "status")):
    refusal = run(*on(HEAD, "paceline", "train", *gpu, "--out", folder / "gpu"), code=1)
    assert "it needs 1 GPU, and the cluster has 0 free" in refusal, refusal

run(RAY, "down", "-y", cluster)
assert "raylet" not in run(*on(HEAD, "sh", "-c", "cat /proc/[0-9]*/comm"))
wait_until(
    lambda: not run(*on(HEAD, "ss", "-Hltn", f"sport = {HEAD_PORT}")), "its Prometheus's end"
)
refusal = run(PACELINE, "cluster", "graphs", cluster, code=1)
assert "Check that the cluster is up" in refusal, refusal
assert (scene.run / "checkpoints").exists()
print("walk-through complete")
