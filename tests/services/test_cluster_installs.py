"""What the cluster files would install and launch."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from packaging.version import Version

from paceline.clusters import providers

ROOT = Path(__file__).parents[2]


def test_the_aws_head_starts_workers_from_an_image_id(tmp_path):
    config = yaml.safe_load(providers.aws("s3://bucket/runs"))
    sudo = tmp_path / "sudo"  # Stands in for the head's `sudo cloud-init query`.
    sudo.write_text("#!/bin/sh\necho ami-0123abcd\n")
    sudo.chmod(0o755)
    for commands in ("head_setup_commands", "head_start_ray_commands"):
        (sent := tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
        variables = {"HOME": tmp_path, "PATH": f"{tmp_path}:{os.defpath}"}
        subprocess.run(["bash", "-c", config[commands][0]], env=variables, check=True)
        now = json.loads(sent.read_text())
        images = {own["node_config"]["ImageId"] for own in now["available_node_types"].values()}
        assert (images, now[commands]) == ({"ami-0123abcd"}, config[commands])
    assert "ssm" not in providers.aws("s3://bucket/runs", image="ami-1")


def resolved(command, folder):
    """The versions that a node's `pip install` would add to this environment."""
    words = shlex.split(command.replace('"$HOME"/', f"{folder}/"))
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--report", "-"]
    report = json.loads(subprocess.check_output([*pip, *words[2:]]))
    return {own["metadata"]["name"]: own["metadata"]["version"] for own in report["install"]}


@pytest.mark.long
@pytest.mark.parametrize(("name", "driver"), [("local", None), ("aws", "s3fs"), ("gcp", "gcsfs")])
def test_every_install_line_resolves_and_leaves_the_head_like_its_workers(name, driver, tmp_path):
    config = yaml.safe_load((ROOT / f"deploy/{name}.yaml").read_text())
    (tmp_path / "paceline-source").symlink_to(ROOT)
    everywhere, head = (
        [line for line in config[key] if "pip install" in line]
        for key in ("setup_commands", "head_setup_commands")
    )
    assert everywhere and all("paceline" in resolved(line, tmp_path) for line in everywhere)
    assert len(head) == bool(driver)
    for line in head:
        alone = resolved(f"{line} --ignore-installed", tmp_path)
        assert Version(alone[driver]) >= Version("2026")
        assert not resolved(line, tmp_path).keys() & {"ray", "torch", "numpy", "redis", "protobuf"}
