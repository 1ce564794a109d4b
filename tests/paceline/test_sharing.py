"""That weights work away from their run: as a lone file, and from a hub."""

import json
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
import torch
from huggingface_hub import ModelCard, constants
from runs import Command
from stand_in_hub import serving

import paceline
from paceline.settings.reading import read_config
from paceline.settings.trust import require_trusted_task
from paceline.trained.model_card import write_model_card
from paceline_actors.media import encode_video
from paceline_replay.datasets.store import Dataset
from paceline_services.records.directory import RunDirectory
from paceline_services.records.encoder_file import read_encoder
from paceline_services.records.private_settings import without_private
from paceline_services.records.tensor_file import opened_tensors, write_tensors

pytestmark = pytest.mark.usefixtures("no_pictures")

TESTS = Path(__file__).parents[1]
POLE = "gym:CartPole-v1"
QUICK = {"preset": "smoke", "serial": True, "frames": 200, "eval.video": False}
QUICK |= {"eval.every_frames": 100, "eval.episodes": 2, "env.max_episode_frames": 30}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = QUICK | {"env.frame_stack": 2, "env.kwargs.sutton_barto_reward": False}
    return paceline.train(POLE, seed=3, out=tmp_path_factory.mktemp("run"), **options)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serving(monkeypatch, tmp_path / "home") as server:
        yield server


def weights(source, **options):
    state = paceline.load_policy(source, **options).network.state_dict()
    return torch.cat([tensor.flatten() for tensor in state.values()]).tolist()


def edited(source, target, zeroed=False, **parts):
    """Copies a policy's file, with some of its header's parts updated."""
    with opened_tensors(source, 5) as (header, arrays):
        header |= {key: json.dumps(json.loads(header[key]) | part) for key, part in parts.items()}
    kept = {key: header[key] for key in header.keys() - {"sha256"}}
    write_tensors(target, 5, kept, {n: np.array(a * (not zeroed)) for n, a in arrays.items()})
    return target


def test_a_lone_file_of_any_name_acts_and_scores_as_in_its_run(run, tmp_path):
    (tmp_path / "config.yaml").write_text("task: dmc:walker_run")  # It is someone else's.
    lone = shutil.copy(run.path / "policy.safetensors", tmp_path / "my model (1).bin")
    assert weights(lone) == weights(run)
    assert paceline.evaluate(lone) == paceline.evaluate(run)
    with paceline.make_env(lone, seed=0) as env:
        assert env.env_spec == (policy := paceline.load_policy(lone)).spec
        assert env.step(policy(env.reset()[0]))[1] == 1
    best = shutil.copy(run.path / "best-policy.safetensors", tmp_path / "other")
    assert paceline.evaluate(best, episodes=9) == paceline.evaluate(run, best=True, episodes=9)
    with pytest.raises(paceline.InputError, match="Drop --best"):
        paceline.load_policy(lone, best=True)


@pytest.mark.long
def test_a_lone_file_is_exported_collects_and_gives_a_robots_actions(run, hub, tmp_path):
    hub.push("models/lab/pole", run.path)
    assert paceline.export("hf://lab/pole", out="pole.pt2")["frame_stack"] == 2
    paceline.collect_data(POLE, policy="hf://lab/pole", episodes=1, serial=True, out="played")
    assert Dataset("played").origin["policy"].startswith("hf://models/lab/pole@")
    data = paceline.import_data(TESTS / "lerobot_files/v3-video", out="arm", preset="smoke")["path"]
    clone = paceline.imitate(data, out="clone", preset="smoke", updates=2, eval={"video": False})
    lone = shutil.copy(clone.path / "policy.safetensors", "arm.safetensors")
    shutil.rmtree(data)
    assert paceline.export(lone, out="arm.pt2")["task"] == "robot:v3-video"
    with pytest.raises(paceline.InputError, match=r"no simulator.*run's folder"):
        paceline.evaluate(lone)


def test_a_lone_file_of_an_earlier_release_loads_and_says_what_it_lacks(tmp_path):
    old = TESTS / "released/run"
    lone = shutil.copy(old / "policy.safetensors", tmp_path / "lone")
    assert weights(lone) == weights(old)
    with pytest.raises(paceline.InputError, match="did not name their task"):
        paceline.evaluate(lone)
    encoder = shutil.copy(TESTS / "released/encoder.safetensors", tmp_path / "a-policy.safetensors")
    assert len(read_encoder(encoder).weights) == 10


