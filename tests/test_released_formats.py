"""What earlier releases stored, in `released/`, opens whole."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from runs import assert_orderly

import paceline
from paceline.settings.reading import parse_config
from paceline.trained.experience import experience_of
from paceline_actors.actor import Actor
from paceline_services.records.encoder_file import read_encoder

pytestmark = pytest.mark.usefixtures("no_pictures")

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
WRITER = runpy.run_path(str(RELEASED / "write.py"))


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "old")


def test_a_run_acts_scores_and_resumes_as_its_release_would(old):
    assert np.allclose(WRITER["actions"](old / "run"), EXPECTED["actions"], atol=1e-5)
    score = json.loads((old / "run/summary.json").read_text())["eval_return"]
    assert paceline.evaluate(old / "run", trust=True)["eval_return"] == pytest.approx(score, 1e-4)
    paceline.resume(old / "run", frames=240, trust=True)
    assert_orderly(old / "run", [100, 200, 240])
    assert not np.allclose(EXPECTED["actions"], EXPECTED["actions_at_240"], atol=1e-2)
    assert np.allclose(WRITER["actions"](old / "run"), EXPECTED["actions_at_240"], atol=1e-3)


def test_its_config_makes_another_seed_of_the_same_experiment(old):
    paceline.train(config=old / "run/config.yaml", seed=1, out=old / "new", trust=True)
    table = paceline.report(old / "run", old / "new", out=old / "report").tables["scores"]
    assert [row[table.columns.index("seeds")] for row in table.rows] == [2]


@pytest.mark.parametrize(("folder", "version", "side"), [(".", 1, 24), ("priorities", 2, 25)])
def test_its_dataset_and_encoder_train_a_clone(folder, version, side, old):
    info = paceline.data_info((old := old / folder) / "data")
    assert (info["format"], info["steps"]) == (version, 60)
    (task,) = info["by_task"].values()
    assert task["spec"].items() >= {"channels": 1, "size": side}.items()
    options = {"encoder": old / "encoder.safetensors", "agent.encoder_mode": "frozen"}
    run = paceline.imitate(old / "data", preset="smoke", out=old / "clone", trust=True, **options)
    stored = safetensors.numpy.load_file(old / "encoder.safetensors")
    used = safetensors.numpy.load_file(run.path / "policy.safetensors")
    names = [name for name in stored if name.startswith("encoder.")]
    assert len(names) == 10 and all(np.array_equal(stored[name], used[name]) for name in names)


def test_a_run_on_images_text_and_vectors_acts_and_resumes_as_its_release_would(old):
    expected = json.loads((old / "fields/expected.json").read_text())
    actions, run = runpy.run_path(str(old / "fields/write.py"))["actions"], old / "fields/run"
    assert np.allclose(actions(run), expected["actions"], atol=1e-5)
    paceline.resume(run, frames=240, trust=True)
    assert paceline.load_policy(run).config.encoder == "small-cropped"
    assert np.allclose(actions(run), expected["actions_at_240"], atol=1e-3)


def test_a_run_whose_actors_give_priorities_resumes_as_its_release_would(old, monkeypatch):
    step = Actor.step

    def step_and_cut_at_ends(actor, *arguments):
        """That release cut at each episode's end, and a first priority depends on the cuts."""
        step(actor, *arguments)
        if not actor._writer.episode_steps.all():
            actor.flush()

    monkeypatch.setattr(Actor, "step", step_and_cut_at_ends)
    expected = json.loads((old / "priorities/expected.json").read_text())
    values, run = runpy.run_path(str(old / "priorities/write.py"))["values"], old / "priorities/run"
    assert not np.allclose(values(run), expected["values_at_260"], atol=1e-3)
    paceline.resume(run, frames=260, trust=True)
    assert np.allclose(values(run), expected["values_at_260"], atol=1e-4)


