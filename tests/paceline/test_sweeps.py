"""Sweep files, and real sweeps of toy tasks."""

import signal
import sys
from pathlib import Path

import pytest
from runs import Command, assert_orderly, summary, wait_until

import paceline
from paceline.settings.reading import read_config
from paceline.sweeps.checks import check_run, check_tool, resolve_run
from paceline.sweeps.grid import RUN_COMMANDS, read_sweep
from paceline_services.distributed.starting.job_pools import JobRequest, LocalPool
from paceline_services.planning.schedule import plan_pace
from paceline_services.records.directory import RunDirectory

pytestmark = pytest.mark.usefixtures("no_pictures")

SHIPPED = Path(__file__).parents[2] / "sweeps"
TOY = "preset: smoke, env.size: 24"


def sweep_file(folder, text):
    (folder / "sweep.yaml").write_text(text)
    return folder / "sweep.yaml"


# Squint's tasks need its own package, so `test_fast_preset.py` checks that sweep without them.
@pytest.mark.parametrize(
    "file", sorted({*SHIPPED.rglob("*.yaml")} - {SHIPPED / "squint.yaml"}), ids=lambda f: f.stem
)
def test_every_shipped_sweep_resolves(file):
    jobs = read_sweep(file, {})
    one_seed_each = {(job.stage, job.task, job.method): job for job in jobs}
    assert one_seed_each
    for job in one_seed_each.values():
        is_run = job.command in RUN_COMMANDS
        assert check_run(job).workflow == job.command if is_run else check_tool(job).cpus >= 1


def test_the_control_for_taco_has_its_batch_and_its_updates():
    jobs = read_sweep(SHIPPED / "published/taco-dmc.yaml", {})
    assert len(jobs) == 9 * 5 * 6
    for task in {job.task for job in jobs}:
        own = {job.method: job for job in jobs if job.task == task}
        for job in (own["taco"], own["drqv2-batch-1024"]):
            assert resolve_run(job).learner.batch_size == 1024
            assert (
                plan_pace(check_run(job)).total_updates
                == plan_pace(check_run(own["drqv2"])).total_updates
            )


def test_later_settings_win_and_references_follow_task_seed_and_method(tmp_path):
    text = """
        tasks: atari:Pong, atari:Alien
        seeds: [1, 2]
        stages:
          data: {command: import, seeds: [], settings: {source: "dqn/{task}"}}
          pre: {command: pretrain, settings: {data: $data}, methods: {a: , b: }}
          tune:
            methods: $pre
            settings: {encoder: $pre, frames: 1, actors: 1, shards: 1}
            by_task: {atari:alien: {frames: 3, actors: 3}}
    """
    jobs = {job.name: job for job in read_sweep(sweep_file(tmp_path, text), {"actors": 9})}
    assert len(jobs) == 2 + 8 + 8
    assert jobs["data/atari-Alien"].options == {"source": "dqn/Alien"}
    assert jobs["pre/atari-Pong/a/seed-2"].arguments(Path("o"))["data"] == ["o/data/atari-Pong"]
    assert jobs["tune/atari-Alien/b/seed-2"].arguments(Path("o")) == {
        "encoder": "o/pre/atari-Alien/b/seed-2",
        "frames": 3,
        "actor.count": 9,
        "replay.shards": 1,
        "task": "atari:Alien",
        "seed": 2,
        "out": "o/tune/atari-Alien/b/seed-2",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: atari:Pong\nseds: [1]", "seeds"),
        ("tasks: atari:Pongg", "Pong"),
        ("seeds: [1]", "neither a task nor data"),
        ("tasks: atari:Pong\nseeds: [1, 1]", "listed twice"),
        ("tasks: atari:Pong\nseeds: 5", "list"),
        ("tasks: atari:Pong\nsettings: {seed: 3}", "sets seed"),
        ("tasks: atari:Pong\nsettings: {out: elsewhere}", "sets out"),
        ("tasks: atari:Pong\nmethods: {../up: }", "names a folder"),
        ("tasks: atari:Pong\nmethods: {a: , A: }", "share a folder|twice"),
        ("tasks: atari:Pong\nmethods: {a: , b: {agent.n_stp: 1}}", "atari-Pong/b.*n_step"),
        ("tasks: atari:Pong\nsettings: {replay.capacity: 1e12}", "Pong.*does not fit in memory"),
        ("tasks: atari:Pong\nseeds: [1, 2]\nsettings: {checkpoint.url: x}", "would both save"),
        ("tasks: atari:Pong\nby_task: {atari:Alien: {frames: 1}}", "by_task has"),
        (
            "tasks: atari:Pong\nmethods: {a: , b: {frames: 2}}\nby_task: {atari:Pong: {frames: 1}}",
            "the methods differ in frames",
        ),
        (
            f"tasks: atari:Pong atari:Alien\nseeds: {list(range(500))}\n"
            f"settings: {{frames: {list(range(1, 901))}}}",
            "900,000 jobs",
        ),
        ("tasks: atari:Pong\nsettings: {encoder: $later}", "no earlier stage"),
        ("tasks: atari:Pong\ncommand: collect", "episodes"),
        ("tasks: atari:Pong\ncommand: offline", "needs data"),
        ("settings: {frames: 1}\nstages: {a: {tasks: atari:Pong}}", "belongs in a stage"),
        (
            "tasks: atari:Pong\nstages: {a: {methods: {x: , y: }}, b: {settings: {encoder: $a}}}",
            "matches 0 jobs",
        ),
    ],
)
def test_a_bad_file_is_explained_before_anything_is_written(text, message, tmp_path):
    with pytest.raises(paceline.InputError, match=message):
        paceline.sweep(sweep_file(tmp_path, text), out=tmp_path / "out", dry_run=True)
    assert not (tmp_path / "out").exists()


