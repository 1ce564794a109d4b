"""Evaluations on other tasks and settings: the command, and the sweep's stage."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner
from written_runs import columns, report_on

import paceline
from paceline.cli import app
from paceline.runs.training import check_options
from paceline.settings.reading import read_config
from paceline.sweeps.grid import read_sweep
from paceline.trained.conditions import Condition
from paceline_actors.gl import prepare_gl
from paceline_services.planning.task_facts import probe_here

pytestmark = pytest.mark.usefixtures("no_pictures")

TINY = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False, "frames": 40}
TINY |= {"replay.warmup_steps": 8, "replay.chunk_steps": 4, "learner.batch_size": 4}
CARTPOLE = TINY | {"env.max_episode_frames": 20, "env.render": "draft", "eval.episodes": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "balance"
    return Path(paceline.train("dmc:cartpole_balance", out=folder, **CARTPOLE))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_changed_evaluation_is_paired_with_the_ordinary_one_and_leaves_the_run(run, tmp_path):
    ordinary = paceline.evaluate(run, video=True)
    assert ordinary["changes"] == {}
    before = files_of(run)
    changed = paceline.evaluate(run, env={"distractors": ["camera", "colors"]}, video=True)
    assert changed["changes"] == {
        "env.distractors": {"trained": "none", "evaluated": "colours+camera"}
    }
    assert changed["as_trained"]["returns"] == ordinary["returns"] != changed["returns"]
    after = files_of(run)
    assert after.pop(Path(changed["video"])) != before[Path(ordinary["video"])]
    assert after == before


def test_the_command_scores_another_task_and_stores_the_result_once(run, tmp_path):
    words = ["eval", str(run), "--task", "dmc:Cartpole-Swingup", "env.max_episode_frames=10"]
    words += ["--out", str(tmp_path / "swingup")]
    printed = CliRunner().invoke(app, words).stdout
    stored = json.loads((tmp_path / "swingup/evaluation.json").read_text())
    assert stored["format"] == 1
    assert stored["condition"] == {"task": "dmc:cartpole_swingup", "env.max_episode_frames": 10}
    # The pole starts upright in one task, and hangs in the other.
    assert stored["eval_return"] < 0.1 and stored["as_trained"]["eval_return"] > 15
    assert "Changed: task=dmc:cartpole_swingup, trained with dmc:cartpole_balance" in printed
    assert f"as trained {stored['as_trained']['eval_return']:.1f}, difference -" in printed
    again = CliRunner().invoke(app, words)
    assert again.exit_code == 2 and "Choose another --out" in again.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "dmc:reacher_easy"}, "has 1 continuous action, but task=dmc:reacher_easy has 2"),
        ({"env.size": 32}, "×24×24.* but env.size=32 gives .*×32×32.* keep env.size=24"),
        ({"env.frame_stack": 5}, "env.frame_stack=5 gives stacks of 5"),
        ({"env.distractor": "camera"}, "Did you mean env.distractors"),
        ({"agent.hidden_size": 8}, "agent.hidden_size cannot change in an evaluation"),
        ({"task": "dmc:cartpole_swingupp"}, "Did you mean dmc:cartpole_swingup"),
        ({"task": "robot:arm"}, "robot:arm has no simulator"),
        ({"task": "atari:Pong", "env.distractors": "camera"}, "means nothing to atari:Pong"),
    ],
)
def test_what_the_policy_does_not_fit_is_refused(run, tmp_path, arguments, message):
    with pytest.raises(paceline.InputError, match=message):
        paceline.evaluate(run, out=tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_run_from_before_distractors_had_none(run, tmp_path):
    old = shutil.copytree(run, tmp_path / "old")
    text = (old / "config.yaml").read_text()
    (old / "config.yaml").write_text(text.replace("  distractors: none\n", ""))
    assert "distractors" not in (old / "config.yaml").read_text()
    assert read_config(old / "config.yaml") == read_config(run / "config.yaml")


@pytest.mark.long
def test_keyword_arguments_can_change_or_be_dropped(tmp_path):
    toy = TINY | {"env.kwargs": {"best": 7, "other": 7}, "agent.encoder": "small"}
    run = paceline.train("gym:toy_envs:Choice-v0", out=tmp_path / "toy", **toy)
    changed = paceline.evaluate(run, env={"kwargs": {"best": 3, "other": 3}})
    assert (changed["as_trained"]["eval_return"], changed["eval_return"]) == (7, 3)
    assert paceline.evaluate(run, env={"kwargs": None})["eval_return"] in (20, 100)


@pytest.mark.long
def test_a_policy_of_several_tasks_takes_other_settings_but_no_other_task(tmp_path):
    both = paceline.train("dmc:cartpole_balance+cartpole_swingup", out=tmp_path / "2", **CARTPOLE)
    with pytest.raises(paceline.InputError, match="only by their place"):
        paceline.evaluate(both, task="dmc:cartpole_swingup+cartpole_balance")
    assert len(paceline.evaluate(both, env={"distractors": "camera"})["eval_by_task"]) == 2


@pytest.mark.long
def test_training_with_distractors_resumes_exactly_and_is_scored_on_unseen_ones(
    tmp_path, monkeypatch
):
    prepare_gl()
    from paceline_actors.envs import dmc

    seeds, real = [], dmc.Distractors
    monkeypatch.setattr(dmc, "Distractors", lambda *a: seeds.append(a[1]) or real(*a))
    options = CARTPOLE | {"env.distractors": "colours,camera,background", "eval.every_frames": 48}
    options |= {"frames": 96}
    whole = paceline.train("dmc:cartpole_balance", out=tmp_path / "whole", **options)
    assert len(set(seeds)) == len(seeds) >= 96 / 20 + 4
    trained_on = seeds[:-2]
    paceline.evaluate(whole)
    assert not set(seeds[-2:]) & set(trained_on)
    half = paceline.train("dmc:cartpole_balance", out=tmp_path / "half", **options | {"frames": 48})
    assert (
        paceline.resume(half, frames=96).summary["weights_sha256"]
        == whole.summary["weights_sha256"]
    )


@pytest.mark.long
def test_collected_data_has_the_distractors_and_the_same_returns(tmp_path):
    options = {"episodes": 2, "serial": True, "preset": "smoke", "env.max_episode_frames": 20}
    clean, distracted = (
        paceline.collect_data(
            "dmc:cartpole_balance", out=tmp_path / kind, **options, env={"distractors": kind}
        )
        for kind in ("none", "background")
    )
    assert clean["mean_return"] == distracted["mean_return"]
    sizes = [sum(map(len, files_of(tmp_path / kind).values())) for kind in ("none", "background")]
    assert sizes[1] > 1.5 * sizes[0]  # A background that moves compresses badly.
    cloned = paceline.imitate(tmp_path / "background", out=tmp_path / "run", preset="smoke")
    assert read_config(Path(cloned, "config.yaml"))["env.distractors"] == "background"


# Sweeps


def sweep_of(folder, test, train="methods: {a: , b: {agent.hidden_size: 16}}"):
    (folder / "sweep.yaml").write_text(
        "tasks: dmc:cartpole_balance dmc:walker_walk\nseeds: [1, 2]\nstages:\n"
        f"  train: {{settings: {{preset: smoke}}, {train}}}\n  test: {{command: eval, {test}}}\n"
    )
    return folder / "sweep.yaml"


def evaluations_in(file):
    return {job.name: job for job in read_sweep(file, {}) if job.command == "eval"}


def test_an_eval_stage_crosses_its_conditions_with_the_earlier_stages_runs(tmp_path):
    file = sweep_of(tmp_path, "settings: {run: $train, env.distractors: [[colors], [camera]]}")
    jobs = evaluations_in(file)
    assert len(jobs) == 2 * 2 * 2 * 2
    name = "test/dmc-walker_walk/b+env.distractors-colours/seed-2"
    assert jobs[name].arguments(Path()) == {
        "run": "train/dmc-walker_walk/b/seed-2",
        "env.distractors": "colours",
        "out": name,
    }
    assert set(jobs) < set(paceline.sweep(file, out=tmp_path / "out", dry_run=True).states)


@pytest.mark.parametrize(
    ("test", "methods"),
    [
        ("methods: $train, settings: {run: $train}", {"a", "b"}),
        ("methods: {b: }, settings: {run: $train}", {"b"}),
        ("methods: {x: {best: true}}, settings: {run: $train/a}", {"a+x"}),
        ("methods: {a: {env.distractors: camera}}, settings: {run: $train}", {"a+a", "b+a"}),
    ],
)
def test_an_eval_stages_methods_are_conditions_unless_they_only_name_runs(tmp_path, test, methods):
    assert {job.method for job in evaluations_in(sweep_of(tmp_path, test)).values()} == methods


def test_a_method_whose_name_begins_anothers_is_evaluated_once(tmp_path):
    file = sweep_of(tmp_path, "methods: $train, settings: {run: $train}", "methods: {a: , a+b: }")
    assert len(evaluations_in(file)) == 2 * 2 * 2


def test_an_axis_that_both_stages_have_is_still_crossed(tmp_path):
    axis = "env.distractors: [[none], [camera]]"
    file = sweep_of(tmp_path, f"settings: {{run: $train, {axis}}}", f"methods: {{m: {{{axis}}}}}")
    assert len({job.method for job in evaluations_in(file).values()}) == 4


def test_a_plain_list_of_distractors_is_one_value_and_the_sweep_says_so(tmp_path, caplog):
    file = sweep_of(tmp_path, "settings: {run: $train, env.distractors: [camera, colours]}")
    assert len(evaluations_in(file)) == 2 * 2 * 2
    assert "Write colours+camera to say so, or [[camera], [colours]] for a job of" in caplog.text


def test_a_hub_address_is_no_missing_path(tmp_path):
    file = sweep_of(tmp_path, "settings: {run: $train}", "methods: {a: {encoder: hf://lab/net}}")
    assert paceline.sweep(file, out=tmp_path / "out", dry_run=True).count("waiting") == 8


def test_an_eval_stage_takes_a_finished_run_once(run, tmp_path):
    test = f"settings: {{run: {run}, env.distractors: camera}}"
    with pytest.raises(paceline.InputError, match="is of dmc:cartpole_balance and seed 0"):
        paceline.sweep(sweep_of(tmp_path, test), out=tmp_path / "out", dry_run=True)
    file = sweep_of(tmp_path, f"tasks: [], seeds: [], {test}")
    assert paceline.sweep(file, out=tmp_path / "out", dry_run=True).states["test"] == "waiting"


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("settings: {env.distractors: camera}", "eval needs run"),
        ("settings: {run: $later}", "no earlier stage"),
        ("settings: {run: nowhere}", "does not exist"),
        ("tasks: dmc:walker_run, settings: {run: $train}", "name another task with `task`"),
        ("settings: {run: $train, env.distractors: [none, camera]}", "a list of lists"),
        ("settings: {run: $train, env.distractors: [[colors], [colours]]}", "share a folder"),
        ("settings: {run: $train, episode: 3}", "Did you mean episodes"),
        ("settings: {run: $train, episodes: 0}", "episodes=0 is not valid"),
        ("settings: {run: $train, env.protocol: sticky}", "env.protocol is for Atari"),
        pytest.param(
            "settings: {run: $train, task: dmc:walker_run}",
            "In test/dmc-cartpole_balance/a/seed-1: The policy has 1 continuous action",
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_wrong_eval_stage_is_refused_before_any_job_starts(tmp_path, test, message):
    with pytest.raises(paceline.InputError, match=message):
        paceline.sweep(sweep_of(tmp_path, test), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_a_sweep_trains_evaluates_goes_on_and_is_reported(tmp_path):
    stage = {"command": "eval", "settings": {"run": "$train", "video": "no"}}
    stage["methods"] = {
        "busy": {"env.distractors": "background"},
        "sparse": {"task": "dmc:{task}_sparse"},
    }
    tree = {"tasks": "dmc:cartpole_balance", "seeds": [1, 2]}
    tree["stages"] = {"train": {"settings": CARTPOLE}, "test": stage}
    (file := tmp_path / "sweep.yaml").write_text(json.dumps(tree))
    out = tmp_path / "sweep"
    assert paceline.sweep(file, out=out, cpus=1).count("finished") == 6
    before = files_of(out / "test")
    assert {path.name for path in before} == {"evaluation.json"}
    shutil.rmtree(out / "test/dmc-cartpole_balance/busy/seed-2")
    assert paceline.sweep(file, out=out, dry_run=True).count("waiting") == 1
    assert paceline.sweep(file, out=out, cpus=1).count("finished") == 6
    assert files_of(out / "test") == before
    tables = report_on(out)[1]
    assert columns(tables["generalisation"], "evaluated under", "runs") == [
        ("env.distractors=background", "2"),
        ("task=dmc:cartpole_balance_sparse", "2"),
    ]
    assert float(tables["generalisation"][0]["as trained"]) == pytest.approx(
        float(tables["scores"][0]["mean"])
    )


def test_the_manuals_sweep_has_four_evaluations_of_each_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/generalisation.md").read_text()
    (file := tmp_path / "sweep.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    assert (len(read_sweep(file, {})), len(evaluations_in(file))) == (60, 48)


def test_two_games_with_equally_many_actions_must_mean_the_same_by_them():
    def require_fit(trained, other):
        config = check_options(trained, {"preset": "smoke"})
        spec = probe_here(trained, config.env).spec
        Condition.of(config, other, {}).require_fit(spec, probe_here(other, config.env).spec)

    require_fit("atari:Pong", "atari:SpaceInvaders")
    with pytest.raises(paceline.InputError, match="RIGHTFIRE, LEFTFIRE, but those of atari:Qbert"):
        require_fit("atari:Pong", "atari:Qbert")
