"""Jobs for Kubernetes and Slurm, which start Ray themselves and resume a run that was cut off."""

import re
import shlex
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from paceline.clusters.providers import worker_limits
from paceline_base.errors import InputError
from paceline_services.planning.config import REQUIRE_GPU_VARIABLE

_METRICS_PORT = 9400
_RUNS, _SCRIPTS = "/runs", "/etc/paceline"
_MOST_RETRIES = 20
_SECONDS_TO_SAVE = 120
_GIVEN_BY_THE_JOB = ("--out", "--address", "--serial", "metrics.port", "metrics.host")
_RUN_SCRIPT = r"""{command} &
echo $! > /tmp/driver.pid
wait $!
code=$?
# KubeRay retries every failure. A driver that exits with 1 or 2 has said why it cannot go on.
if [ "$code" = 1 ] || [ "$code" = 2 ]; then
  account=/var/run/secrets/kubernetes.io/serviceaccount
  jobs=https://kubernetes.default.svc/apis/ray.io/v1/namespaces/$(cat $account/namespace)/rayjobs
  wget --quiet --output-document=/dev/null --timeout=20 --tries=3 --ca-certificate=$account/ca.crt \
    --header="Authorization: Bearer $(cat $account/token)" --method=PATCH \
    --header="Content-Type: application/merge-patch+json" \
    --body-data='{{"spec":{{"backoffLimit":0}}}}' "$jobs/{name}"
fi
exit "$code"
"""


def _checked(value: str, pattern: str, flag: str, example: str) -> str:
    if not re.fullmatch(pattern, value):
        raise InputError(f"{flag} {value!r} should look like {example}.")
    return value


def slurm(
    *,
    nodes: int = 2,
    cpus: int = 16,
    memory_per_cpu: str = "4G",
    gpus: int = 1,
    time: str = "24:00:00",
    name: str = "paceline",
) -> str:
    if min(nodes, cpus, gpus + 1) < 1:
        raise InputError("--nodes and --cpus must be at least 1, and --gpus at least 0.")
    script = Path(__file__).with_name("slurm.sh").read_text()
    for option, value in {
        "job-name": _checked(name, r"[\w.-]+", "--name", "walker-run"),
        "nodes": nodes,
        "cpus-per-task": cpus,
        "mem-per-cpu": _checked(memory_per_cpu, r"[1-9]\d*[MG]", "--memory-per-cpu", "4G"),
        "gpus-per-node": gpus,
        "time": _checked(time, r"(\d+-)?\d+(:\d+){0,2}", "--time", "24:00:00"),
    }.items():
        line = f"#SBATCH --{option}={value}\n" if value else ""
        script = re.sub(rf"#SBATCH --{option}=.*\n", line, script)
    return script


def _container(image: str, cpus: int, memory: str, gpus: int = 0) -> dict[str, Any]:
    amounts = {"cpu": str(cpus), "memory": memory} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    resources = {"requests": amounts, "limits": dict(amounts)}
    container = {"name": "ray", "image": image, "resources": resources}
    return container | ({"env": [{"name": REQUIRE_GPU_VARIABLE, "value": "1"}]} if gpus else {})


def _head_pod(name: str, container: dict[str, Any]) -> dict[str, Any]:
    # With any port named, KubeRay's service has only those.
    ports = {"gcs-server": 6379, "dashboard": 8265, "paceline": _METRICS_PORT}
    container["ports"] = [{"name": key, "containerPort": port} for key, port in ports.items()]
    container["volumeMounts"] = [
        {"name": "runs", "mountPath": _RUNS},
        {"name": "scripts", "mountPath": _SCRIPTS},
    ]
    # Ray's job server gives its driver three seconds, so the driver is told before Ray is.
    container["lifecycle"] = {"preStop": {"exec": {"command": ["sh", f"{_SCRIPTS}/stop.sh"]}}}
    scrape = {"prometheus.io/scrape": "true", "prometheus.io/port": str(_METRICS_PORT)}
    return {
        "metadata": {"labels": {"paceline/run": name}, "annotations": scrape},
        "spec": {
            "serviceAccountName": name,
            "terminationGracePeriodSeconds": _SECONDS_TO_SAVE,
            "containers": [container],
            "volumes": [
                {"name": "runs", "persistentVolumeClaim": {"claimName": name}},
                {"name": "scripts", "configMap": {"name": name}},
            ],
        },
    }


