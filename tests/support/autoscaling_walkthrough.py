"""A run on Ray's own autoscaling cluster of local nodes, under one_host.sh."""

import json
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
from runs import PACELINE, wait_until
from scene import Scene

sizes = {"object_store_memory": 10**8}
node = {"node_config": {}, "resources": {"CPU": 1, **sizes}}
cluster = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.1,
    "upscaling_speed": 1.0,
    "provider": {"type": "fake_multinode", "use_node_id_as_ip": True}
    | {"disable_node_updaters": True, "disable_launch_config_check": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": node | {"resources": {"CPU": 2, **sizes}, "max_workers": 0},
        "actors": node | {"min_workers": 1, "max_workers": 2},
    },
}
cluster |= {key: {} for key in ("auth", "docker", "file_mounts")}
cluster |= {f"{role}_start_ray_commands": [] for role in ("head", "worker")}
cluster |= {f"{step}_commands": [] for step in ("initialization", "head_setup", "worker_setup")}
cluster |= {"setup_commands": [], "cluster_synced_files": []}
(config := Path(sys.argv[1], "cluster.json")).write_text(json.dumps(cluster))
head = ["ray", "start", "--head", "--include-dashboard=false", "--num-cpus=2"]
head.append("--object-store-memory=100000000")
variables = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
variables["RAY_enable_autoscaler_v2"] = "0"  # As under `ray up`.
subprocess.run([*head, f"--autoscaling-config={config}"], env=os.environ | variables, check=True)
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
arguments = [*scene.arguments, "learner.threads=1", "--actors", 2]
command = [PACELINE, "train", *map(str, arguments), "--address", "auto", "--out", scene.run]
until = partial(until_status, scene.run, process=(training := subprocess.Popen(command)))
status = until(lambda status: status["updates"] and status["actors_running"] == 2, "updates")
assert are_apart(status, "actor", 2)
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

# An actor makes 10 steps a second, and the learner could take 25: four actors, on three cores.
starved = ["simulated:Pong", "--preset", "smoke", "--frames", "1M", "learner.threads=1"]
starved += ["actor.envs=1"]
starved += ["learner.simulated_update_seconds=0.16", "actor.simulated_forward_seconds=0.09"]
auto_run = Path(sys.argv[1], "auto")
training = subprocess.Popen([PACELINE, "train", *starved, "--address", "auto", "--out", auto_run])
until_status(
    auto_run, lambda s: (s["actor_choice"] or {}).get("limit"), "a choice", process=training
)
wait_until(lambda: nodes() == 3, "a node for the actors that the run chose")
training.terminate()
assert training.wait() == 130
print("walk-through complete")