def test_a_job_that_is_given_no_gpu_keeps_the_preset_that_was_checked(tmp_path, monkeypatch):
    monkeypatch.setattr("paceline_services.system.machine.gpu_name", lambda: "a GPU")
    text = """
        tasks: atari:Pong
        stages:
          data: {command: collect, settings: {episodes: 1}}
          games: {methods: {fast: , slow: {learner.device: cpu}}}
    """
    sizes = paceline.sweep(sweep_file(tmp_path, text), out=tmp_path / "out", dry_run=True).sizes
    assert [size.gpus for size in sizes.values()] == [0, 1, 0]
    assert {size.settings["preset"] for size in sizes.values()} == {"paper"}


def test_a_dry_run_lists_sizes_and_writes_nothing(tmp_path):
    with Command(
        "sweep", SHIPPED / "smoke.yaml", "frames=3200", "--dry-run", "--no-trial", cwd=tmp_path
    ) as own:
        lines = own.finish().stdout.splitlines()
    assert lines[1].split()[:3] == ["dmc-cartpole_balance/drqv2/seed-1", "3,200", "160"]
    assert lines[-1] == "8 jobs: 25,600 frames and 1,280 updates"
    assert not list(tmp_path.iterdir())


def test_stages_feed_each_other_and_a_failure_stops_only_what_needs_it(tmp_path):
    text = f"""
        tasks: gym:toy_envs:Faulty-v0
        stages:
          data:
            command: collect
            settings: {{{TOY}, episodes: 10, env.kwargs.fault: raise}}
            methods: {{broken: {{env.kwargs.after: 40}}, sound: {{env.kwargs.after: 999}}}}
          encoder:
            command: pretrain
            methods: $data
            settings: {{preset: smoke, data: $data, objective: atc}}
          clone:
            command: imitate
            methods: $data
            settings: {{preset: smoke, data: $data, encoder: $encoder, demos: 2}}
    """
    file, out = sweep_file(tmp_path, text), tmp_path / "out"
    with Command("sweep", file, "--out", out) as command:
        assert "3 of 6 jobs finished" in command.finish(1).stdout
        assert "the toy broke" in command.stderr and "which failed" in command.stderr
    clone = out / "clone/gym-toy_envs-Faulty-v0/sound/seed-0"
    assert read_config(clone / "config.yaml")["encoder"] == str(clone).replace("clone", "encoder")
    rows = paceline.report(out, out=tmp_path / "report").tables["scores"].rows
    assert {(row[2], row[4], row[-2]) for row in rows} == {
        ("clone/broken", 0, "0 failed"),
        ("clone/sound", 1, None),
    }

    written = (clone / "summary.json").stat().st_mtime_ns
    with pytest.raises(paceline.InputError, match=r"was begun with data\.demos=2, not 3"):
        paceline.sweep(sweep_file(tmp_path, text.replace("demos: 2", "demos: 3")), out=out)
    mended = text.replace("after: 40", "after: 998").partition("  clone:")[0]
    assert paceline.sweep(sweep_file(tmp_path, mended), out=out).count("finished") == 4
    assert (clone / "summary.json").stat().st_mtime_ns == written
    with pytest.raises(paceline.InputError, match="holds files, and no sweep"):
        paceline.sweep(file, out=clone)


@pytest.mark.long
def test_an_interrupted_sweep_resumes_to_what_a_lone_run_gives(tmp_path):
    settings = f"{TOY}, serial: true, eval.video: false, frames: 2000, eval.every_frames: 1000"
    text = f"tasks: gym:toy_envs:Centre-v0\nseeds: [1, 2]\nsettings: {{{settings}}}"
    file, out = sweep_file(tmp_path, text), tmp_path / "out"
    run = out / "gym-toy_envs-Centre-v0/seed-1"
    with Command("sweep", file, "--out", out, "--cpus", 1, run=run) as command:
        command.until(lambda status: True, "the first run")
        command.process.send_signal(signal.SIGINT)
        assert "The same command continues" in command.finish(130).stderr
    rows = paceline.report(out, out=tmp_path / "report").tables["scores"].rows
    assert [row[-2] for row in rows] == ["1 interrupted, 2 missing"]
    file = sweep_file(tmp_path, text.replace("[1, 2]", "[1]"))
    assert paceline.sweep(file, out=out).count("finished") == 1
    alone = paceline.train(None, config=run / "config.yaml", out=tmp_path / "alone")
    assert assert_orderly(run, [1000, 2000])["weights_sha256"] == alone.summary["weights_sha256"]
    assert "Learning curves" in RunDirectory(run).report.read_text()


