"""PRISE, FLARE, TraceVLA and LIBERO's policy, end to end on a toy task with a known best return."""

import imageio_ffmpeg
import numpy as np
import pytest
from exported_files import assert_plays_as_load_policy
from runs import Command, metrics

import paceline
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.recording import BlindPlayer, record_episode
from paceline_actors.tasks import parse_task
from paceline_replay.datasets.store import TaskInfo, write_dataset
from paceline_services.records.policy_file import read_policy

SLIDE, BEST_RETURN = "gym:toy_envs:Slide-v0", 10
AGENTS = ["prise", "flare", "tracevla"]
QUICK = {"preset": "smoke", "task": SLIDE, "eval.video": False}
LEARNING = QUICK | {"updates": 200, "eval.every_updates": 200, "eval.episodes": 4}
LEARNING |= {"agent.learning_rate": 5e-4, "agent.shift_pixels": 0, "agent.width": 32}
TUNED = {
    "bc-transformer": {"agent.mixture_modes": 0},
    "prise": {"agent.code_updates": 120, "agent.codeless_weight": 1, "agent.learning_rate": 1e-3},
    "flare": {"agent.learning_rate": 2e-3},
}


def demonstrations(folder, seed):
    config, rng = EnvConfig(size=32, action_repeat=1, frame_stack=2), np.random.default_rng(seed)
    with make_env(parse_task(SLIDE), config) as env:
        expert = BlindPlayer(lambda: np.array([env.simulator.env.unwrapped.side, 0.0]))
        episodes = [(SLIDE, record_episode(env, expert, seed + n, 0.05, rng)) for n in range(8)]
    info = TaskInfo(spec=env.env_spec, env=config.model_dump())
    return str(write_dataset(folder, {SLIDE: info}, episodes, {}).path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return demonstrations(tmp_path_factory.mktemp("data"), 0)


@pytest.mark.parametrize(
    "agent",
    [
        pytest.param(name, marks=pytest.mark.long if name in ("bc-transformer", "prise") else ())
        for name in ("bc-transformer", *AGENTS)
    ],
)
def test_it_learns_resumes_exactly_and_is_played_again(agent, data, tmp_path):
    options = LEARNING | {"agent": agent, "agent.learning_rate_end_update": 200}
    options |= TUNED.get(agent, {})
    run = paceline.imitate(data, out=tmp_path / "run", **options)
    assert run.summary["eval_return"] > 0.7 * BEST_RETURN
    played = paceline.evaluate(run, video=agent == "tracevla")
    assert played["eval_return"] == run.summary["eval_return"]
    if reason := {"flare": "random noise", "tracevla": "outside torch"}.get(agent):
        with pytest.raises(paceline.InputError, match=reason):
            paceline.export(run, out=tmp_path / "policy.pt2")
    else:
        assert_plays_as_load_policy(run, tmp_path / "policy.pt2")
    page = (run.path / "report.html").read_text()
    assert (
        ("What was learned" in page)
        == (run.path / "pictures/skills.png").exists()
        == (agent == "prise")
    )
    if agent == "tracevla":
        assert (
            0.3
            < np.mean([row["traced_share"] for row in metrics(run.path) if "traced_share" in row])
            < 0.7
        )
        description, *frames = imageio_ffmpeg.read_frames(played["video"])
        width, height = description["size"]
        scene, view = np.split(
            np.frombuffer(frames[-1], np.uint8).reshape(height, width, 3), 2, axis=1
        )
        assert (
            width == 2 * height and (np.abs(scene.astype(int) - view).max(2) > 100).mean() > 0.003
        )

    short = options | {"updates": 9} | ({"agent.code_updates": 4} if agent == "prise" else {})
    whole = paceline.imitate(data, out=tmp_path / "whole", **short)
    first = paceline.imitate(data, out=tmp_path / "parts", **short | {"updates": 6})
    assert (
        paceline.resume(first, updates=9).summary["weights_sha256"]
        == whole.summary["weights_sha256"]
    )


def test_prise_adapts_the_skills_that_it_pretrained(data, tmp_path):
    options = {"agent": "prise", "preset": "smoke", "agent.vocabulary_size": 13}
    skills = paceline.pretrain(data, out=tmp_path / "skills", **options)
    assert (skills.path / "pictures/skills.png").exists()
    with pytest.raises(paceline.InputError, match="pretraining run"):
        paceline.evaluate(skills)
    adapted = paceline.imitate(
        data, demos=2, agent="prise", init_from=skills, out=tmp_path / "few", **QUICK
    )
    before, after = (
        read_policy(run.path / "policy.safetensors").weights for run in (skills, adapted)
    )
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {name.partition(".")[0] for name in changed} == {"chooser", "head", "skills"}
    assert before["skills.merges"][0].min() >= 0 and "skills.merges" not in changed


def test_flare_gives_videos_their_share_and_none_of_their_actions(data, tmp_path, monkeypatch):
    from paceline_learner.agents.imitation.flare import Flare

    batches, update = [], Flare.update
    monkeypatch.setattr(Flare, "update", lambda *call: batches.append(call[1]) or update(*call))
    videos = {"data.videos": demonstrations(tmp_path / "videos", 100), "data.share": 0.5}
    run = paceline.imitate(data, demos=2, agent="flare", out=tmp_path / "run", **QUICK, **videos)
    assert len(batches) == run.summary["updates"] > 0
    for batch in batches:
        is_video = batch.data_rows >= 2 * 11
        assert is_video.sum() == 8
        assert not batch.actions[is_video].any() and batch.actions[~is_video, 0, 0].all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "bc", "data.videos": "VIDEOS"}, "cannot learn from episodes without actions"),
        ({"agent": "flare", "data.videos": "VIDEOS", "agent.alignment_weight": 0}, "alignment on"),
        ({"agent": "prise", "aux": "taco"}, "freezes its encoder"),
        ({"agent": "prise", "agent.code_updates": 40}, "end before PRISE has learned its policy"),
        ({"agent": "prise", "agent.code_updates": 0}, "no skills to choose from"),
        ({"agent": "tracevla", "agent.tracker": "cotracker"}, "unknown tracker"),
        (
            {"agent": "tracevla", "agent.tracker": "toy_envs:Slide"},
            "subclass of paceline.PointTracker",
        ),
        ({"agent": "flare", "agent.play_steps": 99}, "at most chunk_steps"),
    ],
)
def test_bad_settings_name_their_fix(options, words, data, tmp_path):
    options = {key: data if value == "VIDEOS" else value for key, value in options.items()}
    with pytest.raises(paceline.InputError, match=words):
        paceline.imitate(data, out=tmp_path / "run", **QUICK | options)