def test_another_projects_file_is_named_as_such(tmp_path):
    safetensors.numpy.save_file({"x": np.ones(1)}, tmp_path / "a", {"format": "pt"})
    torch.save({}, tmp_path / "b")
    for name in "ab":
        with pytest.raises(paceline.InputError, match="import-weights"):
            paceline.load_policy(tmp_path / name)


def test_addresses_name_revisions_folders_and_files_and_fetch_nothing_else(run, hub, tmp_path):
    policy = run.path / "policy.safetensors"
    zeros = edited(policy, tmp_path / "zeros", zeroed=True)
    first = hub.push("models/lab/pole", run.path)
    assert weights("hf://lab/pole") == weights(run) and hub.downloaded == [policy.name]
    assert weights("hf://lab/pole", best=True) == weights(run, best=True)
    hub.push("models/lab/pole", {policy.name: zeros, "seed 1/policy.safetensors": policy})
    hub.push("models/lab/pole", {"any.name": policy}, branch="try/1")
    hub.push("datasets/lab/all", {"a/b/policy.safetensors": policy})
    assert not any(weights("hf://lab/pole"))
    for address in (
        f"hf://lab/pole@{first}",
        "hf://models/lab/pole@main/seed 1/",
        "hf://lab/pole@try%2F1/any.name",
        "hf://datasets/lab/all/a/b",
        Path("hf://datasets/lab/all/a/b/policy.safetensors"),
    ):
        assert weights(address) == weights(run)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://lab/gone", "no model repository lab/gone.*hf auth login"),
        ("hf://lab/pole@v9", "no branch, tag or commit v9"),
        (f"hf://lab/pole@{'0' * 40}", "no branch, tag or commit 000"),
        ("hf://lab/pole", "no file policy.safetensors"),
        ("hf://lab/pole/x.safetensors", "no file x.safetensors"),
        ("hf://pole", "Write hf://OWNER/NAME"),
        ("hf://lab/pole/../x", "no place in a repository"),
        ("hf://buckets/lab/pole", "no place in a repository"),
    ],
)
def test_a_bad_address_is_explained(address, message, hub):
    hub.push("models/lab/pole", {"README.md": b"Empty."})
    with pytest.raises(paceline.InputError, match=message):
        paceline.load_policy(address)


def test_the_cache_serves_what_was_downloaded_when_the_hub_is_out_of_reach(run, hub, monkeypatch):
    hub.push("models/lab/pole", run.path)
    online = weights("hf://lab/pole")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert weights("hf://lab/pole") == online
    for address, best in (("hf://lab/pole", True), ("hf://lab/other", False)):
        with pytest.raises(paceline.InputError, match="not in the cache"):
            paceline.load_policy(address, best=best)


@pytest.mark.parametrize("key", [pytest.param("encoder", marks=pytest.mark.long), "init_from"])
def test_a_run_records_its_commit_and_resumes_from_it(key, run, hub, tmp_path):
    commit = hub.push("models/lab/pole", run.path)
    options = QUICK | {"frames": 8, "env.frame_stack": 2, key: "hf://lab/pole"}
    later = paceline.train(POLE, out="later", **options)
    pinned = f"hf://models/lab/pole@{commit}/policy.safetensors"
    assert read_config(later.path / "config.yaml")[key] == pinned
    assert later.summary["inherited"]["frames"] == 200
    theirs, ours = (read_encoder(source).weights for source in (run, later))
    assert theirs and all(np.array_equal(theirs[name], ours[name]) for name in theirs)
    zeros = edited(run.path / "policy.safetensors", tmp_path / "zeros", zeroed=True)
    hub.push("models/lab/pole", {"policy.safetensors": zeros})
    (killed := tmp_path / "killed").mkdir()  # As if before its first checkpoint.
    shutil.copy(later.path / "config.yaml", killed)
    assert paceline.resume(killed).summary["weights_sha256"] == later.summary["weights_sha256"]