@pytest.mark.long
def test_a_cluster_runs_the_jobs(tmp_path):
    text = f"""
        tasks: gym:toy_envs:Centre-v0
        cpus: 1
        settings: {{{TOY}, actors: 1, eval.video: false}}
        methods: {{ray: , serial: {{serial: true}}}}
    """
    program = """if True:
        import sys, paceline
        from paceline_services.distributed.starting.runtime import local_ray
        with local_ray():
            print(paceline.sweep(sys.argv[1], out=sys.argv[2], address="auto").errors)
    """
    arguments = ["-c", program, sweep_file(tmp_path, text), tmp_path / "out"]
    with Command(*arguments, program=[sys.executable]) as command:
        assert command.finish().stdout == "{}\n"
    for name in ("ray", "serial"):
        assert summary(tmp_path / f"out/gym-toy_envs-Centre-v0/{name}/seed-0")["runner"] == name


def test_jobs_are_packed_onto_free_cores_and_each_gets_a_gpu_of_its_own(tmp_path):
    program = f"""if True:
        import os, time
        print(os.environ["CUDA_VISIBLE_DEVICES"])
        while not os.path.exists({str(tmp_path / "go")!r}): time.sleep(0.02)
    """
    pool = LocalPool(cpus=4, gpus=["5", "7"])

    def start(name, cpus, gpus):
        return pool.start(JobRequest(["-c", program], tmp_path / name, cpus, gpus))

    started = [start("a", 1, 1), start("b", 1, 1), start("c", 1, 0)]
    refused = [start("third-gpu", 1, 1), start("fifth-core", 2, 0)]
    (tmp_path / "go").touch()
    wait_until(lambda: all(own.poll() == 0 for own in started), "the jobs")
    assert refused == [None, None]
    assert [(tmp_path / name).read_text() for name in "abc"] == ["5\n", "7\n", "\n"]
    oversized = start("alone", 99, 0)
    wait_until(lambda: oversized.poll() == 0, "the job that needs more than there is")


@pytest.mark.parametrize(
    "stage",
    [
        "{command: imitate, tasks: dmc:cheetah_run, settings: {data: GONE}}",
        "{tasks: dmc:cheetah_run, settings: {encoder: GONE}}",
        "{tasks: dmc:cheetah_run, settings: {init_from: GONE}}",
        "{tasks: dmc:cheetah_run, settings: {data: [GONE]}}",
        "{command: probe, tasks: dmc:cheetah_run, settings: {run: GONE, data: GONE}}",
        "{command: collect, tasks: dmc:cheetah_run, settings: {policy: GONE, episodes: 1}}",
        "{command: import, settings: {source: GONE}}",
    ],
)
def test_a_dry_run_refuses_a_path_that_does_not_exist(stage, tmp_path):
    file = sweep_file(tmp_path, f"stages:\n  only: {stage.replace('GONE', f'{tmp_path}/gone')}")
    with pytest.raises(paceline.InputError, match=r"In only.*/gone"):
        paceline.sweep(file, out=tmp_path / "out", dry_run=True)


def options_by_task(entries, folder):
    file = folder / "sweep.yaml"
    file.write_text("tasks: set:atari-57\nby_task:\n" + "".join(f"  {e}\n" for e in entries))
    return {job.task: job.options for job in read_sweep(file, {})}


def test_a_task_gets_every_entry_that_holds_it_and_the_narrowest_wins(tmp_path):
    entries = [
        "set:atari-57: {frames: 1, eval.episodes: 2}",
        "set:atari-100k: {frames: 3, actors: 4}",
        "atari:pong: {actor.count: 5}",
        "atari:Pong: {agent: {n_step: 6}}",
    ]
    for order in (entries, entries[::-1]):
        options = options_by_task(order, tmp_path)
        assert options["atari:Zaxxon"] == {"frames": 1, "eval.episodes": 2}
        assert options["atari:Alien"] == {"frames": 3, "eval.episodes": 2, "actor.count": 4}
        assert options["atari:Pong"] == options["atari:Alien"] | {
            "actor.count": 5,
            "agent.n_step": 6,
        }


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (["atari:pong: {frames: 1}", "atari:Pong: {frames: 2}"], "both hold atari:Pong.*frames"),
        (["atari:Pong: {actors: 1, actor.count: 2}"], "actor.count is set twice"),
    ],
)
def test_entries_that_disagree_are_refused(entries, words, tmp_path):
    with pytest.raises(paceline.InputError, match=words):
        options_by_task(entries, tmp_path)