def test_a_tracker_of_ones_own_draws_the_traces(data, tmp_path):
    options = {"agent": "tracevla", "agent.tracker": "own_trackers:Rising", "updates": 1}
    policy = paceline.load_policy(paceline.imitate(data, out=tmp_path, **QUICK | options))
    for _ in range(4):
        policy(np.zeros(policy.observation_shape, np.uint8))
    assert np.allclose(np.diff(policy._player._state["tracks"], axis=2), [0, -1], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("agent", AGENTS)
def test_two_learners_learn_it(agent, data, tmp_path):
    run = paceline.imitate(
        data, agent=agent, learners=2, out=tmp_path, **LEARNING | TUNED.get(agent, {})
    )
    assert run.summary["eval_return"] > 0.7 * BEST_RETURN
    assert "came to differ" not in "".join(log.read_text() for log in tmp_path.glob("logs/*"))


@pytest.mark.long
def test_a_real_vision_language_model_lowers_its_loss_and_acts(data, tmp_path):
    settings = [
        "agent.backbone=transformers:HuggingFaceTB/SmolVLM-256M-Instruct",
        "--updates",
        "12",
    ]
    settings += ["agent.backbone_pixels=64", "learner.batch_size=2", "learner.rank_states=2"]
    with Command(
        "imitate",
        data,
        "--task",
        SLIDE,
        "--agent",
        "tracevla",
        "--preset",
        "smoke",
        *settings,
        "--out",
        tmp_path,
    ) as command:
        assert "Evaluation return" in command.finish().stdout
    losses = [row["loss/action_tokens"] for row in metrics(tmp_path) if "loss/action_tokens" in row]
    assert losses[-1] < losses[0]
    assert (tmp_path / "policy.safetensors").stat().st_size < 10**8