def test_a_dataset_on_the_hub_is_imported_as_its_folder_is(hub):
    source = TESTS / "lerobot_files/v3-video"
    commit = hub.push("datasets/lab/v3-video", source)
    files = hub.repositories["datasets/lab/v3-video"][commit][1]
    inside = {f"arm[1]/{name}": data for name, data in files.items()}
    hub.push("datasets/lab/many", inside | {"arm[1]/README.md": b"#", "arm[1]b/x.mp4": b"big"})
    paceline.import_data("hf://datasets/lab/many/arm[1]", out="part", preset="smoke")
    assert sorted(hub.downloaded) == sorted(inside)
    found = paceline.import_data("hf://datasets/lab/v3-video", out="whole", preset="smoke")
    assert found["origin"]["path"] == f"hf://datasets/lab/v3-video@{commit}"
    local = paceline.import_data(source, out="local", preset="smoke")
    assert found["by_task"] == local["by_task"]
    assert Path("whole/episodes.bin").read_bytes() == Path("local/episodes.bin").read_bytes()
    with pytest.raises(paceline.InputError, match="has no leg"):
        paceline.import_data("hf://datasets/lab/many/leg", out="none")


def test_offline_a_dataset_is_imported_only_if_all_of_it_is_in_the_cache(hub, monkeypatch):
    frames = [np.full((16, 16, 3), 9 * number, np.uint8) for number in range(4)]
    hub.push(
        "datasets/lab/films", {f"{n}.mp4": encode_video(frames[: n + 2], 10) for n in range(3)}
    )
    whole, one = "hf://datasets/lab/films", "hf://datasets/lab/films/1.mp4"

    def episodes(address, is_offline):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline)
        return paceline.import_data(address, out=tempfile.mkdtemp(dir="."))["episodes"]

    huggingface_hub.hf_hub_download("lab/films", "1.mp4", repo_type="dataset")
    with pytest.raises(paceline.InputError, match="may hold only a part"):
        episodes(whole, is_offline=True)
    assert episodes(one, is_offline=True) == episodes(one, is_offline=False) == 1
    with pytest.raises(paceline.InputError, match="Cannot download"):
        episodes(whole, is_offline=True)
    assert episodes(whole, is_offline=False) == episodes(whole, is_offline=True) == 3


def test_only_the_chosen_checkpoints_of_dqn_replay_are_downloaded(hub):
    names = [f"Pong/1/$store$_action_ckpt.{number}.gz" for number in (3, 4, 13)]
    hub.push("datasets/lab/dqn", dict(zip(names, (b"a", b"b", b"c"), strict=True)))
    with pytest.raises(paceline.InputError, match=r"observation_ckpt\.3\.gz is missing"):
        paceline.import_data(
            "hf://datasets/lab/dqn/Pong/1", task="atari:Pong", checkpoints=[3], out="data"
        )
    assert hub.downloaded == names[:1]


@pytest.mark.parametrize(
    "parts",
    [
        {"agent": {"name": "payload:Agent"}},
        {"agent": {"name": "payload"}},
        {"agent": {"encoder": "payload:Encoder"}},
        {"agent": {"text_encoder": "transformers:lab/payload"}},
        {"settings": {"task": "gym:payload:Env-v0"}},
        {"settings": {"env": {"kwargs": {"env_id": "payload:Env-v0"}}}},
    ],
    ids=str,
)
def test_a_downloaded_file_imports_nothing_without_trust(parts, run, hub, tmp_path, monkeypatch):
    (tmp_path / "payload.py").write_text("open('proof', 'w').close()\nraise ValueError")
    monkeypatch.syspath_prepend(tmp_path)
    file = edited(run.path / "policy.safetensors", tmp_path / "file", **parts)
    hub.push("models/lab/bad", {"policy.safetensors": file})
    uses = [paceline.evaluate, paceline.make_env, lambda x: paceline.export(x, out="x.pt2")]
    if "agent" in parts:
        uses += [paceline.load_policy, lambda x: paceline.train(POLE, init_from=x, **QUICK)]
    if "agent" in parts and "name" not in parts["agent"]:
        uses.append(lambda x: paceline.train(POLE, encoder=x, **QUICK))
    for use in uses:
        with pytest.raises(paceline.InputError, match=r"--trust|Unknown agent 'payload'"):
            use("hf://lab/bad")
    assert not Path("proof").exists()
    if "task" in parts.get("settings", ()):
        with pytest.raises(paceline.InputError, match="Cannot import 'payload'"):
            paceline.evaluate("hf://lab/bad", trust=True)
        assert Path("proof").exists()


