"""Each check on a run that is really broken in its way, and on sound and old runs."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from runs import metrics, summary
from typer.testing import CliRunner

import paceline
from paceline.cli import app
from paceline.diagnosis.diagnosing import CHECKS, examine
from paceline.diagnosis.history import History
from paceline.diagnosis.plots import training_plots
from paceline_services.records.directory import RunDirectory

ROOT = Path(__file__).parents[2]
TOY = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
TOY |= {"agent.encoder": "small"}
# 660 updates, which is enough for every check.
LONGER = {"frames": 2800, "eval.every_frames": 700, "eval.episodes": 5, "eval.at_start": True}
ALARMS = ("serious", "warning")
long = pytest.mark.long


def train(folder, task, **options):
    module = "toy_envs" if task in ("Centre", "Corridor", "Choice", "Faulty") else "broken_tasks"
    return paceline.train(f"gym:{module}:{task}-v0", out=folder / "run", **TOY | options).path


def severities(run):
    return {finding["check"]: finding["severity"] for finding in paceline.diagnose(run)}


def alarms(run):
    return {check for check, severity in severities(run).items() if severity in ALARMS}


def broken(name, check, severity, task, options, marks=long):
    return pytest.param(check, severity, task, options, id=name, marks=marks)


FAST = {"agent.target_rate": 0.5, "agent.learning_rate": 3e-3}
BROKEN = [
    broken("flat-fee", "no-reward", "serious", "FlatFee", {"eval.episodes": 5}),
    broken("rounded-fee", "no-reward", "serious", "NearlyFlatFee", {"eval.episodes": 5}, ()),
    broken("unplugged", "no-learning", "serious|warning", "Unplugged", LONGER),
    broken("blind", "frozen-observations", "serious", "Blind", {"eval.at_start": True}, ()),
    broken("stuck", "frozen-observations", "serious|warning", "Stuck", {}),
    broken("abrupt", "instant-episodes", "serious", "Abrupt", {}),
    broken(
        "overestimating",
        "diverging-values",
        "serious",
        "Centre",
        LONGER | FAST | {"agent.name": "broken_tasks:Overestimating", "agent.discount": 0.9},
    ),
    broken(
        "optimistic",
        "values-far-from-returns",
        "serious",
        "Unpaid",
        LONGER | FAST | {"agent.name": "broken_tasks:Optimistic"},
    ),
    broken(
        "narrow-atoms",
        "clipped-targets",
        "serious",
        "Choice",
        {"agent.value_min": -10, "agent.value_max": 10},
    ),
    broken(
        "rare-broadcasts",
        "stale-weights",
        "serious",
        "Centre",
        LONGER
        | {"serial": False, "actors": 1, "weights.publish_every_updates": 5000}
        | {"weights.max_lag_updates": 5000},
    ),
    broken(
        "fast-objective",
        "objective-swamps-agent",
        "warning",
        "Centre",
        {"aux.name": "taco", "aux.learning_rate": 1e-3, "agent.learning_rate": 1e-6},
    ),
    broken(
        "heavy-prediction",
        "objective-swamps-agent",
        "warning",
        "Corridor",
        LONGER | {"agent.name": "spr", "agent.prediction_weight": 1e5},
    ),
    broken(
        "nothing-to-predict",
        "objective-at-chance",
        "serious",
        "Blind",
        LONGER | {"aux.name": "taco"},
    ),
    broken("huge-steps", "dead-network", "serious", "Corridor", {"agent.learning_rate": 10}),
    broken(
        "shrinking",
        "collapsed-features",
        "serious",
        "Centre",
        LONGER | {"aux.name": "broken_tasks:Shrinking", "aux.learning_rate": 0.01},
    ),
    broken(
        "no-penalty",
        "saturated-actions",
        "serious",
        "Centre",
        {"agent.learning_rate": 0.1, "agent.action_penalty": 0, "eval.at_start": True},
        (),
    ),
    broken("blind-actor", "constant-actions", "serious", "Blind", LONGER),
    broken(
        "own-agent",
        "constant-actions",
        "serious",
        "Corridor",
        LONGER | {"agent.name": "broken_tasks:Stubborn"},
    ),
    broken("paid-noise", "training-evaluation-gap", "warning", "PaysForNoise", LONGER),
]


@pytest.mark.parametrize(("check", "severity", "task", "options"), BROKEN)
def test_a_broken_run_is_found_out(check, severity, task, options, tmp_path):
    run = train(tmp_path, task, **options)
    assert re.fullmatch(severity, severities(run).get(check, "")), paceline.diagnose(run)


def test_a_run_ends_by_naming_its_serious_findings_and_the_command_explains_them(tmp_path):
    run, runner = str(tmp_path / "run"), CliRunner()
    options = ["--preset", "smoke", "--serial", "env.size=24", "eval.video=false", "--out", run]
    ended = runner.invoke(app, ["train", "gym:broken_tasks:Unpaid-v0", *options])
    assert ended.stdout.splitlines()[-2:] == [
        "Serious: no-reward. None of the run's 400 steps earned a reward.",
        f"For what to try: paceline diagnose {run}",
    ]
    findings = json.loads(runner.invoke(app, ["diagnose", run, "--json"]).stdout)
    assert findings == paceline.diagnose(run)
    assert (findings[0]["check"], findings[0]["severity"]) == ("no-reward", "serious")
    assert all(list(each) == ["check", "severity", "evidence", "advice"] for each in findings)
    text = runner.invoke(app, ["diagnose", run]).stdout
    assert text.startswith("Serious: no-reward\n") and "Try: Check that the environment" in text
    refused = runner.invoke(app, ["diagnose", str(tmp_path)])
    assert refused.exit_code == 2 and "is not a run" in refused.stderr


@long
def test_a_run_that_failed_by_diverging_says_so(tmp_path):
    options = ["--preset", "smoke", "--serial", "env.size=24", "env.kwargs.fault=huge"]
    options.append("agent.normalise_rewards=false")
    run = str(tmp_path / "run")
    ended = CliRunner().invoke(app, ["train", "gym:toy_envs:Faulty-v0", *options, "--out", run])
    assert ended.exit_code == 1
    assert "Serious: diverging-values. Training diverged: loss/critic" in ended.stdout
    assert severities(run)["diverging-values"] == "serious"


@pytest.mark.parametrize("status", ["finished", "interrupted"])
def test_breakout_with_an_encoder_that_misses_the_paddle_is_below_the_band(status, tmp_path):
    run = shutil.copytree(ROOT / "results/der-five-games/atari-Breakout/seed-1", tmp_path / "run")
    (run / "summary.json").write_text(json.dumps(summary(run) | {"status": status}))
    finding = paceline.diagnose(run)[0]
    assert (finding["check"], finding["severity"]) == ("below-published-band", "warning")
    assert "scores 4.43" in finding["evidence"] and "agent.encoder" in finding["advice"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A short run, and its findings at each row of its metrics while it was live."""
    folder, live = tmp_path_factory.mktemp("sound"), []

    class Diagnosing(paceline.Callback):
        def on_metrics(self, *_):
            live.append(severities(folder / "run"))

        on_start = on_metrics

    return train(folder, "Centre", aux="taco", callbacks=[Diagnosing()]), live


