"""Studies: their points, their measurements, their records and their results."""

import csv
import json
import shutil
import signal
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest
from known_system import KnownSystem, stored_study
from runs import CENTRE, PACELINE, Command, eval_rows, summary, wait_until
from scipy import stats

import paceline
from paceline.studies import measuring
from paceline.studies.design import design_study, parse_vary
from paceline.studies.findings import findings_of
from paceline.studies.page import write_results
from paceline.studies.predicting import predict
from paceline.studies.progress import describe_study, study_status
from paceline.studies.record import Record
from paceline.studies.results import points_table, summarise
from paceline.studies.samples import Sample, TargetRun
from paceline.studies.setups import MODES, Setup
from paceline.studies.study import shuffled_runs
from paceline.studies.wording import machine_warnings, verdict
from paceline_base.errors import InputError

FORMAT_1 = Path(__file__).parents[1] / "released" / "study"
SHORT = ["--seconds", 2, "--settle-seconds", 0.5]


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def design_of(*vary, modes=("fixed",), actors=(1, 2)):
    settings = {"preset": "smoke"}
    return design_study("simulated:Pong", settings, actors, None, modes, parse_vary(vary), False)


def test_values_are_read_as_train_reads_them():
    design = design_of(
        "Replay.Capacity = 10k, 10000, 20k,", "replay.compress=True,false", "learners=2"
    )
    assert [list(setup.varied.items()) for setup in design.counts] == [
        [("replay.capacity", capacity), ("replay.compress", compress), ("learner.count", 2)]
        for capacity in (10_000, 20_000)
        for compress in (True, False)
    ]
    design = design_of("actor.count=4,2", "replay.shards=1,2", "agent=spr", actors=None)
    assert design.counts == {Setup("fixed", n, {"agent.name": "spr"}): [2, 4] for n in (1, 2)}
    assert [*design_of(actors=None).counts.values()] == [[2]]


def test_a_varied_ratio_has_one_free_running_point():
    design = design_of("replay.samples_per_insert=2,4,null", modes=MODES)
    options = [design.options(setup, 1, is_endless=True) for setup in design.counts]
    assert [setup.mode for setup in design.counts] == ["fixed", "fixed", "free-running"]
    assert [own["replay.samples_per_insert"] for own in options] == [2, 4, None]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"vary": {"actor.env": [1, 2]}}, "Unknown key actor.env. Did you mean actor.envs"),
        ({"vary": {"actor.envs": [1, 0]}}, "actor.envs=0.*not valid"),
        (
            {"vary": {"actor.envs": [1, 64]}, "actors": [1, 4], "replay.warmup_steps": 160},
            "actor.envs=64.*warmup_steps",
        ),
        ({"vary": {"learners": [1, 3]}}, "3 learners cannot share a batch"),
        ({"vary": {"replay.capacity": ["10k", 10**11]}}, "does not fit in memory"),
        ({"vary": {"actor.envs": range(1, 10**6)}}, "1,999,998 points, and the limit is 500"),
        ({"vary": {"actor.envs": []}}, "give a list"),
        ({"vary": {"actor.inference": "server"}}, "give a list"),
        ({"vary": {"learners": [1], "learner.count": [2]}}, "twice"),
        ({"vary": {"actor.envs": [1, 2]}, "actor.envs": 4}, "both set and varied"),
        ({"vary": {"actors": [1, 2]}, "actors": [1]}, "the same axis"),
        ({"vary": {"actors": ["auto"]}}, "whole numbers"),
        ({"vary": {"seed": [1, 2]}}, "--repeats"),
        ({"vary": {"serial": [True]}}, "sets serial itself"),
        ({"vary": {"replay.samples_per_insert": [1]}, "modes": ["free-running"]}, "--modes fixed"),
        ({"learner.simulated_update_seconds": 0.1}, "Give --actors"),
        ({"frames": 1000}, "add --target-score"),
        ({"target_score": float("nan")}, "finite"),
        ({"task": "metaworld:reach", "target_score": 50}, "from 0 to 1"),
        ({"actors": [0, 1]}, "whole numbers"),
        ({"modes": ["fast"]}, "Unknown mode"),
        ({"seconds": float("inf")}, "above 0"),
        ({"repeats": 0}, "--repeats"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, arguments, words):
    given = {"task": "simulated:Pong", "preset": "smoke"} | arguments
    with pytest.raises(InputError, match=words):
        paceline.study(out=tmp_path / "study", **given)
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["actor.envs"], "KEY=V1,V2"),
        (["actor.envs=,"], "KEY=V1,V2"),
        (["replay.capacity=10,000,20,000"], "comma within a number"),
        (["actor.envs=1,,2"], "--vary actor.envs"),
        (["actor.envs=1", "actor.envs=2"], "twice"),
    ],
)
def test_a_mistyped_axis_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        parse_vary(arguments)