def test_a_dataset_cannot_name_code_in_its_arguments_either(tmp_path):
    info = SimpleNamespace(env={"kwargs": {"env_id": "payload:Env-v0"}})
    theirs = SimpleNamespace(path=tmp_path, tasks={POLE: info})
    with pytest.raises(paceline.InputError, match=r"env\.kwargs\.env_id.*--trust"):
        require_trusted_task(theirs, POLE, is_named_by_user=True)


def test_the_card_has_the_hubs_metadata_and_the_runs_score(run):
    card = ModelCard.load(run.path / "README.md")
    (result,) = card.data.eval_results
    assert (result.dataset_name, result.metric_value) == (POLE, run.summary["eval_return"])
    assert (card.data.library_name, card.data.pipeline_tag) == ("paceline", result.task_type)
    assert "200 simulator frames" in card.text and "trust" not in card.text


def test_a_readme_that_the_user_wrote_or_edited_is_kept(run, tmp_path):
    card = shutil.copytree(run.path, tmp_path / "run") / "README.md"
    paceline.resume(card.parent, frames=220)
    assert "220 simulator frames" in card.read_text()
    for own in (card.read_text().replace("# A", "# My"), "My notes", ""):
        card.write_text(own)
        RunDirectory(card.parent).reopen()
        write_model_card(card.parent, run.summary)
        assert card.read_text() == own
    card.unlink()
    write_model_card(card.parent, {"status": "interrupted"})
    assert not card.exists()


def test_shared_files_hold_no_path_or_secret_and_users_text_stays_text(tmp_path):
    markup = "a\n```\n# <script>b"
    kwargs = {"api_key": "hunter2", "maps": [str(tmp_path)], "title": markup}
    options = QUICK | {"frames": 8, "env.size": 24, "env.kwargs": kwargs}
    run = paceline.train("gym:argument_env:make", out=tmp_path / "run", **options)
    for name in ("README.md", "policy.safetensors", "best-policy.safetensors"):
        content = (run.path / name).read_bytes()
        assert b"hunter2" not in content and str(tmp_path).encode() not in content
    text = ModelCard.load(run.path / "README.md").text
    lines = [line for line in text.splitlines() if "script" in line or "```" in line]
    assert lines and all(line.startswith("    ") for line in lines) and "trust=True" in text
    lone = shutil.copy(run.path / "policy.safetensors", tmp_path / "lone")
    with pytest.raises(
        paceline.InputError, match=r"leaves out env.kwargs.api_key, env.kwargs.maps"
    ):
        paceline.evaluate(lone, trust=True)
    own = {"kwargs": {"api_key": "mine", "maps": []}}
    paceline.make_env(lone, trust=True, **own).close()
    assert paceline.evaluate(lone, trust=True, env=own) == paceline.evaluate(run)


def test_an_agents_private_setting_comes_from_the_config_beside_its_file(run, tmp_path):
    agent = {"encoder": "transformers:/home/me/model", "encoder_kwargs": {"token": 7, "depth": 2}}
    agent |= {"text_encoder": "transformers:google-bert/bert-base-cased", "patch_tokens": True}
    kept, withheld = without_private("agent", agent)
    assert withheld == ["agent.encoder", "agent.encoder_kwargs.token"]
    with opened_tensors(run.path / "policy.safetensors", 5) as (header, arrays):
        header |= {"agent": json.dumps(kept), "agent_withheld": json.dumps(withheld)}
    write_tensors(file := tmp_path / "policy.safetensors", 5, header, arrays)
    with pytest.raises(paceline.InputError, match=r"leaves out agent\.encoder,"):
        read_encoder(file)
    (tmp_path / "config.yaml").write_text(json.dumps({"agent": agent}))
    assert read_encoder(file).architecture.items() >= agent.items()


@pytest.mark.long
def test_the_commands_take_addresses_by_the_clients_own_variables(run, hub):
    commit = hub.push("models/lab/pole", run.path)
    with Command("eval", "hf://lab/pole", "--json") as command:
        assert json.loads(command.finish().stdout)["eval_return"] == run.summary["eval_return"]
    Path("sweep.yaml").write_text(
        f"tasks: {POLE}\nseeds: [1]\nsettings: {{preset: smoke, serial: true, frames: 8, "
        "eval.video: false, env.frame_stack: 2, encoder: 'hf://lab/pole'}"
    )
    with Command("sweep", "sweep.yaml", "--out", "sweep") as command:
        command.finish()
    (config,) = Path("sweep").rglob("config.yaml")
    assert commit in read_config(config)["encoder"]
