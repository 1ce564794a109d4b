"""Pretraining, probing, cloning and offline RL, end to end on toy tasks with known optima."""

import json
import shutil
import signal

import numpy as np
import pytest
import toy_envs
from runs import Command, eval_rows, metrics, summary

import paceline
from paceline.probes.probing import split_episodes
from paceline.settings.reading import parse_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.writing import dump_config
from paceline_actors.tasks import TASK_SETS, parse_tasks
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_services.planning.checks import fitting_agents
from paceline_services.planning.config import WORKFLOWS
from paceline_services.records.encoder_file import read_encoder
from paceline_services.records.policy_file import read_policy

CENTRE, CORRIDOR = "gym:toy_envs:Centre-v0", "gym:toy_envs:Corridor-v0"
SMOKE = {"preset": "smoke"}
QUICK = {**SMOKE, "eval.video": False}


def collect(folder, task, episodes, **options):
    options = {"env.size": toy_envs.SIZE, "env.frame_stack": 1, **SMOKE, **options}
    return paceline.collect_data(task, episodes=episodes, serial=True, out=folder, **options)[
        "path"
    ]


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    return collect(tmp_path_factory.mktemp("centre"), CENTRE, 200)


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    return collect(tmp_path_factory.mktemp("corridor"), CORRIDOR, 300)


@pytest.fixture(scope="module")
def encoder(centre, tmp_path_factory):
    out = tmp_path_factory.mktemp("encoder")
    return paceline.pretrain(centre, objective="simtpr", out=out, **SMOKE)


def command(*arguments, code=0):
    with Command(*arguments) as own:
        own.finish(code)
        return own.stderr if code else own.stdout


def test_the_frame_cache_changes_no_weight_of_a_run_on_data(centre, tmp_path):
    runs = [
        paceline.pretrain(
            centre,
            objective="premier-taco",
            out=tmp_path / str(gb),
            **SMOKE,
            learner={"frame_cache_gb": gb},
        ).summary
        for gb in (0, 3e-4, None)
    ]
    assert [run["feed"] for run in runs] == ["streamed", "mixed", "cached"]
    assert len({run["weights_sha256"] for run in runs}) == 1


def test_the_commands_from_several_tasks_to_a_cloned_policy(centre, tmp_path):
    colour = collect(
        tmp_path / "flashing", "gym:toy_envs:Flashing-v0", 3, **{"env.grayscale": True}
    )
    run, smoke = tmp_path / "pre", ["--preset", "smoke"]
    text = command("pretrain", centre, colour, "--objective", "Premier_TACO", *smoke, "--out", run)
    assert "Finished: 40 updates" in text and "encoder.safetensors" in text
    assert read_encoder(run).spec.action_size == 1 + 2
    assert {"loss/premier_taco", "feature_rank", "feature_similarity"} <= set().union(*metrics(run))
    assert "Feature rank" in command("status", run)
    assert "only an encoder" in command("eval", run, code=2)

    found = json.loads(command("probe", run, "--data", centre, *smoke, "--json"))
    assert found["random"].keys() == {"action_r2", "reward_f1", "reward_auc", "feature_rank"}
    assert found["random"].keys() < found.keys()
    assert found["action_r2"] < 0.05 < 0.5 < found["reward_f1"]  # Its actions are random.
    assert all(open(path, "rb").read(4) == b"\x89PNG" for path in found["plots"].values())  # noqa: SIM115

    tasks = ["--task", CENTRE, "--task", "gym:toy_envs:Flashing-v0"]
    out = ["--encoder", run, *smoke, "--out", tmp_path / "few"]
    command("imitate", centre, colour, "--demos", "2", *tasks, *out)
    results = [summary(path) for path in sorted((tmp_path / "few").iterdir())]
    assert [(r["data_steps"], r["frames"], r["updates"]) for r in results] == [
        (12, 0, 40),
        (14, 0, 40),
    ]