def test_each_repeat_has_an_order_of_its_own_that_survives_an_interruption():
    setups = [Setup("fixed", 1, {"actor.envs": envs}) for envs in range(1, 7)]
    points = [(repeat, s, count) for repeat in range(2) for s in setups for count in range(1, 7)]
    runs = shuffled_runs(points)
    order = [(repeat, setup, count) for repeat, setup, counts in runs for count in counts]
    assert sorted(order, key=points.index) == points
    assert [run[0] for run in runs] == [0] * 6 + [1] * 6
    assert setups != [run[1] for run in runs[:6]] != [run[1] for run in runs[6:]]
    assert len({tuple(run[2]) for run in runs}) > 8
    later = shuffled_runs([point for point in points if point in order[15:]])
    assert [(r, setup, count) for r, setup, counts in later for count in counts] == order[15:]


def measure(ratio, busy, steps, updates, learners=1):
    """Returns the sample of a window of ten seconds. `steps` are the totals after five and ten."""
    samples = []
    measurer = measuring.Measurer(Setup("fixed", 1), [1], 0, 0, 10, samples.append)
    learner = SimpleNamespace(
        count=learners, simulated_update_seconds=None, on_cuda=True, batch_size=8
    )
    config = SimpleNamespace(learner=learner, env=SimpleNamespace(action_repeat=4))
    plan = SimpleNamespace(config=config, pace=SimpleNamespace(updates_per_step=ratio))
    measurer.on_start(plan, None)
    steady = {"status": "running", "updates": 1, "actors": 1, "workers": [{"role": "actor"}]}
    steady |= {"actors_running": 1, "restarts": 0, "cores": 2, "learner_threads": 1}
    for share, steps_so_far in zip((0, 0.5, 1), (0, *steps), strict=True):
        used = {"cpu_seconds": 70 + 5 * share, "network_bytes": 900 + 300 * share}
        # A thousand slow inserts came before the window.
        inserts = {"bounds": [1.0, 2.0, 3.0], "counts": [100 * share, 0, 1000, 0]}
        moving = {
            "wall_seconds": 60 + share * 10,
            "totals": {"steps": steps_so_far, "updates": share * updates, "lag_updates": 0},
            "stage_seconds": {stage: share * seconds for stage, seconds in busy.items()},
            "usage": {role: used | {"memory_bytes": 50 - share} for role in ("actor", "shard")},
            "histograms": {"insert_seconds": inserts},
            "gpu_busy": share,
        }
        measurer.on_status(steady | moving)
    (sample,) = samples
    return sample


@pytest.mark.parametrize(
    ("ratio", "busy", "steps", "updates", "rates"),
    [
        (Fraction(1, 2), {"learner_update": 9}, 128, 10, (8, 1)),
        (Fraction(1, 2), {"actor_step": 9}, 20, 16, (8, 1)),
        (None, {"actor_step": 9}, 20, 16, (8, 1.6)),
        # The learner works off the lead that more actors left, which is no rate to keep up.
        (Fraction(1, 2), {"actor_step": 9.8, "learner_update": 10}, 20, 16, (8, 1)),
        (Fraction(1, 2), {"actor_step": 10, "learner_update": 9.8}, 128, 10, (8, 1)),
    ],
)
def test_a_burst_of_the_side_that_waits_does_not_count_as_speed(ratio, busy, steps, updates, rates):
    sample = measure(ratio, busy, (steps / 2, steps), updates)
    assert (sample.frames_per_second, sample.updates_per_second) == pytest.approx(rates)


