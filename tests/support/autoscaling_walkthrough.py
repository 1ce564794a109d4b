"""A run on Ray's own autoscaling cluster of local nodes, under one_host.sh."""

import os
import secrets
import subprocess
import sys
from functools import partial
from pathlib import Path

os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

import psutil
import ray
from hosts import run, until_status, workers_of
from ray.cluster_utils import AutoscalingCluster
from runs import PACELINE, wait_until
from scene import Scene

small = {"object_store_memory": 10**8}
# Each node says that it has far more memory than this machine, which the driver goes by.
worker = {"resources": {"CPU": 1, "memory": 10**12, **small}, "node_config": {}}
AutoscalingCluster(
    {"CPU": 2, "memory": 10**12, **small},
    {"actors": worker | {"min_workers": 1, "max_workers": 2}},
    idle_timeout_minutes=0.1,
    autoscaler_v2=False,  # As under `ray up`.
).start()
ray.init("auto")


def nodes():
    return sum(node["Alive"] for node in ray.nodes())


def node_of(worker):
    (node,) = (a for a in psutil.Process(worker["pid"]).parent().cmdline() if "--node_id=" in a)
    return node


def are_apart(status, role, count):
    try:
        return len({node_of(worker) for worker in workers_of(status, role)}) == count
    except psutil.Error:
        return False


wait_until(lambda: nodes() == 2, "the first worker")
scene = Scene(Path(sys.argv[1]))
arguments = [*scene.arguments, "replay.max_bytes=1.5e12", "learner.threads=1", "--actors", 2]
command = [PACELINE, "train", *map(str, arguments), "--address", "auto", "--out", scene.run]
until = partial(until_status, scene.run, process=(training := subprocess.Popen(command)))
status = until(lambda status: status["updates"] and status["actors_running"] == 2, "updates")
assert are_apart(status, "shard", 2) and are_apart(status, "actor", 2)
wait_until(lambda: not ray.available_resources().get("CPU"), "every core to be reserved")
assert nodes() == 2

run(PACELINE, "scale", scene.run, "--actors", "3")
until(lambda status: are_apart(status, "actor", 3), "an actor on a new node")
run(PACELINE, "scale", scene.run, "--actors", "2")
wait_until(lambda: nodes() == 2, "the idle node to go")

scene.brake.unlink()
assert training.wait() == 0
assert scene.assert_books()["restarts"] == 0
wait_until(lambda: ray.available_resources().get("CPU") == 3, "the reservations to end")
print("walk-through complete")