def test_an_interrupted_run_resumes_into_the_same_weights(centre, tmp_path):
    settings = ["--agent", "iql", "--aux", "taco", "--preset", "smoke", "eval.video=false"]
    run = tmp_path / "run"
    with Command("offline", centre, *settings, "--updates", "1M", "--out", run, run=run) as own:
        own.until_updates()
        own.process.send_signal(signal.SIGINT)
        own.finish(130)
    total = summary(run)["updates"] // 20 * 20 + 40
    moved = shutil.copytree(centre, tmp_path / "moved")
    paceline.resume(run, updates=total - 20, data={"paths": [str(moved)]})
    resumed = paceline.resume(run, updates=total)
    whole = paceline.offline(
        centre, agent="iql", aux="taco", updates=total, out=tmp_path / "whole", **QUICK
    )
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert [int(row["frame"]) for row in eval_rows(run)] == list(range(20, total + 1, 20))
    assert paceline.evaluate(run)["eval_return"] == whole.summary["eval_return"]
    with pytest.raises(paceline.InputError, match="already has"):
        paceline.resume(run, updates=1)
    shutil.rmtree(moved)
    collect(moved, CENTRE, 2)
    with pytest.raises(paceline.InputError, match="not what this run was made with"):
        paceline.resume(run, updates=total + 20)


@pytest.mark.parametrize(
    "agent", ["td3bc", *(pytest.param(name, marks=pytest.mark.long) for name in ("cql", "iql"))]
)
def test_offline_rl_beats_its_random_data(agent, centre, tmp_path):
    options = {"updates": 1000, "eval.every_updates": 1000, "eval.episodes": 6, "agent.n_step": 1}
    options |= {"agent.shift_pixels": 0, "agent.noise_decay_steps": 100, "learner.batch_size": 32}
    run = paceline.offline(centre, agent=agent, out=tmp_path, **QUICK | options)
    assert run.summary["eval_return"] > paceline.data_info(centre)["mean_return"] + 1


@pytest.mark.long
def test_a_decision_transformer_earns_the_return_it_is_asked_for(corridor, tmp_path):
    options = {"updates": 600, "eval.every_updates": 600, "eval.episodes": 10}
    options |= {"agent.shift_pixels": 0, "agent.learning_rate": 2e-3, "learner.batch_size": 32}
    run = paceline.offline(corridor, agent="dt", out=tmp_path / "dt", **QUICK | options)
    assert (read_policy(run.path / "policy.safetensors").agent.target_return) == 1
    assert run.summary["eval_return"] == 1 > 5 * paceline.data_info(corridor)["mean_return"]

    demos = tmp_path / "demos"
    paceline.collect_data(CORRIDOR, policy=run, episodes=6, serial=True, out=demos)
    options = {"updates": 100, "eval.episodes": 10, "agent.shift_pixels": 0}
    clone = paceline.imitate(demos, demos=6, out=tmp_path / "clone", **QUICK | options)
    assert clone.summary["eval_success"] == 1
    assert paceline.probe(clone, demos, probe={"epochs": 50}, **SMOKE)["action_f1"] == 1


@pytest.mark.parametrize("serial", [True, pytest.param(False, marks=pytest.mark.long)])
def test_training_starts_from_a_frozen_encoder(serial, encoder, tmp_path):
    settings = ["env.size=24", "env.frame_stack=1", "eval.video=false", *["--serial"] * serial]
    frozen = ["--encoder", encoder.path, "--encoder-mode", "frozen"]
    command("train", CENTRE, "--preset", "smoke", *settings, *frozen, "--out", tmp_path)
    ours, given = read_encoder(tmp_path).weights, read_encoder(encoder.path).weights
    assert summary(tmp_path)["updates"] > 0
    assert all(np.array_equal(ours[name], given[name]) for name in given)


