import json
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from runs import Command

from paceline import InputError
from paceline.cli.train_arguments import check_train_arguments
from paceline.clusters import providers, schedulers
from paceline.runs.training import check_options

# The fields that are used, with their types in KubeRay's API reference for ray.io/v1.
JOB = {
    "entrypoint": str,
    "backoffLimit": int,
    "submitterConfig": dict,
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
        claim, scripts, *rights, job, monitor = yaml.safe_load_all(command.finish().stdout)
    cluster = job["spec"]["rayClusterSpec"]
    head, (workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    for part, fields in ((job["spec"], JOB), (cluster, CLUSTER), (head, HEAD), (workers, WORKERS)):
        assert {name: type(value) for name, value in part.items()} == fields
    pods = [{"apiVersion": "v1", "kind": "Pod", **part["template"]} for part in (head, workers)]
    for resource in (claim, scripts, *rights, *pods):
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
        (lambda: schedulers.slurm(memory_per_cpu="4 GB"), "--memory-per-cpu"),
        (lambda: check_train_arguments(["dmc:walker_rum"], True), "walker_run"),
        (lambda: check_train_arguments(["dmc:walker_run", "agent.lr=1"], True), "learning_rate"),
        (lambda: check_train_arguments(["gym:a:B", "--frames", "many"], False), "frames"),
        (lambda: check_train_arguments(["atari:Pong", "--agent", "drqv2"], True), "discrete"),
        (lambda: schedulers.slurm(time="1h\nreboot"), "--time"),
    ],
)
def test_a_job_that_could_not_run_is_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()


@pytest.mark.parametrize("mistake", ["--frame=5", "replay.capasity=5"])
def test_a_mistyped_argument_gives_no_kubernetes_file(mistake):
    arguments = ["kubernetes", "--image", "lab/paceline", "--", "dmc:walker_run", mistake]
    with Command("cluster", "config", *arguments) as command:
        result = command.finish(2)
        assert not result.stdout and mistake.partition("=")[0].lstrip("-") in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "gym:lab:Maze --agent rainbow",
        "dmc:walker_run --aux lab:Loss aux.own=1",
        "--config /run.yaml",
    ],
)
def test_what_lies_only_in_the_image_is_let_through(arguments):
    assert check_train_arguments(arguments.split(), has_gpu=True) is None


@pytest.mark.parametrize(("code", "is_final"), [(0, False), (1, True), (2, True), (137, False)])
def test_a_driver_that_says_why_it_failed_ends_kuberays_retries(code, is_final, tmp_path):
    documents = yaml.safe_load_all(
        schedulers.kubernetes(["dmc:walker_run"], "image", name="walker")
    )
    objects = {document["kind"]: document for document in documents}
    for name, line in (("paceline", f"exit {code}"), ("wget", 'printf "%s\\n" "$@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    (tmp_path / "namespace").write_text("lab")
    (tmp_path / "token").write_text("secret")
    script = objects["ConfigMap"]["data"]["run.sh"].replace("/tmp/", "./")
    script = script.replace("/var/run/secrets/kubernetes.io/serviceaccount", ".")
    ran = subprocess.run(
        ["/bin/sh", "-c", script],
        cwd=tmp_path,
        env={"PATH": tmp_path},
        text=True,
        capture_output=True,
    )
    request = {
        "--method=PATCH",
        '--body-data={"spec":{"backoffLimit":0}}',
        "https://kubernetes.default.svc/apis/ray.io/v1/namespaces/lab/rayjobs/walker",
    }
    assert (ran.returncode, request <= set(ran.stdout.splitlines())) == (code, is_final)
    assert objects["Role"]["rules"][0]["resourceNames"] == ["walker"]


def test_every_launcher_that_asks_for_a_gpu_makes_the_run_require_it(monkeypatch):
    with_gpu = [schedulers.kubernetes([], "image"), schedulers.slurm()]
    with_gpu += [providers.aws("s3://bucket"), providers.gcp("gs://bucket", "project")]
    without = [schedulers.kubernetes([], "image", gpus=0)]
    without += [providers.aws("s3://bucket", head_type="c6i.4xlarge")]
    assert all("PACELINE_REQUIRE_GPU" in text for text in with_gpu)
    assert not any("PACELINE_REQUIRE_GPU" in text for text in without)
    monkeypatch.setenv("PACELINE_REQUIRE_GPU", "1")
    monkeypatch.setattr("paceline_services.system.machine.gpu_name", lambda: None)
    with pytest.raises(InputError, match="was given a GPU.*torch finds none"):  # noqa: RUF043
        check_options("dmc:walker_run", {})
    assert check_options("dmc:walker_run", {"learner.device": "cpu"}).preset == "cpu"