def _scripts(name: str, arguments: Sequence[str]) -> dict[str, str]:
    """Returns the job's scripts by file name. The command is in a file, since KubeRay and Ray would
    each put an entrypoint through a shell."""
    for argument in arguments:
        if (key := argument.partition("=")[0]) in _GIVEN_BY_THE_JOB:
            raise InputError(f"The job sets {key} itself. Drop it; --name names the run.")
    command = ["paceline", "train", *arguments, "--out", f"{_RUNS}/{name}", "--or-resume"]
    command += ["--address", "auto", "metrics.host=0.0.0.0", f"metrics.port={_METRICS_PORT}"]
    return {
        "run.sh": _RUN_SCRIPT.format(command=shlex.join(command), name=name),
        "stop.sh": 'driver=$(cat /tmp/driver.pid) && kill "$driver" || exit 0\n'
        'while kill -0 "$driver"; do sleep 1; done\n',
    }


def _right_to_end_retries(name: str) -> list[tuple[str, str, dict[str, Any]]]:
    """Returns the objects that let the head's script change its own RayJob, and no other."""
    rule = {"apiGroups": ["ray.io"], "resources": ["rayjobs"], "verbs": ["patch"]}
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    }
    return [
        ("v1", "ServiceAccount", {}),
        ("rbac.authorization.k8s.io/v1", "Role", {"rules": [rule | {"resourceNames": [name]}]}),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", binding),
    ]


def kubernetes(
    arguments: Sequence[str],
    image: str,
    *,
    name: str = "paceline",
    gpus: int = 1,
    cpus: int = 16,
    memory: str = "64Gi",
    workers: int = 0,
    max_workers: int | None = 8,
    storage: str = "200Gi",
    storage_class: str | None = None,
    pod_monitor: bool = False,
) -> str:
    """Returns the file of a RayJob that runs `paceline train` with these `arguments`."""
    _checked(name, r"[a-z]([a-z0-9-]{0,45}[a-z0-9])?", "--name", "walker-run")
    for flag, amount in (("--memory", memory), ("--storage", storage)):
        _checked(amount, r"[1-9]\d*[MGT]i?", flag, "64Gi")
    if cpus < 1 or gpus < 0:
        raise InputError("--cpus must be at least 1, and --gpus at least 0.")
    fewest, most = worker_limits(workers, max_workers)
    actors = {"groupName": "actors", "replicas": fewest, "minReplicas": fewest, "maxReplicas": most}
    worker_pod = {"spec": {"containers": [_container(image, cpus, f"{2 * cpus}Gi")]}}
    head_pod = _head_pod(name, _container(image, cpus, memory, gpus))
    cluster = {
        "rayVersion": version("ray"),
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": True,
        "headGroupSpec": {"rayStartParams": {"disable-usage-stats": "true"}, "template": head_pod},
        "workerGroupSpecs": [actors | {"rayStartParams": {}, "template": worker_pod}],
    }
    job = {
        "entrypoint": f"sh {_SCRIPTS}/run.sh",
        "backoffLimit": _MOST_RETRIES,
        # A lost head then fails the job at once. Waiting for a new one could outlast KubeRay's
        # status checks, after which it never retries.
        "submitterConfig": {"backoffLimit": 0},
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": cluster,
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
    claim |= {"storageClassName": storage_class} if storage_class else {}
    objects: list[tuple[str, str, dict[str, Any]]] = [
        ("v1", "PersistentVolumeClaim", {"spec": claim}),
        ("v1", "ConfigMap", {"data": _scripts(name, arguments)}),
        *_right_to_end_retries(name),
        ("ray.io/v1", "RayJob", {"spec": job}),
    ]
    if pod_monitor:
        monitor = {
            "selector": {"matchLabels": {"paceline/run": name}},
            "podMetricsEndpoints": [{"port": "paceline"}],
        }
        objects.append(("monitoring.coreos.com/v1", "PodMonitor", {"spec": monitor}))
    documents = [
        {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **body}
        for api, kind, body in objects
    ]
    return (
        "# Made by `paceline cluster config`, for `kubectl apply` with KubeRay 1.5.1 or newer.\n"
        "# `kubectl delete -f` DELETES the run with its volume. `kubectl delete rayjob` keeps it.\n"
        + yaml.safe_dump_all(documents, sort_keys=False, width=10_000)
    )