def test_an_encoder_that_does_not_fit_is_explained(encoder, centre, tmp_path):
    options = {"encoder": encoder, "serial": True, "out": tmp_path / "run", **SMOKE}
    with pytest.raises(paceline.InputError, match=r"24×24.*48×48.*Add env.size=24 .*frame_stack=1"):
        paceline.train(CENTRE, **options)
    with pytest.raises(paceline.InputError, match=r"has agent\.encoder_trunk=100, not 8"):
        paceline.imitate(centre, agent={"encoder_trunk": 8}, encoder=encoder, out=tmp_path, **SMOKE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("start", "options", "words"),
    [
        ("pretrain", {}, "needs an objective"),
        ("pretrain", {"objective": "simtrp"}, "Did you mean simtpr"),
        ("pretrain", {"objective": "curl", "frames": 5}, "frames means nothing"),
        ("offline", {"agent": "drqv2"}, "does not fit `paceline offline`"),
        ("offline", {"agent": "cql"}, "discrete. Use --agent bc or dt"),
        ("imitate", {"demos": 999}, "Lower --demos"),
        ("imitate", {"env.size": 48}, "made with env.size=24"),
        ("imitate", {"task": "set:metaworld-unseen"}, "has no metaworld:bin-picking"),
        ("imitate", {"encoder": "nowhere"}, "is not a run"),
    ],
)
def test_bad_input_names_the_fix(start, options, words, corridor, tmp_path):
    with pytest.raises(paceline.InputError, match=words):
        getattr(paceline, start)(corridor, out=tmp_path / "run", **SMOKE, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", ["smoke", "cpu", "paper"])
@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_every_preset_resolves_for_every_agent_and_objective(workflow, preset):
    for task in ("dmc:humanoid_run", "dmc:walker_run", "metaworld:hammer", "atari:Pong"):
        discrete = task.startswith("atari")
        for agent in fitting_agents(workflow, discrete):
            takes_objectives = AGENTS.config_class(agent).takes_objectives
            for aux in list(OBJECTIVES)[agent == "none" :] if takes_objectives else ["none"]:
                names = {
                    "workflow": workflow,
                    "preset": preset,
                    "agent.name": agent,
                    "aux.name": aux,
                }
                request = UserSettings(Layer(None, names))
                request.implied["task"] = task
                config = request.resolve(discrete)
                assert max(config.frames, config.updates) > 1
    again = UserSettings(Layer("file", parse_config(dump_config(config), "file")))
    again.implied["task"] = task
    assert dump_config(again.resolve(discrete)) == dump_config(config)


def test_no_task_is_in_two_sets_of_one_split():
    def distinct(names):
        return len(parse_tasks(task for name in names for task in TASK_SETS[name]))

    prise = [name for name in TASK_SETS if "prise" in name]
    assert (
        distinct(TASK_SETS.keys() - {*prise, "set:atari-57", "set:dmc-28"})
        == 6 + 5 + 5 + 10 + 8 + 8 + 26
    )
    assert [distinct([name]) for name in prise] == [5, 45] and distinct(prise) == 50


@pytest.mark.parametrize("max_steps", [10, 95, 10_000])
def test_a_probes_splits_share_no_episode(max_steps):
    episodes = np.split(np.arange(400), [100, 101, 130, 250, 300, 399])
    fitted, held_out = split_episodes(episodes, max_steps, 0.2)
    assert fitted and held_out
    assert sum(map(len, fitted + held_out)) <= max_steps + 1
    assert len({rows[0] for rows in fitted + held_out}) == len(fitted + held_out)
    assert {rows[0] for rows in fitted + held_out} <= {rows[0] for rows in episodes}


@pytest.mark.parametrize(("task", "share"), [(CORRIDOR, 1), ("gym:toy_envs:Stamped-v0", 0)])
def test_a_probe_warns_if_its_splits_share_states(task, share, encoder, tmp_path, caplog):
    data = collect(tmp_path / "data", task, 40)
    assert paceline.probe(encoder, data, out=tmp_path, **SMOKE)["repeated_share"] == share
    assert ("100% of the held-out states" in caplog.text) == bool(share)


@pytest.mark.long
@pytest.mark.parametrize("task", ["atari:Pong", "dmc:cartpole_balance", "metaworld:hammer"])
def test_every_objective_and_agent_runs_on_each_suite(task, tmp_path):
    data = paceline.collect_data(task, episodes=3, out=tmp_path / "data", serial=True, **SMOKE)[
        "path"
    ]
    for name in list(OBJECTIVES)[1:]:
        run = paceline.pretrain(data, objective=name, out=tmp_path / name, **SMOKE)
        assert paceline.probe(run, data, **SMOKE)["feature_rank"] > 0
    for agent in fitting_agents("offline", discrete=task.startswith("atari")):
        own = paceline.offline(
            data, agent=agent, encoder=run, out=tmp_path / f"agent-{agent}", **QUICK
        )
        assert own.summary["eval_frame"] == 40
