"""MR.Q, DR.Q, SAC, BTR and R2D2 in whole runs, and their presets."""

import signal
from functools import partial

import pytest
from field_envs import Robot
from own_callbacks import StopAtFirstScore
from recurrent_agent import Recall
from runs import assert_orderly, eval_rows, metrics, train

import paceline
from paceline.runs.training import check_options
from paceline.sweeps.trial import try_updates
from paceline_learner.hardware.tuning import tuning_undone
from paceline_replay.spec import EnvSpec
from paceline_services.planning.schedule import learner_plan

pytestmark = pytest.mark.usefixtures("no_pictures")

LONG = pytest.mark.long
SERIAL = {"preset": "smoke", "actors": 1, "serial": True, "env.size": 24, "eval.video": False}
OWN_METRIC = {"mrq": "loss/dynamics", "sac": "entropy", "btr": "loss/btr", "r2d2": "loss/r2d2"}


@pytest.mark.parametrize(
    ("agent", "actions", "options"),
    [
        ("mrq", "binary", {"agent.debiased": True, "agent.age_decay": 0.97, "shards": 2}),
        pytest.param("r2d2", "binary", {}, marks=LONG),
        pytest.param("mrq", "box", {}, marks=LONG),
        pytest.param("sac", "box", {"agent.contrastive": True, "agent.views": 2}, marks=LONG),
        pytest.param("btr", "binary", {}, marks=LONG),
    ],
)
def test_it_learns_from_fields_with_an_objective_and_resumes_exactly(
    agent, actions, options, tmp_path
):
    start = partial(paceline.train, partial(Robot, actions=actions), agent=agent, aux="taco")
    whole = start(out=tmp_path / "whole", **SERIAL | options)
    with pytest.raises(LookupError, match="enough"):
        start(out=tmp_path / "parts", callbacks=[StopAtFirstScore()], **SERIAL | options)
    resumed = paceline.resume(tmp_path / "parts")
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert {OWN_METRIC[agent], "loss/taco"} <= {name for row in metrics(whole) for name in row}


@LONG
@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize(
    ("agent", "actions", "options"),
    [
        ("mrq", "box", {}),
        ("mrq", "binary", {}),
        ("sac", "box", {"agent.crop_pixels": 2}),
        ("btr", "binary", {"env.size": 84}),
        ("r2d2", "binary", {}),
    ],
)
def test_it_is_exported_and_starts_another_run(agent, actions, options, suffix, tmp_path):
    task, options = partial(Robot, actions=actions), SERIAL | options | {"agent": agent}
    run = paceline.train(task, out=tmp_path / "run", frames=200, **options)
    assert paceline.export(run, out=tmp_path / f"policy{suffix}")["frame"] == 200
    later = paceline.train(task, out=tmp_path / "later", frames=100, init_from=run.path, **options)
    before, after = (paceline.load_policy(each).state_dict() for each in (run, later))
    assert all(before[name].equal(after[name]) for name in before)


@LONG
@pytest.mark.parametrize("agent", OWN_METRIC)
def test_it_takes_another_agents_encoder_and_demonstrations(agent, tmp_path):
    task = "gym:toy_envs:Centre-v0" if agent in ("mrq", "sac") else "gym:field_envs:Wide"
    first = paceline.train(task, out=tmp_path / "first", agent={"encoder": "small"}, **SERIAL)
    paceline.export_data(first.path, out=tmp_path / "data")
    options = SERIAL | {"agent": agent, "init_from": first.path, "data": tmp_path / "data"}
    runs = {
        mode: paceline.train(
            task,
            out=tmp_path / mode,
            **options | {"agent.encoder_mode": mode, "agent.reset_every_updates": 20},
        )
        for mode in ("frozen", "reset")
    }
    before, frozen, reset = (
        paceline.load_policy(run).network.encoder.state_dict() for run in (first, *runs.values())
    )
    assert all(before[name].equal(frozen[name]) for name in before)
    assert not all(before[name].equal(reset[name]) for name in before)


