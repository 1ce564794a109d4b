"""What users bring of their own, and what they take away. Runs through Ray share one."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from custom_agent import Dqn
from custom_encoder import Keypoints
from field_envs import Cue, Robot
from own_callbacks import StopAtFirstScore
from runs import Command, assert_orderly, eval_rows, metrics, summary

import paceline
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_services.checkpoints.replay_archive import read_chunks
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.records.policy_file import read_policy

pytestmark = pytest.mark.usefixtures("no_pictures")

TINY = {"preset": "smoke", "actors": 1, "env.size": 24, "agent.encoder": "small"}
SERIAL = TINY | {"serial": True, "eval.video": False}
CENTRE = "gym:toy_envs:Centre-v0"
WITHOUT_PACELINE = """
import json, sys
import numpy as np, onnxruntime
sys.modules["paceline"] = sys.modules["torch"] = None
session = onnxruntime.InferenceSession(sys.argv[1])
actions = session.run(None, dict(np.load(sys.argv[2])))[0].tolist()
print(json.dumps([actions, session.get_modelmeta().custom_metadata_map]))
"""


def in_own_process(folder, program):
    """Through a real Ray, which must not stay in the process of the tests."""
    (folder / "script.py").write_text(f"import paceline\n{program}")
    with Command("script.py", program=[sys.executable], cwd=folder) as command:
        return command.finish().stdout


def logged(run):
    return {name: value for row in metrics(run) for name, value in row.items()}


@pytest.mark.long
def test_fields_combined_objectives_demonstrations_and_trackers_through_ray(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for folder in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(folder, str(tmp_path / "wandb"))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    task = "gym:field_envs:Robot"
    paceline.collect_data(
        task, episodes=3, out=tmp_path / "data", serial=True, preset="smoke", env={"size": 24}
    )
    clone = paceline.imitate(tmp_path / "data", task=task, preset="smoke", out=tmp_path / "clone")
    arguments = [task, "--preset", "smoke", "--aux", "taco,simtpr", "--actors", 1, "--out", "run"]
    arguments += ["--data", "data", "--init-from", clone.path, "aux.taco.steps=2"]
    arguments += ["log.trackers=[wandb,mlflow]", "agent.learning_rate_schedule=cosine"]
    with Command("train", *arguments, cwd=tmp_path) as command:
        warnings = command.finish().stderr
    assert "Warning" not in warnings
    assert_orderly(run := tmp_path / "run", [200, 400])
    values = logged(run)
    assert {"loss/taco", "loss/similarity", "loss/critic"} <= values.keys()
    infos = {name: value for name, value in values.items() if "info/" in name}
    assert infos == {
        "info/height": 3,
        "final_info/height": 5,
        "info/forces/grip": 2,
        "final_info/forces/grip": 2,
    }

    import mlflow

    client, run_id = (
        mlflow.MlflowClient(),
        json.loads((run / "trackers.json").read_text())["mlflow"],
    )
    tracked = client.get_run(run_id)
    assert (tracked.info.status, tracked.data.params["aux.taco.steps"]) == ("FINISHED", "2")
    assert [(m.step, m.value) for m in client.get_metric_history(run_id, "eval_return")] == [
        (200, 15),
        (400, 15),
    ]
    assert tracked.data.metrics["loss/taco"] == pytest.approx(values["loss/taco"])
    assert [file.path for file in client.list_artifacts(run_id, "videos")] == ["videos/400.mp4"]
    (record,) = run.glob("wandb/offline-run-*/*.wandb")
    assert b"loss/taco" in record.read_bytes() and list(record.parent.rglob("*.mp4"))


@pytest.mark.parametrize("serial", [True, pytest.param(False, marks=pytest.mark.long)])
def test_an_own_agent_and_encoder_through_a_sweep_resume_and_eval(serial, tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        "tasks: [gym:field_envs:Wide]\nsettings:\n  preset: smoke\n  actors: 1\n"
        "  env: {keep_aspect: true, size: 24}\n  agent:\n    name: custom_agent:Dqn\n"
        "    target_every_updates: [7]\n    encoder: custom_encoder:Keypoints\n"
        "    encoder_kwargs: {points: 3}\n"
    )
    assert not paceline.sweep(tmp_path / "sweep.yaml", out=tmp_path / "grid", serial=serial).errors
    (run,) = tmp_path.glob("grid/*/agent.target_every_updates-7/seed-0")
    assert_orderly(run, [200, 400])
    assert paceline.resume(run, frames=600, serial=True).summary["frames"] == 600
    policy = paceline.load_policy(run)
    assert (policy.config.target_every_updates, policy.config.n_step) == (7, 1)
    assert (policy.network.encoder.feature_size, policy.observation_shape) == (6, (9, 24, 72))
    assert paceline.evaluate(run)["eval_return"] == summary(run)["eval_return"]
    copy = run.rename(tmp_path / "copy")
    for opening in (
        paceline.load_policy,
        paceline.evaluate,
        partial(paceline.export, out=copy / "x"),
    ):
        with pytest.raises(paceline.InputError, match="--trust"):
            opening(copy)
    with pytest.raises(paceline.InputError, match="--trust"):
        paceline.train(CENTRE, encoder=copy, out=tmp_path / "next", **SERIAL)
    assert paceline.export(copy, out=tmp_path / "policy.pt2", trust=True)["action_high"] == 1


@pytest.mark.long
def test_a_state_only_task_is_learned_through_ray_until_a_callback_stops_it(tmp_path):
    program = """