def test_a_sample_holds_its_own_window_alone():
    sample = measure(None, {"actor_step": 9}, (50, 100), 10)
    expected = {"cpu_cores": 0.5, "memory_bytes": 50, "network_bytes_per_second": 30}
    assert sample.usage == {"actor": expected, "shard": expected}
    assert (sample.used("cpu_cores"), sample.gpu_busy, sample.settled) == (1, 0.5, True)
    assert sample.quantiles == pytest.approx(
        {"insert_seconds_p50": 0.5, "insert_seconds_p99": 0.99}
    )
    assert measure(None, {"actor_step": 9}, (45, 100), 10).settled is False
    shared = measure(Fraction(1, 2), {"actor_step": 9, "learner_update": 12}, (10, 20), 10, 2)
    assert shared.bottleneck == "actors"


def test_lumps_of_updates_at_a_windows_ends_barely_move_its_rate():
    """Twenty updates a second are counted six at a time, and a status comes every 0.8 s."""
    for offset in (0, 0.1, 0.2):
        times = [0.8 * n for n in range(8)]
        window = [{"wall_seconds": t, "total": 6 * ((t + offset) // 0.3)} for t in times]
        assert measuring._rate(window, "total") == pytest.approx(20, rel=0.015)


def test_a_studys_table_and_verdict():
    measured = [(1, [90, 100, 170], "actors"), (3, [270] * 3, "actors"), (6, [300] * 3, "learner")]
    samples = [
        Sample("fixed", 1, actors, repeat, rate, 1.0, 2.0, limit, 4, 1, {}, settled=rate != 170)
        for actors, rates, limit in measured
        for repeat, rate in enumerate(rates)
    ]
    points = summarise(samples[::-1], simulated=False)
    assert [(p.frames_per_second, p.efficiency, p.oversubscribed, p.unsettled) for p in points] == [
        (100, 1, False, True),
        (270, 0.9, False, False),
        (300, 0.5, True, False),
    ]
    expected = stats.t.interval(0.95, 2, 120, stats.sem([90, 100, 170]))
    assert points[0].interval("frames_per_second") == pytest.approx(expected)
    assert points[1].interval("frames_per_second") is None
    for words in ("the learner limits beyond 3 actors", "From 6 actors on", "At 1 of 3 points"):
        assert words in verdict(points)
    shared = replace(samples[0], machine_busy=1.0, other_cores=2.5)
    assert shared.is_oversubscribed
    assert "Other programs filled the machine during 1 of 1" in next(machine_warnings([shared]))


def test_a_run_that_never_reaches_the_target_is_not_dropped(tmp_path):
    system = KnownSystem()
    seconds = {1: [10, None, None], 2: [10, 30, None], 4: [10, 20, 30]}
    runs = [
        TargetRun("free-running", 1, {}, actors, repeat, bool(took), took or 5, 100, 0.5, 7)
        for actors, own in seconds.items()
        for repeat, took in enumerate(own)
    ]
    record = stored_study(tmp_path, [system.sample(actors) for actors in seconds], runs, 9)
    found = findings_of(Record.open(record.folder))
    names = ("seconds_to_target", "seconds_to_target_high", "target_runs_reached", "target_runs")
    assert [[point.measures[name] for name in names] for point in found.points] == [
        [None, None, 1, 3],
        [30, None, 2, 3],
        [20, 44.84, 3, 3],
    ]
    assert "1 actor: 1 of 3 runs got to a score of 9: not reached" in found.verdict


@pytest.mark.parametrize(
    "actors", [(1, 8), pytest.param((2,), marks=pytest.mark.long, id="no numeric axis")]
)
def test_the_page_and_the_figures_hold_every_point_and_mark_predictions(tmp_path, actors):
    names, is_checked = ["<script>$x^$", "=1+1"], len(actors) > 1
    systems = [KnownSystem(noise=0.02, varied={"env.kwargs.name": name}) for name in names]
    samples = [s.sample(n, repeat=repeat) for s in systems for n in actors for repeat in (0, 1)]
    runs = [
        TargetRun(s.mode, 1, s.varied, s.actors, s.repeat, s is not samples[0], 9.0, 100, 0.5, 7)
        for s in samples
    ]
    found = write_results(stored_study(tmp_path, samples, runs, target_score=7))
    page, table = (tmp_path / "report.html").read_text(), rows_of(tmp_path / "study.csv")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "not reached" in page
    assert {row["env.kwargs.name"] for row in table} == {names[0], "'=1+1"}
    for row, point in zip(table, found.points, strict=True):
        by_role = [float(row[f"{role}_cpu_cores"]) for role in samples[0].usage]
        assert float(row["cpu_cores"]) == pytest.approx(sum(by_role), rel=1e-3)
        assert float(row["memory_bytes"]) == 2e8 * (point.actors + 3)
    for name in ("rates", "stages", "cost", "latency", "target", *["prediction"] * is_checked):
        assert (tmp_path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert rows_of(tmp_path / "figures" / f"{name}.csv")
    assert (tmp_path / "tables" / "predictions.csv").exists() == is_checked
    if not is_checked:
        return
    drawn = rows_of(tmp_path / "figures" / "prediction.csv")
    rates = [float(row["y"]) for row in drawn if not row["kind"].startswith("predicted")]
    assert rates == pytest.approx([point.frames_per_second for point in found.points], abs=0.1)
    assert "frames_per_second" not in rows_of(tmp_path / "tables" / "predictions.csv")[0]
    ideals = [r for r in rows_of(tmp_path / "figures" / "rates.csv") if "ideal" in r["kind"]]
    assert float(ideals[1]["y"]) == pytest.approx(8 * rates[0])


def test_a_signal_while_a_measured_run_stops_ends_the_study_too(tmp_path, monkeypatch):
    def train(watcher, **options):
        watcher.stop.finish()
        watcher.stop.set()
        raise paceline.RunInterrupted

    monkeypatch.setattr("paceline.studies.study.train", train)
    monkeypatch.setattr("paceline.studies.design.check_run", lambda options, address: None)
    with pytest.raises(paceline.RunInterrupted):
        paceline.study("simulated:Pong", preset="smoke", out=tmp_path)
    assert len(list((tmp_path / "runs").iterdir())) == 1
    assert "Interrupted study" in describe_study(study_status(tmp_path))[0]


def test_a_study_of_the_first_format_opens_whole(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "study")
    record, then = Record.open(folder), rows_of(folder / "study.csv")
    assert json.loads((folder / "samples.json").read_text())["format"] == 1
    now = points_table(findings_of(record).points, [])
    for before, row in zip(then, now.rows, strict=True):
        assert before.items() <= dict(zip(now.columns, map(str, row), strict=True)).items()
    assert describe_study(study_status(folder))[0].startswith("Finished study of dmc:cartpole")
    with pytest.raises(InputError, match="no measurement with CPU times"):
        predict(folder)
    for text, words in [('{"format": 99}', "newer Paceline"), ("[", "damaged")]:
        (folder / "samples.json").write_text(text)
        with pytest.raises(InputError, match=words):
            Record.open(folder)


@pytest.mark.long
def test_the_command_of_a_study_of_the_first_format_continues_it(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "study")
    before = Record.open(folder).samples
    options = {"preset": "cpu", "aux": "taco", "repeats": 2, "seconds": 8, "settle_seconds": 2}
    found = paceline.study("dmc:cartpole_balance", actors=[1, 2, 4], out=folder, **options)
    assert (len(found.points), Record.open(folder).samples) == (6, before)
    assert not (folder / "runs").exists()


@pytest.mark.long
def test_an_interrupted_study_continues(tmp_path):
    arguments = ["study", "simulated:Pong", "--preset", "smoke", "--actors", "1,2", "--repeats", 1]
    arguments += [*SHORT, "--modes", "free-running", "--vary", "actor.envs=1,2", "--out", tmp_path]

    def status():
        with Command("status", tmp_path, "--json") as command:
            return json.loads(command.finish().stdout)

    with Command(*arguments) as study:
        wait_until(lambda: "frames/s" in study.stdout or study.process.poll(), "a point")
        assert status()["status"] == "running"
        study.process.send_signal(signal.SIGINT)
        assert "The same command continues" in study.finish(130).stderr
    before = Record.open(tmp_path).samples
    stopped = [status()[key] for key in ("status", "measurements", "total_measurements")]
    assert stopped == ["interrupted", len(before), 4]
    with Command(*arguments) as study:
        assert "the model's predictions are off by" in study.finish().stdout
    assert Record.open(tmp_path).samples[: len(before)] == before
    assert status()["status"] == "finished"
    rows = rows_of(tmp_path / "study.csv")
    assert [row["actor.envs"] + row["actors"] for row in rows] == ["11", "12", "21", "22"]
    for row in rows:
        # No actor can beat its own sleep: 100 steps of four frames, with a margin for the clock.
        assert 0 < float(row["frames_per_second"]) / int(row["actors"]) < 800
        assert 0 < float(row["actor_cpu_cores"]) < float(row["cpu_cores"])
        assert float(row["memory_bytes"]) > 10**8 * int(row["actors"])
        assert float(row["network_bytes_per_second"]) > 0
        assert 0 < float(row["insert_seconds_p50"]) <= float(row["insert_seconds_p99"])
        assert row["gpu_busy"] == ""
    for run in (tmp_path / "runs").iterdir():
        envs = json.loads((run / "point.json").read_text())["varied"]["actor.envs"]
        assert f"envs: {envs}\n" in (run / "config.yaml").read_text().partition("actor:")[2]
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")
    with Command(*arguments, "env.size=42") as study:
        assert "other settings" in study.finish(2).stderr
    with Command("predict", tmp_path, "--cores", 64) as command:
        assert "With each of 4 points left out" in command.finish().stdout


@pytest.mark.long
@pytest.mark.parametrize(("target", "mark"), [(-1000, 0), (1000, -1)])
def test_a_study_on_a_joined_ray_trains_to_the_target(tmp_path, target, mark):
    program = """if True:
        import subprocess, sys, paceline
        with paceline.local_ray():
            import ray
            address = ray.get_runtime_context().gcs_address
            sys.exit(subprocess.call([*sys.argv[1:], "--address", address]))
    """
    arguments = [*CENTRE, "--actors", 1, "--modes", "fixed", "--repeats", 1, *SHORT]
    arguments += [f"--target-score={target}", "frames=1200", "seed=5", "--out", tmp_path]
    with Command("-c", program, PACELINE, "study", *arguments, program=[sys.executable]) as study:
        assert ("not reached" in study.finish().stdout) == (mark == -1)
    (outcome,), (run,) = Record.open(tmp_path).target_runs, tmp_path.glob("runs/target-*")
    scored, ended = eval_rows(run)[mark], summary(run)
    assert (outcome.reached, outcome.frames) == (mark == 0, 200 if mark == 0 else 1200)
    assert outcome.seconds == float(scored["wall_seconds"])
    assert 0 < outcome.core_hours * 3600 <= sum(r["cpu_seconds"] for r in ended["usage"].values())
    assert "ray" not in ended["usage"]  # A Ray that the run started would be among its processes.
    assert "seed: 5\n" in (run / "config.yaml").read_text()
    assert float(rows_of(tmp_path / "study.csv")[0]["cpu_cores"]) > 0
