"""The cluster file of each provider: a GPU head for learner and shards, CPU workers for actors."""

import re
from pathlib import Path
from typing import Any

import yaml

from paceline.clusters.nodes import node_sections
from paceline_base.errors import InputError

_WORD = re.compile(r"[A-Za-z0-9_][\w.-]*")
# A matched set. Left free, pip keeps the newest boto3 and goes back to an s3fs from 2020.
_AWS_PACKAGES = "s3fs==2026.9.0 aiobotocore==3.10.0 boto3==1.43.117"
_GCP_PACKAGES = "gcsfs==2026.12.0 google-api-python-client cryptography"
# The head's role may not read SSM parameters, so it starts workers from the image that it runs.
_USE_THE_HEADS_IMAGE = (
    "image=$(sudo cloud-init query ds.meta_data.ami_id) && "
    'sed -i -E "s#resolve:ssm:/[A-Za-z0-9/._-]+#$image#g" ~/ray_bootstrap_config.yaml'
)
_TEARDOWN = {
    "local": "`ray down` stops Ray. The machines and their run directories stay as they are.",
    "cloud": "`ray down` DELETES every machine and its disk, so that nothing goes on billing.\n"
    "# Checkpoints go to the bucket and stay there. Workers bill until then, busy or not.",
}


def _word(value: str, flag: str) -> str:
    """Refuses a value that is not one plain word, since Ray puts it into commands unquoted."""
    if not _WORD.fullmatch(value):
        raise InputError(f"{flag} {value!r} may hold only letters, digits, '.', '_' and '-'.")
    return value


def _render(kind: str, name: str, content: dict[str, Any]) -> str:
    body = yaml.safe_dump(
        {"cluster_name": _word(name, "--name"), **content}, sort_keys=False, width=1000
    )
    return f"# Made by `paceline cluster config`, for `ray up`.\n# {_TEARDOWN[kind]}\n{body}"


def local(
    head: str,
    workers: list[str],
    ssh_user: str,
    ssh_key: str,
    *,
    name: str = "paceline",
    source: Path | None = None,
    venv: str | None = None,
) -> str:
    hosts = [_word(head, "--head"), *(_word(worker, "--worker") for worker in workers)]
    if len(set(hosts)) < len(hosts):
        raise InputError("A machine is named twice. Give each once, as --head or as --worker.")
    key = ssh_key if ssh_key.startswith("~/") else str(Path(ssh_key).absolute())
    content = {
        "provider": {"type": "local", "head_ip": head, "worker_ips": workers},
        "auth": {"ssh_user": _word(ssh_user, "--ssh-user"), "ssh_private_key": key},
        "min_workers": len(workers),
        "max_workers": len(workers),
    }
    return _render("local", name, content | node_sections(source, venv))


def worker_limits(workers: int, max_workers: int | None) -> tuple[int, int]:
    """Returns the fewest and the most workers that the autoscaler may keep."""
    if workers < 0:
        raise InputError("--workers cannot be negative.")
    if max_workers is not None and max_workers < workers:
        raise InputError(f"--max-workers {max_workers} is below --workers {workers}. Raise it.")
    return workers, workers if max_workers is None else max_workers


def _cloud(
    provider: dict[str, Any], head: dict[str, Any], worker: dict[str, Any], limits: tuple[int, int]
) -> dict[str, Any]:
    return {
        "max_workers": limits[1],
        "provider": {**provider, "cache_stopped_nodes": False},
        "auth": {"ssh_user": "ubuntu"},
        "head_node_type": "learner",
        "available_node_types": {
            "learner": {"resources": {}, "node_config": head},
            # Ray replaces those that are pre-empted, and ends idle ones after five minutes.
            "actors": {
                "min_workers": limits[0],
                "max_workers": limits[1],
                "resources": {},
                "node_config": worker,
            },
        },
    }


def _bucket(url: str, scheme: str) -> str:
    if not re.fullmatch(rf"{scheme}://[\w.-]+(/[\w./-]*)?", url):
        raise InputError(f"--bucket {url!r} should look like {scheme}://bucket/folder.")
    return url.rstrip("/")


def aws(
    bucket: str,
    *,
    region: str = "us-west-2",
    image: str | None = None,
    workers: int = 2,
    max_workers: int | None = None,
    head_type: str = "g5.4xlarge",
    worker_type: str = "c6i.4xlarge",
    name: str = "paceline",
    source: Path | None = None,
    venv: str | None = None,
) -> str:
    # EC2 resolves this to the region's current Ubuntu 24.04 image with NVIDIA's driver.
    latest = (
        "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
    )

    def node(instance_type: str) -> dict[str, Any]:
        return {
            "InstanceType": instance_type,
            "ImageId": image or f"resolve:ssm:{latest}",
            "BlockDeviceMappings": [
                {"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 200, "DeleteOnTermination": True}}
            ],
        }

    spot = node(worker_type) | {"InstanceMarketOptions": {"MarketType": "spot"}}
    content = _cloud(
        {"type": "aws", "region": region},
        node(head_type),
        spot,
        worker_limits(workers, max_workers),
    )
    has_gpu = bool(re.match(r"(g|gr|p)\d", head_type))
    nodes = node_sections(source, venv, _AWS_PACKAGES, _bucket(bucket, "s3"), has_gpu)
    if not image:
        # `ray up` sends that file afresh, and may skip either list of commands.
        for commands in ("head_setup_commands", "head_start_ray_commands"):
            nodes[commands].insert(0, _USE_THE_HEADS_IMAGE)
    return _render("cloud", name, content | nodes)


def gcp(
    bucket: str,
    project: str,
    *,
    zone: str = "us-central1-a",
    image: str | None = None,
    workers: int = 2,
    max_workers: int | None = None,
    head_type: str = "g2-standard-16",
    worker_type: str = "c2d-highcpu-16",
    name: str = "paceline",
    source: Path | None = None,
    venv: str | None = None,
) -> str:
    latest = (
        "projects/ubuntu-os-accelerator-images/global/images/family/"
        "ubuntu-accelerator-2404-amd64-with-nvidia-580"
    )

    def node(machine_type: str, scheduling: dict[str, Any]) -> dict[str, Any]:
        boot = {"diskSizeGb": 200, "sourceImage": image or latest}
        disk = {"boot": True, "autoDelete": True, "type": "PERSISTENT", "initializeParams": boot}
        return {"machineType": machine_type, "disks": [disk], "scheduling": scheduling}

    provider = {"type": "gcp", "region": zone.rpartition("-")[0], "availability_zone": zone}
    head = node(head_type, {"onHostMaintenance": "TERMINATE"})
    spot = node(worker_type, {"provisioningModel": "SPOT", "instanceTerminationAction": "DELETE"})
    content = _cloud(
        provider | {"project_id": project}, head, spot, worker_limits(workers, max_workers)
    )
    has_gpu = bool(re.match(r"[ag]\d", head_type))
    nodes = node_sections(source, venv, _GCP_PACKAGES, _bucket(bucket, "gs"), has_gpu)
    return _render("cloud", name, content | nodes)