def test_an_earlier_file_has_its_runs_experience_and_alone_an_unknown_one(old):
    for source in (old / "run", old / "run/policy.safetensors"):
        assert experience_of(read_encoder(source)).amounts["frames"] == 200
    lone = shutil.copy(old / "run/policy.safetensors", old / "run/another.safetensors")
    assert experience_of(read_encoder(lone)).amounts["is_lower_bound"]


def test_a_policy_of_format_3_takes_its_task_from_the_config_beside_it(old):
    returns = paceline.evaluate(old / "lone/policy.safetensors")["returns"]
    assert returns == json.loads((old / "lone/expected.json").read_text())


def test_settings_of_format_1_keep_what_later_defaults_changed():
    stored = (
        "format: 1\ntask: libero:libero_goal/0\nenv: {size: 84}\nagent: {name: prise, encoder: %s}"
    )
    settings = parse_config(stored % "der", "a run")
    assert (settings["agent.encoder"], settings["env.bddl_instruction"]) == ("der-cropped", True)
    assert (settings["agent.position_base"], settings["agent.colour_jitter"]) == (10_000, 0)
    assert parse_config(stored % "nature", "a run")["agent.encoder"] == "nature"
    assert parse_config("agent.encoder: der", "a user's file") == {"agent.encoder": "der"}


@pytest.fixture
def last(tmp_path, monkeypatch):
    """Enters a copy of what release 05e0289 stored. Returns its writer and what that found."""
    monkeypatch.chdir(shutil.copytree(RELEASED / "05e0289", tmp_path / "last"))
    writer = SimpleNamespace(**runpy.run_path("write.py"))
    return writer, json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("kind", ["run", "recurrent"])
def test_the_last_releases_runs_act_and_resume_as_it_would(kind, last):
    writer, expected = last
    run, actions = (writer.RUN, "actions") if kind == "run" else (kind, "recurrent_actions")
    assert np.allclose(writer.actions(run), expected[actions], atol=1e-5)
    later = pytest.approx(expected[f"{kind}_at_240"], rel=1e-4)
    assert writer.weight_sums(f"{run}/policy.safetensors") != later
    assert writer.resumed(run, frames=240) == later


def test_the_last_releases_data_is_whole_and_its_pretraining_goes_on(last):
    writer, expected = last
    paceline.import_data("npz", task="gym:toy_envs:Centre-v0", out="imported", preset="smoke")
    assert {writer.checksum_of_steps(data) for data in ("data", "imported")} == {expected["steps"]}
    later = pytest.approx(expected["pretrained_at_4"], rel=1e-5)
    assert writer.weight_sums("pretrained/encoder.safetensors") != later
    moved = {"data.paths": ["data"]}
    assert writer.resumed("pretrained", "encoder.safetensors", updates=4, **moved) == later


def test_the_last_releases_sweep_evaluation_probe_and_study_give_its_results(last):
    _, expected = last
    assert set(paceline.sweep("sweep.yaml", out="sweep", dry_run=True).states.values()) == {
        "finished"
    }
    tables = paceline.report("sweep", "evaluation", "pretrained", out="report").tables
    for name, rows in expected["tables"].items():  # A probe's first cell is its run's old path.
        assert [row[1:] for row in tables[name].rows] == [pytest.approx(row[1:]) for row in rows]
    (predicted,) = paceline.predict("study", actors=[6]).predictions
    assert predicted.frames_per_second == pytest.approx(expected["predicted"])


@pytest.mark.long
def test_the_last_releases_policy_is_exported_with_the_same_inputs_and_actions(last):
    writer, expected = last
    found = json.loads(json.dumps(paceline.export(writer.RUN, out="policy.pt2", trust=True)))
    assert found.pop("env").items() >= expected["export"].pop("env").items()
    assert found | {"path": None} == expected["export"]
    exported = torch.export.load("policy.pt2").module()(torch.tensor(writer.IMAGES))
    low, high = np.array([found["action_low"], found["action_high"]])
    scaled = low + (np.array(expected["actions"]) + 1) / 2 * (high - low)
    assert np.allclose(exported.detach(), scaled, atol=1e-5)
