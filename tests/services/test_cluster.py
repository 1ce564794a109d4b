import os
import subprocess
from pathlib import Path

import pytest
import yaml
from hosts import in_namespaces
from ray.autoscaler._private.util import prepare_config, validate_config
from runs import CENTRE, Command

from paceline.clusters import providers
from paceline_base.errors import InputError
from paceline_services.system.machine import version_differences

ROOT = Path(__file__).parents[2]


@pytest.mark.long
def test_ray_up_train_lose_a_host_and_ray_down(tmp_path):
    in_namespaces("two_hosts.sh", tmp_path, "cluster_walkthrough.py")


@pytest.mark.long
@pytest.mark.parametrize("cluster", ["autoscaling", "slurm"])
def test_on_a_cluster_that_grows_or_requeues(cluster, tmp_path):
    in_namespaces("one_host.sh", tmp_path, f"{cluster}_walkthrough.py")


@pytest.mark.long
def test_weights_cross_once_for_each_node(tmp_path):
    print(in_namespaces("two_hosts.sh", tmp_path, "far_hosts.py", "weights"))


@pytest.mark.long
def test_shards_spread_when_one_node_lacks_the_memory(tmp_path):
    in_namespaces("two_hosts.sh", tmp_path, "far_hosts.py", "shards")


@pytest.mark.long
def test_two_far_learners_survive_a_kill_and_a_partition(tmp_path):
    arguments = ["far_hosts.py", "learning", *CENTRE, "--frames", 2400, "eval.every_frames=1200"]
    in_namespaces("two_hosts.sh", tmp_path, *arguments, env={"ONE_WAY_DELAY_MS": "10"})


@pytest.mark.parametrize("provider", ["local", "aws", "gcp"])
def test_cluster_files_pass_rays_schema_and_their_commands_parse(provider):
    own = ["--head", "a", "--worker", "b", "c", "--ssh-user", "u", "--ssh-key", "k"] * (
        provider == "local"
    )
    with Command("cluster", "config", provider, *own) as command:
        config = yaml.safe_load(command.finish().stdout)
    assert config["max_workers"] == 2
    assert config["file_mounts"] == {"~/paceline-source": str(ROOT)}
    if provider != "local":
        assert config["provider"]["cache_stopped_nodes"] is False
        assert "spot" in str(config["available_node_types"]["actors"]).lower()
        assert "PACELINE_CHECKPOINT_ROOT" in str(config["setup_commands"])
    validate_config(prepare_config(config))
    commands = [line for key, lines in config.items() if key.endswith("commands") for line in lines]
    subprocess.run(["bash", "-n"], input="\n".join(commands), text=True, check=True)


def test_a_users_path_stays_one_word_on_the_nodes(tmp_path):
    venv = "/opt/my env/$(touch ran)'"
    config = yaml.safe_load(providers.local("a", [], "u", "k", venv=venv))
    (tmp_path / ".bashrc").write_text("return\n")
    script = "\n".join([*config["setup_commands"] * 2, '. ~/.bashrc; echo "$PATH"'])
    shell = {"cwd": tmp_path, "env": {"HOME": tmp_path, "PATH": os.defpath}, "text": True}
    assert subprocess.check_output(["bash", "-c", script], **shell) == f"{venv}/bin:{os.defpath}\n"
    assert (tmp_path / ".bashrc").read_text() == ". ~/.paceline-profile\nreturn\n"
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="--head"):
        providers.local("a; reboot", [], "u", "k", venv=venv)


def test_version_mismatches_are_named():
    here = {"torch": "2.13.0+cu130", "mujoco": "3.3.0", "ale-py": "0.12.1"}
    there = {"torch": "2.13.0+cpu", "mujoco": "3.2.7"}
    assert version_differences(here, there) == ["mujoco is 3.2.7 there and 3.3.0 here"]
