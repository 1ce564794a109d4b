import json
import subprocess

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from runs import Command

from paceline import InputError
from paceline.clusters import schedulers

# The fields that are used, with their types in KubeRay's API reference for ray.io/v1.
JOB = {
    "entrypoint": str,
    "backoffLimit": int,
    "shutdownAfterJobFinishes": bool,
    "rayClusterSpec": dict,
}
CLUSTER = {"rayVersion": str, "authOptions": dict, "enableInTreeAutoscaling": bool}
CLUSTER |= {"headGroupSpec": dict, "workerGroupSpecs": list}
HEAD = {"rayStartParams": dict, "template": dict}
WORKERS = HEAD | {"groupName": str, "replicas": int, "minReplicas": int, "maxReplicas": int}


def test_the_kubernetes_job_fits_the_schemas_and_keeps_its_arguments(tmp_path):
    given = ["dmc:walker_run", "--actors", "64", "log.project=a b; $(touch ran)'"]
    options = ["--image", "lab/paceline", "--name", "walker", "--max-workers", 5, "--pod-monitor"]
    with Command("cluster", "config", "kubernetes", *options, "--", *given) as command:
        claim, scripts, job, monitor = yaml.safe_load_all(command.finish().stdout)
    cluster = job["spec"]["rayClusterSpec"]
    head, (workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    for part, fields in ((job["spec"], JOB), (cluster, CLUSTER), (head, HEAD), (workers, WORKERS)):
        assert {name: type(value) for name, value in part.items()} == fields
    pods = [{"apiVersion": "v1", "kind": "Pod", **part["template"]} for part in (head, workers)]
    for resource in (claim, scripts, *pods):
        kubernetes_validate.validate(resource, "1.34", strict=True)
    resource = {"metadata": {"name": "walker", "namespace": "default"}, "spec": cluster}
    kinds = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]
    assert (kinds["actors"]["max_workers"], kinds["actors"]["resources"]["CPU"]) == (5, 16)
    assert kinds["headgroup"]["resources"]["GPU"] == 1
    assert monitor["spec"]["selector"]["matchLabels"] == pods[0]["metadata"]["labels"]

    (tmp_path / "paceline").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "paceline").chmod(0o755)
    script = scripts["data"]["run.sh"].replace("/tmp/", "./")
    words = subprocess.check_output(
        ["/bin/sh", "-c", script], cwd=tmp_path, env={"PATH": tmp_path}, text=True
    )
    assert words.splitlines()[:8] == ["train", *given, "--out", "/runs/walker", "--or-resume"]
    assert json.loads(pods[0]["metadata"]["annotations"]["prometheus.io/port"]) == 9400
    assert "metrics.port=9400" in words and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: schedulers.kubernetes(["--out=x"], "image"), "sets --out itself"),
        (lambda: schedulers.kubernetes([], "image", name="My_Run"), "--name"),
        (lambda: schedulers.kubernetes([], "image", memory="64"), "--memory"),
        (lambda: schedulers.kubernetes([], "image", workers=3, max_workers=2), "--max-workers"),
        (lambda: schedulers.slurm(time="1h\nreboot"), "--time"),
    ],
)
def test_a_job_that_could_not_run_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()
