"""That the authors' checkpoints give their authors' features and actions, and execute nothing."""

import json
import os
import subprocess
from collections import deque
from datetime import datetime
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from authors_networks import Agent, PixelEncoder, SimTprModel, shaken, snapshot
from runs import Command
from safetensors.numpy import load_file
from torch.utils import serialization

import paceline
from paceline.reports.summaries import inherited
from paceline_learner.representation import Representation
from paceline_services.planning.task_facts import probe_here
from paceline_services.records.encoder_file import read_encoder

pytestmark = pytest.mark.usefixtures("no_pictures")

SLIDE = "gym:toy_envs:Slide-v0"
SMALL = {"task": SLIDE, "env.size": 24}
QUICK = {"preset": "smoke", "serial": True, "frames": 8, "eval.video": False}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Saves something as the authors do, and imports it. A child would only add a second."""
    monkeypatch.setattr("paceline.foreign_weights.importing.probe_in_child", probe_here)
    torch.manual_seed(0)

    def save_and_import(content, kind, **options):
        torch.save(content, tmp_path / "theirs.pt")
        return paceline.import_weights(
            tmp_path / "theirs.pt", kind=kind, out=tmp_path / "ours", **options
        )

    return save_and_import


def pixels(channels, size=84):
    return torch.randint(256, (3, channels, size, size), dtype=torch.uint8)


def representation(path):
    saved = read_encoder(path)
    ours = Representation(saved.agent, saved.aux, saved.spec, torch.device("cpu"))
    ours.load(saved.weights, saved.projector)
    return ours


def channel_major(features, channels):
    return features.unflatten(1, (-1, channels)).mT.flatten(1)


@pytest.mark.parametrize("kind", ["drqv2", "taco"])
def test_an_agent_gives_its_authors_features_and_actions(kind, imported):
    agent, frames = Agent(9, 84, 2, has_taco=kind == "taco"), pixels(9)
    found = imported(snapshot(agent), kind, task=SLIDE, env={"action_repeat": 2})
    assert found["left_out"] == ["TACO", "critic"][kind != "taco" :] and found["frames"] == 1000
    features = agent.encoder(frames)
    ours = representation(found["path"]).encoder(frames)
    torch.testing.assert_close(channel_major(ours, 32), features)
    actions = agent.actor(features).detach().numpy()
    assert np.ptp(actions, axis=0).min() > 1e-3
    np.testing.assert_allclose(paceline.load_policy(found["path"])(frames), actions, atol=1e-5)


def test_premier_tacos_encoder_gives_its_authors_features(imported):
    theirs, frames = shaken(PixelEncoder(9, 84, width=100)), pixels(9)
    found = imported(theirs.state_dict(), "Premier_TACO", task=SLIDE)
    ours = representation(found["path"]).encoder(frames)
    torch.testing.assert_close(ours, theirs(frames), atol=1e-4, rtol=0)
    with pytest.raises(paceline.InputError, match="an encoder and no policy"):
        paceline.load_policy(found["path"])


def test_simtprs_encoder_and_projector_give_their_authors_features(imported):
    theirs, frames = shaken(SimTprModel()), pixels(4)
    found = imported({"model_state_dict": theirs.state_dict()}, "simtpr", task="atari:Pong")
    ours, features = representation(found["path"]), theirs(frames)
    torch.testing.assert_close(channel_major(ours.encoder(frames), 64), features)
    torch.testing.assert_close(ours.project(ours.encoder(frames)), theirs.head.obs_in(features))


def test_runs_start_from_it_and_reports_do_not_take_it_for_untrained(imported, tmp_path):
    first = PixelEncoder(9, 24, width=8)
    imported(first.state_dict(), "premier-taco", **SMALL)
    options = QUICK | SMALL | {"agent.encoder_mode": "frozen", "env.grayscale": False}
    options |= {"env.frame_stack": 3}
    run = paceline.train(encoder=tmp_path / "ours", out=tmp_path / "run", **options)
    frames = pixels(9, 24)
    torch.testing.assert_close(paceline.load_policy(run).network.encoder(frames), first(frames))
    assert run.summary["inherited"]["is_lower_bound"]
    assert "at least 8 simulator frames" in (run.path / "README.md").read_text()
    (row,) = inherited([SimpleNamespace(task=SLIDE, label="A", results=[run])]).rows
    assert row[2:] == ["unknown"] * 3


@pytest.mark.parametrize(
    ("content", "kind", "options", "message"),
    [
        (lambda: snapshot(Agent(9, 24, 6)), "drqv2", {}, "gives 6 numbers.*has 2. Give the --task"),
        (lambda: snapshot(Agent(12, 24, 2)), "taco", {}, "12 channels.*env.frame_stack=4"),
        (lambda: snapshot(Agent(9, 32, 2)), "drqv2", {}, "another size.*env.size"),
        (lambda: snapshot(Agent(9, 24, 2)), "simtpr", {}, "Use --kind drqv2 or taco"),
        (lambda: PixelEncoder(9, 24, 8).state_dict(), "taco", {}, "Use --kind premier-taco"),
        (lambda: PixelEncoder(9, 24).state_dict(), "premier-taco", {}, "no linear layer"),
        (lambda: {"encoder": PixelEncoder(9, 24, 8)}, "drqv2", {}, "also has 'encoder.trunk"),
        (lambda: [1, 2], "drqv2", {}, "none of the tensors.*snapshot.pt"),
        (lambda: [1, 2], "drq-v3", {}, "Did you mean drqv2"),
        (
            lambda: snapshot(Agent(9, 24, 3)),
            "drqv2",
            {"task": "gym:toy_envs:Corridor-v0"},
            "continuous",
        ),
        (
            lambda: SimTprModel((16, 64, 64)).state_dict(),
            "simtpr",
            {"env.size": 84, "env.grayscale": True, "env.frame_stack": 4},
            r"down.weight has the shape \(16, 4, 3, 3\), not \(32, 4, 3, 3\)",
        ),
    ],
)
def test_a_checkpoint_of_another_shape_is_refused(
    content, kind, options, message, imported, tmp_path
):
    with pytest.raises(paceline.InputError, match=message):
        imported(content(), kind, **SMALL | options)
    assert not (tmp_path / "ours").exists()


def test_diverged_weights_and_a_used_folder_are_refused(imported, tmp_path):
    agent = Agent(9, 24, 2)
    imported(snapshot(agent), "drqv2", **SMALL)
    with pytest.raises(paceline.InputError, match="would overwrite"):
        imported(snapshot(agent), "drqv2", **SMALL)
    (tmp_path / "ours/policy.safetensors").unlink()
    agent.actor.policy[0].bias.data[0] = torch.nan
    with pytest.raises(paceline.InputError, match=r"actor\.policy\.0\.bias is not .* finite"):
        imported(snapshot(agent), "drqv2", **SMALL)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class Restores:
    def __setstate__(self, state):
        open(state["proof"], "w").close()


@pytest.mark.parametrize(
    "call",
    [
        lambda proof: Calls(os.system, f"touch {proof}"),
        lambda proof: Calls(exec, f"open({proof!r}, 'w')"),
        lambda proof: Calls(subprocess.call, ["touch", proof]),
    ],
)
@pytest.mark.parametrize(
    "how", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}]
)
def test_a_pickle_that_calls_a_function_is_refused(call, how, tmp_path):
    file, proof = tmp_path / "snapshot.pt", tmp_path / "proof"
    torch.save({"weight": torch.ones(2), "timer": call(str(proof))}, file, **how)
    with pytest.raises(paceline.InputError, match="Nothing in it was executed"):
        paceline.import_weights(file, kind="drqv2", out=tmp_path / "out", **SMALL)
    assert not proof.exists()
    torch.load(file, weights_only=False)
    assert proof.exists()


def test_no_method_of_a_pickled_class_runs(imported, tmp_path):
    timer, before = Restores(), set(torch.serialization.get_safe_globals())
    timer.proof, timer.mean = str(tmp_path / "proof"), np.float64(2)
    assert imported(snapshot(Agent(9, 24, 2)) | {"timer": timer}, "drqv2", **SMALL)["has_policy"]
    assert not (tmp_path / "proof").exists()
    assert set(torch.serialization.get_safe_globals()) == before


def test_a_file_that_is_cut_short_or_endless_is_refused(imported, tmp_path):
    endless = {}
    for _ in range(30):
        endless = {"a": endless, "b": endless}
    with pytest.raises(paceline.InputError, match="the limit"):
        imported(endless, "drqv2", **SMALL)
    (file := tmp_path / "theirs.pt").write_bytes(file.read_bytes()[:200])
    with pytest.raises(paceline.InputError, match="fetch it again"):
        paceline.import_weights(file, kind="drqv2", out=tmp_path / "out", **SMALL)


class Setting:
    def __init__(self, parent, depth):
        self.parent = parent
        self.parts = {str(n): Setting(self, depth - 1) for n in range(8 if depth else 0)}


class Rate(Enum):
    SLOW = 1e-4


class Attributes(dict):
    def __init__(self, **values):
        super().__init__(values)
        vars(self).update(values)


@pytest.mark.parametrize(
    "extra",
    [
        lambda agent: Setting(None, 2),
        lambda agent: Setting(agent, 1).parts["3"],
        lambda agent: Attributes(rate=Rate.SLOW, env=Attributes(size=24)),
        lambda agent: [deque([1.0], 10), datetime(2020, 1, 1), np.random.RandomState(0), range(3)],
    ],
)
def test_settings_and_counters_beside_the_weights_change_nothing(extra, imported, tmp_path):
    plain = Path(imported(snapshot(agent := Agent(9, 24, 2)), "drqv2", **SMALL)["path"])
    expected = load_file(plain)
    plain.unlink()
    agent.settings = agent.encoder.settings = extra(agent)
    found = load_file(imported({"cfg": agent.settings} | snapshot(agent), "drqv2", **SMALL)["path"])
    np.testing.assert_equal(found, expected)


def test_a_changed_byte_is_refused_and_a_file_without_checksums_is_not(imported, tmp_path):
    content, file = snapshot(Agent(9, 24, 2)), tmp_path / "damaged.pt"
    torch.save(content, file)
    whole = file.read_bytes()
    for part in (
        content["agent"].actor.policy[0].weight.detach().numpy().tobytes(),
        b"_global_step",
    ):
        file.write_bytes(whole.replace(part, bytes([part[0] ^ 1]) + part[1:]))
        with pytest.raises(paceline.InputError, match=r"damaged\.pt is damaged.*checksum"):
            paceline.import_weights(file, kind="drqv2", out=tmp_path / "out", **SMALL)
    with serialization.config.patch({"save.compute_crc32": False}):
        assert imported(content, "drqv2", **SMALL)["has_policy"]


@pytest.mark.long
def test_the_command_imports_a_snapshot_at_the_published_size(tmp_path):
    agent, task, ours = Agent(9, 84, 1, 50, 1024), "dmc:cartpole_balance", tmp_path / "ours"
    torch.save(snapshot(agent), file := tmp_path / "snapshot.pt")
    arguments = ["--kind", "drqv2", "--task", task, "--out", ours]
    with Command(
        "import-weights",
        file,
        *arguments,
        env={
            "PYTHONPATH": os.pathsep.join(
                path for path in os.environ["PYTHONPATH"].split(os.pathsep) if "support" not in path
            )
        },
    ) as command:
        assert "a policy for dmc:cartpole_balance" in command.finish().stdout
    with paceline.make_env(ours) as env:
        frames = torch.tensor(env.reset(seed=0)[0])[None]
    action = agent.actor(agent.encoder(frames)).detach()
    np.testing.assert_allclose(paceline.load_policy(ours)(frames), action, atol=1e-5)
    with Command("eval", ours, "--episodes", 1, "--json") as command:
        assert json.loads(command.finish().stdout)["frame"] == 1000
    options = QUICK | {"preset": "paper", "frames": 8, "eval.episodes": 1, "eval.envs": 1}
    options |= {"env.max_episode_frames": 8, "replay.capacity": 10_000}
    run = paceline.train(task, init_from=ours, out=tmp_path / "run", **options)
    np.testing.assert_allclose(paceline.load_policy(run)(frames), action, atol=1e-5)
    assert run.summary["inherited"]["frames"] == 1000