from field_envs import Cue

class Enough(paceline.Callback):
    losses = []
    def on_metrics(self, metrics):
        self.losses += [name for name in metrics if name.startswith("loss/")]
    def on_evaluation(self, scores):
        if scores["eval_return"] == 1 and self.losses:
            self.stop()

if __name__ == "__main__":
    run = paceline.train(
        Cue, out="run", callbacks=[Enough()], preset="cpu", actors=1, frames=20_000,
        agent={"learning_rate": 1e-3, "n_step": 1, "hidden_size": 32}, env={"frame_stack": 1},
        replay={"warmup_steps": 200}, eval={"episodes": 30, "every_frames": 400},
    )
    print(run.summary["status"], *set(Enough.losses))
"""
    assert in_own_process(tmp_path, program).split() == ["stopped", "loss/rainbow"]
    assert paceline.evaluate(tmp_path / "run", best=True, episodes=40)["eval_return"] > 0.95
    assert summary(tmp_path / "run")["frames"] < 20_000


@pytest.mark.parametrize("runner", [["--serial"], pytest.param([], marks=pytest.mark.long)])
def test_several_tasks_are_each_scored(runner, tmp_path):
    arguments = ["metaworld:reach+drawer-close", "--preset", "smoke", "--actors", 1, "--out", "run"]
    arguments += [
        "env.cameras=[corner2,topview]",
        "env.proprio=true",
        "env.size=24",
        "--frames",
        800,
    ]
    arguments += [
        "env.max_episode_frames=40",
        "eval.episodes=2",
        "eval.envs=3",
        "agent.encoder=impala",
    ]
    with Command("train", *arguments, *runner, "eval.video=false", cwd=tmp_path) as command:
        assert "metaworld:drawer-close  " in command.finish().stdout
    by_task = assert_orderly(tmp_path / "run", [800], episodes=4)["eval_by_task"]
    rows = eval_rows(tmp_path / "run")
    assert [row["task"] for row in rows] == ["metaworld:reach", "metaworld:drawer-close"] * 2
    reach = [float(row["episode_return"]) for row in rows[::2]]
    assert by_task["metaworld:reach"]["eval_return"] == pytest.approx(np.mean(reach))
    table = paceline.report(tmp_path / "run", out=tmp_path / "report").tables["tasks"]
    assert [(row[2], row[5]) for row in table.rows] == [
        (t, s["eval_success"]) for t, s in by_task.items()
    ]


@pytest.mark.parametrize("aux", list(OBJECTIVES)[1:])
def test_every_objective_learns_from_named_fields_or_says_why_not(aux, tmp_path):
    for name, task, unfit in (
        ("robot", Robot, "vae rssm"),
        ("cue", Cue, "vae rssm curl barlow-twins"),
    ):
        start = partial(paceline.train, task, aux=aux, out=tmp_path / name, frames=172, **SERIAL)
        if aux in unfit.split():
            with pytest.raises(paceline.InputError, match=f"The objective {aux} .* image"):
                start()
            assert not (tmp_path / name).exists()
        else:
            assert start().summary["updates"] == 3


@pytest.mark.parametrize("cache_gb", [0, 0.0005, 1])
def test_batches_hold_each_fields_own_steps_and_their_share_of_demonstrations(
    cache_gb, tmp_path, monkeypatch
):
    from paceline_learner.learner import Learner

    seen, update = [], Learner.update
    monkeypatch.setattr(
        Learner, "update", lambda s, b, *rest: seen.append(b["agent"]) or update(s, b, *rest)
    )
    task, env = "gym:field_envs:Robot", {"size": 24}
    paceline.collect_data(
        task, episodes=2, out=tmp_path / "data", serial=True, preset="smoke", env=env, noise=1e9
    )
    options = {"learner.frame_cache_gb": cache_gb, "replay.priority_exponent": 0.5, "shards": 2}
    paceline.train(
        task, data=tmp_path / "data", out=tmp_path / "run", frames=200, **SERIAL, **options
    )
    assert len(seen) == 10
    for batch in seen:
        steps = batch.rewards[:, 0] - 1
        for offset, state in batch.states.items():
            now = steps + batch.lengths.clamp(max=offset)
            stack = (now[:, None] + torch.tensor([-2, -1, 0])).clamp(min=0)
            assert torch.equal(state["arm.angles"][:, ::3], stack)
            assert torch.equal(state["wrist"][:, ::3, 7, 7].float(), stack + 1)
            assert torch.allclose(state["depth"][:, :, 7, 7], stack + 0.1)
            assert torch.equal(state["instruction"][:, 1] == ord("e"), now % 2 == 1)
        is_demonstration = batch.actions[:, 0].abs().amin(1) == 1  # Their noise saturates them.
        assert is_demonstration.sum() == 4
        typical = np.median(batch.probabilities[~is_demonstration])
        assert batch.probabilities[is_demonstration].tolist() == pytest.approx([typical] * 4)


@pytest.mark.parametrize(
    ("actions", "agent"),
    [
        ("box", None),
        ("binary", Dqn),
        *(pytest.param(kind, None, marks=pytest.mark.long) for kind in ("multi", "many")),
    ],
)
def test_exports_act_as_the_policy_does_in_the_environments_own_range(actions, agent, tmp_path):
    options = SERIAL | ({"agent": agent, "agent.encoder": Keypoints} if agent else {})
    run = paceline.train(
        partial(Robot, actions=actions), out=tmp_path / "run", frames=180, **options
    )
    policy, given, inputs = paceline.load_policy(run), [], []
    with paceline.make_env("gym:field_envs:Robot", size=24, kwargs={"actions": actions}) as env:
        user_env = env.unwrapped.simulator.env
        user_env.step = lambda action, step=user_env.step: given.append(action) or step(action)
        observation = env.reset(seed=0)[0]
        for _ in range(3):
            text = np.frombuffer(observation["instruction"].encode().ljust(80, b"\0"), np.uint8)
            inputs.append(observation | {"instruction": text})
            observation = env.step(policy(observation))[0]
    batch = {name: np.stack([row[name] for row in inputs]) for name in sorted(inputs[0])}
    paceline.export(run, out=tmp_path / "policy.pt2")
    module = torch.export.load(tmp_path / "policy.pt2").module()
    assert module(*map(torch.tensor, batch.values())).numpy() == pytest.approx(
        np.array(given), abs=1e-5
    )
    if actions in ("box", "multi"):
        paceline.export(run, out=tmp_path / "policy.onnx")
        np.savez(tmp_path / "batch.npz", **batch)
        command = [sys.executable, "-c", WITHOUT_PACELINE, "policy.onnx", "batch.npz"]
        found, stated = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert np.array(found) == pytest.approx(np.array(given), abs=1e-4)
        assert (stated["frame_stack"], stated["action_repeat"]) == ("3", "1")


def test_a_policy_with_a_memory_starts_each_episode_afresh_and_resumes_exactly(tmp_path):
    options = SERIAL | {
        "agent": "own_agents:Counting",
        "agent.random_warmup": False,
        "actor.envs": 2,
    }
    paceline.collect_data(
        "gym:field_envs:Wide",
        episodes=2,
        out=tmp_path / "data",
        serial=True,
        preset="smoke",
        env={"size": 24},
    )
    task, options = (
        "gym:field_envs:Wide",
        options | {"data": tmp_path / "data", "aux": ["taco", "atc"]},
    )
    whole = paceline.train(task, out=tmp_path / "whole", **options)
    with pytest.raises(LookupError, match="enough"):
        paceline.train(task, out=tmp_path / "parts", callbacks=[StopAtFirstScore()], **options)
    assert summary(tmp_path / "parts")["status"] == "stopped"
    resumed = paceline.resume(tmp_path / "parts", eval={"episodes": 2})
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert [row["frame"] for row in eval_rows(resumed)] == ["200", "400", "400"]
    checkpoints = Checkpoints(resumed.path / "checkpoints")
    for _, chunk in read_chunks(checkpoints.load().shards[0], checkpoints.storage):
        assert chunk.actions[-chunk.steps :].tolist() == [
            (chunk.offset + n) % 2 for n in range(chunk.steps)
        ]
    with pytest.raises(paceline.InputError, match="`act` must compute with torch alone"):
        paceline.export(whole, out=tmp_path / "policy.pt2")
    policy, observations = paceline.load_policy(whole), np.zeros((2, 9, 24, 24), np.uint8)
    state = policy.act(observations, policy.initial_state(2), [True, True], paceline.Mode())[1]
    assert policy.act(observations, state, [False, True])[0].tolist() == [1, 0]


def test_a_run_starts_as_the_clone_or_the_run_that_it_names(tmp_path):
    still = SERIAL | {"agent.learning_rate": 1e-30, "frames": 180}
    paceline.collect_data(
        CENTRE, episodes=3, out=tmp_path / "data", serial=True, preset="smoke", env={"size": 24}
    )
    clone = paceline.imitate(
        tmp_path / "data",
        task=CENTRE,
        preset="smoke",
        out=tmp_path / "clone",
        agent={"hidden_size": 20, "output": "tanh"},
    )
    first = paceline.train(CENTRE, init_from=clone, out=tmp_path / "first", **still)
    images = np.random.default_rng(0).integers(256, size=(5, 3, 24, 24), dtype=np.uint8)
    assert paceline.load_policy(first)(images) == pytest.approx(paceline.load_policy(clone)(images))
    second = paceline.train(
        CENTRE, init_from=first, seed=1, out=tmp_path / "second", **still | {"frames": 100}
    )
    assert second.summary["weights_sha256"] == first.summary["weights_sha256"]  # Critics too.
    with pytest.raises(paceline.InputError, match="same network sizes"):
        paceline.train(
            CENTRE, init_from=first, out=tmp_path / "third", **still, **{"agent.hidden_size": 8}
        )
    assert not (tmp_path / "third").exists()


def test_a_head_that_would_read_features_on_another_scale_is_not_taken(tmp_path):
    task, options = "gym:examples.custom_environment:Catch-v0", SERIAL | {"frames": 8}
    first = paceline.train(task, agent="spr", out=tmp_path / "first", **options)
    earlier = read_policy(first.path / "policy.safetensors").weights
    for agent, takes_head in (("bbf", True), ("rainbow", False)):
        run = paceline.train(
            task, agent=agent, init_from=first, out=tmp_path / agent, seed=1, **options
        )
        weights = read_policy(run.path / "policy.safetensors").weights
        drawn = (name for name in weights if len(np.unique(weights[name])) > 100)
        same = {
            n.startswith("encoder.") for n in drawn if np.array_equal(weights[n], earlier.get(n))
        }
        assert same == {True, not takes_head}
        assert run.summary["inherited"]["frames"] == 8


def test_an_actor_that_starts_from_a_linear_clone_acts_as_it_did(tmp_path):
    data = paceline.collect_data(
        CENTRE, out=tmp_path / "data", episodes=4, serial=True, preset="smoke", env={"size": 24}
    )["path"]
    clone = paceline.imitate(data, preset="smoke", out=tmp_path / "clone", **{"eval.video": False})
    assert paceline.load_policy(clone).config.output == "linear"
    run = paceline.train(CENTRE, init_from=clone, out=tmp_path / "run", **SERIAL | {"frames": 8})
    images = np.random.default_rng(0).integers(256, size=(5, 3, 24, 24), dtype=np.uint8)
    expected = paceline.load_policy(clone)(images)
    assert paceline.load_policy(run)(images) == pytest.approx(expected, abs=1e-6)
    assert np.abs(np.tanh(expected) - expected).max() > 1e-4


def test_the_best_policy_is_scored_on_episodes_that_did_not_choose_it(tmp_path):
    run = paceline.train(CENTRE, out=tmp_path, **SERIAL | {"frames": 8, "eval.episodes": 5})
    last, best = (paceline.evaluate(run, best=flag) for flag in (False, True))
    assert last["frame"] == best["frame"] and last["eval_return"] == run.summary["eval_return"]
    assert sorted(best["returns"]) != sorted(last["returns"])


def test_an_export_that_acts_otherwise_is_not_written(tmp_path, monkeypatch):
    from paceline.trained.deployed import Deployed

    run, forward = (
        paceline.train(CENTRE, out=tmp_path / "run", **SERIAL | {"frames": 8}),
        Deployed.forward,
    )
    monkeypatch.setattr(Deployed, "forward", lambda self, *values: forward(self, *values) + 0.05)
    with pytest.raises(paceline.InputError, match="acts otherwise than the run's, on 13 of 13"):
        paceline.export(run, out=tmp_path / "policy.pt2")
    assert not (tmp_path / "policy.pt2").exists()


def test_the_best_policy_is_kept_through_a_resume(tmp_path, monkeypatch):
    from paceline_actors.evaluation import Episode

    returns = iter([1.0, 7.0, 3.0, 2.0])
    monkeypatch.setattr(
        "paceline_services.acting.evaluator.play_episodes",
        lambda *_: [Episode(next(returns), None)],
    )
    run = paceline.train(CENTRE, out=tmp_path, frames=400, **SERIAL)
    at_best = read_policy(tmp_path / "policy.safetensors").weights
    assert paceline.resume(run, frames=800).summary["best_frame"] == 400
    best = read_policy(tmp_path / "best-policy.safetensors")
    assert all(np.array_equal(best.weights[name], at_best[name]) for name in at_best)
    assert [paceline.load_policy(run, best=flag).frame for flag in (True, False)] == [400, 800]


def test_mlflow_tags_the_settings_that_a_resume_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    run = paceline.train(CENTRE, out=tmp_path / "run", log={"trackers": "mlflow"}, **SERIAL)
    paceline.resume(run.path, frames=600)

    import mlflow

    run_id = json.loads((run.path / "trackers.json").read_text())["mlflow"]
    tracked = mlflow.MlflowClient().get_run(run_id).data
    assert (tracked.params["frames"], tracked.tags["resumed.frames"]) == ("400", "600")
    assert "resumed.seed" not in tracked.tags


def test_a_broken_tracker_costs_one_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://nowhere")
    run = paceline.train(CENTRE, out=tmp_path, log={"trackers": "mlflow"}, **SERIAL)
    assert run.summary["status"] == "finished" and caplog.text.count("mlflow may lack") == 1


def test_a_sweep_takes_each_listed_value_and_reports_use_a_given_scale(tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        "tasks: dmc:walker_run\nmethods: {plain: , taco: {aux: taco, aux.steps: [1, 3]}}\n"
        "settings: {preset: cpu, agent.learning_rate: [1e-4, 3e-4], env.cameras: [side, back]}"
    )
    names = paceline.sweep(tmp_path / "sweep.yaml", out=tmp_path / "grid", dry_run=True).sizes
    assert [name.split("/")[1] for name in names] == [
        *(f"plain+agent.learning_rate-{rate}" for rate in (0.0001, 0.0003)),
        *(f"taco+agent.learning_rate-{r}+aux.steps-{k}" for r in (0.0001, 0.0003) for k in (1, 3)),
    ]
    for name, scale in (("box", (5, 25)), ("many", (15, 16))):
        scores = dict(zip(("random_score", "expert_score"), scale, strict=True))
        task = "gym:field_envs:Robot" if name == "box" else CENTRE
        run = paceline.train(task, out=tmp_path / "runs" / name, frames=100, eval=scores, **SERIAL)
    table = paceline.report(tmp_path / "runs", out=tmp_path / "report").tables["aggregates"]
    (mean,) = (row[6] for row in table.rows if row[5] == "mean")
    assert mean == pytest.approx((0.5 + run.summary["eval_return"] - 15) / 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "own_agents:Unfinished"}, "must define update"),
        ({"agent": "custom_agent:QPolicy"}, "subclass of paceline.Agent"),
        ({"agent": "custom_agent:Dqn"}, "whose actions are continuous"),
        ({"agent.encoder": "resnet"}, "Did you mean resnet18"),
        ({"agent.encoder": "custom_encoder:Keypoints", "env.size": 8}, "does not turn images"),
        ({"aux": "taco,simtpr", "aux.steps": 2}, "Did you mean aux.taco.steps"),
        ({"aux": "taco,taco"}, "List each once"),
        ({"data.share": 0.5}, "without --data"),
        ({"eval.expert_score": 1}, "give both"),
        ({"task": lambda: Cue()}, "top level of a .py file"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_exists(options, words, tmp_path):
    with pytest.raises(paceline.InputError, match=words):
        paceline.train(**{"task": CENTRE} | SERIAL | options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_script_that_would_start_runs_without_end_is_told_why(tmp_path):
    program = "import field_envs\ndef make(): return field_envs.Cue()\n"
    program += (
        "try: paceline.train(make, serial=True)\nexcept paceline.InputError as e: print(e); raise"
    )
    (tmp_path / "script.py").write_text(f"import paceline\n{program}")
    with Command("script.py", program=[sys.executable], cwd=tmp_path) as command:
        assert '__name__ == "__main__"' in command.finish(1).stdout