@LONG
@pytest.mark.parametrize(
    ("agent", "task", "more"),
    [
        ("mrq", "atari:Pong", ["agent.debiased=true", "--aux", "simtpr", "--shards", 2]),
        ("mrq", "dmc:walker_walk", ["--learners", 2, "--shards", 2, "env.pixels=false"]),
        ("sac", "metaworld:hammer", ["--learners", 2, "--aux", "taco", "env.proprio=true"]),
        ("btr", "atari:Pong", ["--learners", 2, "--aux", "spr"]),
        ("r2d2", "atari:Pong", ["--learners", 2, "--shards", 2, "--aux", "taco"]),
    ],
)
def test_it_runs_through_ray_and_the_server_and_survives_kills(agent, task, more, tmp_path):
    more = [*more, "actor.inference=server", "checkpoint.every_seconds=1", "--frames", 4800]
    with train(tmp_path, task, "--agent", agent, "--preset", "smoke", *more) as run:
        run.until_updates()
        for role in ("learner", "actor"):
            run.worker(role).send_signal(signal.SIGKILL)
        run.finish()
    marks = [int(row["frame"]) for row in eval_rows(tmp_path)]  # A kill may make one late.
    assert [mark // 800 for mark in marks] == [1, 2, 3, 4, 5, 6] and marks[-1] == 4800
    result = assert_orderly(tmp_path, marks)
    assert {"learner", "actor"} <= result["restarts_by_role"].keys()
    assert any(OWN_METRIC[agent] in row for row in metrics(tmp_path))


def recalled_share(folder, **options):
    """The cue comes 35 steps before the answer, and no frame stack may be longer than 32."""
    scoring = {
        "episodes": 100,
        "envs": 25,
        "every_frames": 10**6,
        "at_start": False,
        "video": False,
    }
    options |= {"preset": "cpu", "serial": True, "learner.threads": 1, "eval": scoring}
    return paceline.train(partial(Recall, delay_steps=35), out=folder, **options).summary[
        "eval_return"
    ]


def test_r2d2_recalls_a_cue_that_no_frame_stack_holds(tmp_path):
    """Some seeds need more frames than these."""
    assert recalled_share(tmp_path, agent="r2d2", frames=6000, seed=1) > 0.9


@LONG
def test_rainbow_stays_at_chance_there(tmp_path):
    assert 0.35 < recalled_share(tmp_path, frames=10_000, env={"frame_stack": 32}) < 0.65


def settings_of(task, **options):
    return check_options(task, {"learner.device": "cpu"} | options)


def test_the_presets_drq_and_curl_choose_sac_and_planets_action_repeats():
    drq = settings_of("dmc:cartpole_swingup", preset="drq")
    assert (drq.agent.name, drq.agent.views, drq.learner.batch_size) == ("sac", 2, 512)
    curl = settings_of("dmc:walker_walk", preset="curl")
    assert (curl.env.size, curl.agent.contrastive, curl.learner.batch_size) == (100, True, 128)
    assert (drq.env.action_repeat, curl.env.action_repeat) == (8, 2)
    with pytest.raises(paceline.InputError, match="The preset drq is for sac, not drqv2"):
        settings_of("dmc:walker_walk", preset="drq", agent="drqv2")


@pytest.mark.parametrize("typed", [True, "true", "Yes", 1])
def test_dr_q_gets_its_published_sizes_however_the_switch_is_typed(typed):
    agent = settings_of(
        "dmc:dog_run", preset="paper", agent="mrq", **{"agent.debiased": typed}
    ).agent
    assert (agent.model_hidden_size, agent.weight_decay, agent.ageing.decay) == (750, 0.01, 0.9999)


def test_mrq_has_one_configuration_though_drqv2s_depends_on_the_task():
    tasks = ("cartpole_balance", "walker_run", "humanoid_run", "quadruped_run")
    first, *others = (settings_of(f"dmc:{task}", preset="paper", agent="mrq") for task in tasks)
    assert all(other.model_copy(update={"task": first.task}) == first for other in others)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("atari:Pong", {"agent": "sac"}, "sac does not fit atari:Pong"),
        ("dmc:walker_run", {"agent": "r2d2"}, "r2d2 does not fit dmc:walker_run"),
        ("dmc:walker_run", {"agent": "sac", "aux": "taco", "aux.fused": True}, "another agent"),
        ("atari:Pong", {"agent": "r2d2", "agent.burn_in_steps": 7}, "must divide burn_in_steps"),
        ("dmc:walker_run", {"agent": "sac", "agent.crop_pixels": 20}, "crop_pixels=20. Use 56"),
        (
            "dmc:walker_run",
            {"agent": "mrq", "agent.debiased": True, "replay.priority_exponent": 0},
            "weights priorities by age, and replay is uniform",
        ),
        ("gym:Pendulum-v1", {"preset": "curl"}, "needs an image for agent.contrastive"),
        (
            "gym:Pendulum-v1",
            {"agent": "sac", "aux": "taco", "agent.vector_encoder": "raw"},
            "taco would train nothing that the agent uses",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_the_run(task, options, words, tmp_path):
    with pytest.raises(paceline.InputError, match=words):
        paceline.train(task, out=tmp_path / "run", **{"preset": "smoke", "serial": True} | options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("agent", OWN_METRIC)
def test_a_sweep_can_time_its_update(agent, monkeypatch):
    monkeypatch.setattr("paceline.sweeps.trial._TIMED_SECONDS", 0)
    spec = EnvSpec.of_square_image(1, 24, 2, "zero", agent in ("btr", "r2d2"), action_size=3)
    config = settings_of(
        "atari:Pong" if spec.discrete else "dmc:walker_run", preset="smoke", agent=agent
    )
    with tuning_undone():
        trial = try_updates(learner_plan(config), spec, threads=1, acting_envs=2)
    assert trial.update_seconds > 0 < trial.forward_seconds