def test_a_sound_run_raises_no_alarm_while_live_or_once_finished(sound):
    run, live = sound
    assert len(live) >= 2 and live[0]["diverging-values"] == "unchecked"
    assert {severity for found in live for severity in found.values()} == {"unchecked"}
    assert not alarms(run)
    passed = examine(History(RunDirectory(run))).passed
    assert {"no-reward", "diverging-values", "dead-network", "saturated-actions"} <= set(passed)


def test_its_plots_show_its_metrics_and_its_augmented_frames(sound):
    plots = training_plots(History(RunDirectory(sound[0])))
    assert list(plots) == ["training-metrics", "training-inputs"]
    page = (sound[0] / "report.html").read_text()
    assert "<h2>Diagnosis</h2>" in page
    assert all(base64.b64encode(png).decode() in page for _, png in plots.values())
    metrics_picture, inputs = (imread(io.BytesIO(png)) for _, png in plots.values())
    assert metrics_picture.shape[:2] == (3 * 189, 4 * 243)  # Five losses, and six other panels.
    resized, augmented = (row[22:] for row in np.split(inputs, 2))
    assert resized.std() > 0 and not np.array_equal(resized, augmented)


def test_a_half_written_row_is_left_out_and_a_damaged_one_is_named(sound, tmp_path):
    run = shutil.copytree(sound[0], tmp_path / "run")
    with (run / "metrics.jsonl").open("a") as file:
        print('{"format": 1, "fra', end="", file=file, flush=True)
        assert paceline.diagnose(run) == paceline.diagnose(sound[0])
        print(file=file, flush=True)
    with pytest.raises(paceline.InputError, match=f"on line {len(metrics(sound[0])) + 1}"):
        paceline.diagnose(run)


@long
@pytest.mark.parametrize(
    ("task", "agent", "aux"),
    [
        *(("Centre", agent, "none") for agent in ("drm", "sac", "mrq")),
        *(("Centre", "drqv2", aux) for aux in ("taco", "simtpr")),
        *(("Corridor", agent, "none") for agent in ("rainbow", "spr", "btr", "r2d2")),
    ],
)
def test_no_agent_raises_an_alarm_on_a_task_that_it_learns(task, agent, aux, tmp_path):
    options = {"agent.name": agent, "aux.name": aux, "agent.shift_pixels": 0}
    options |= {"agent.perturb_every_updates": 1000} if agent == "drm" else {}
    options |= {"frames": 4200} if agent == "rainbow" else {}  # Most seeds need 3,500 to learn.
    run = train(tmp_path, task, **LONGER | options | {"agent.discount": 0.8})
    assert not alarms(run), paceline.diagnose(run)
    lacking = {check for check, severity in severities(run).items() if severity == "unchecked"}
    assert lacking == ({"objective-at-chance"} if aux == "simtpr" else set())


@pytest.mark.parametrize("folder", ["run", "priorities/run", "fields/run"])
def test_an_old_run_names_the_checks_that_it_lacks_the_metrics_for(folder):
    run = ROOT / "tests/released" / folder
    findings = {finding["check"]: finding for finding in paceline.diagnose(run)}
    assert {finding["severity"] for finding in findings.values()} == {"unchecked"}
    assert "`dormant_share`" in findings["dead-network"]["evidence"]
    assert "An earlier release" in findings["dead-network"]["advice"]
    assert list(training_plots(History(RunDirectory(run)))) == ["training-metrics"]


@long
def test_of_the_kept_results_only_those_with_a_known_fault_raise_an_alarm():
    runs = [path.parent for path in (ROOT / "results").rglob("summary.json")]
    found = {str(run.relative_to(ROOT / "results")): alarms(run) for run in runs}
    assert len(found) > 200
    unlearned = {name for name, checks in found.items() if "no-learning" in checks}
    at_chance = {f"recall/gym-examples-recurrent_agent-Recall/rainbow/seed-{n}" for n in "123"}
    assert at_chance <= unlearned and len(unlearned) < 12
    found = {name: checks - {"no-learning"} for name, checks in found.items()}
    collapsed = [f"simtpr-rank/encoders/atari-MsPacman/plain/seed-{seed}" for seed in "123"]
    below = [f"der-five-games/atari-Breakout/seed-{seed}" for seed in "123"]
    below.append("der-breakout-whole-screen/atari-Breakout/seed-1")  # Below all 100 of theirs.
    assert {name: checks for name, checks in found.items() if checks} == {
        **{name: {"collapsed-features"} for name in collapsed},
        **{name: {"below-published-band"} for name in below},
    }


def test_the_manual_describes_every_check():
    manual = (ROOT / "docs/diagnosis.md").read_text()
    assert re.findall(r"^\| `([a-z]+-[a-z-]+)` \|", manual, re.MULTILINE) == list(CHECKS)
