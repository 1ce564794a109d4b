"""Real runs, scraped by a real Prometheus."""

import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median
from urllib.parse import parse_qs, urlsplit
from urllib.request import urlopen

import pytest
import yaml
from monitors import Monitor
from runs import STAMPED, Command, summary, train, wait_until
from written_runs import write_run

import paceline
from paceline_services.dashboards.panels import DASHBOARDS, LINKS, PANELS, plain_query
from paceline_services.dashboards.prometheus import ALERTS
from paceline_services.dashboards.scaling_rules import scaling_rules
from paceline_services.monitoring.usage import MOST_LISTED_PROCESSES

ROOT = Path(__file__).parents[2]
ROLES = {"actor", "shard", "learner", "evaluator", "driver", "store", "ray"}


def promtool(*arguments, **options):
    done = subprocess.run(
        ["promtool", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def monitor_of(*arguments):
    return Monitor("monitor", *arguments, "--scrape-seconds", 1)


def assert_measurements_add_up(status):
    counts = {name: sum(own["counts"]) for name, own in status["histograms"].items()}
    assert min(counts.values()) > 0
    # An actor may report between a step and its note of that step's lag.
    assert counts["policy_lag_updates"] == pytest.approx(status["totals"]["steps"], abs=2)
    usage = status["usage"]
    assert usage.keys() == ROLES
    assert all(own["cpu_seconds"] > 0 and own["memory_bytes"] > 0 for own in usage.values())
    assert all(usage[role]["network_bytes"] > 0 for role in ("actor", "shard", "learner", "store"))


@pytest.mark.slow
def test_every_panel_has_data_for_two_runs_on_one_host(tmp_path):
    names = ["ray", 'serial "{x}"\n$1\\']
    arguments = [*STAMPED, "--frames", "10M", "eval.at_start=true", "eval.every_frames=10M"]
    arguments += [f"env.kwargs.brake={tmp_path}", "replay.warmup_steps=40"]
    slow = ["--aux", "slow_objective:Slow", f"aux.brake={tmp_path}"]
    (later := tmp_path / "later").mkdir()
    with (
        train(tmp_path / names[0], *arguments, "--shards", 2) as first,
        train(tmp_path / names[1], *arguments, *slow, "--serial") as second,
    ):
        urls = [run.until_updates()["metrics_url"] for run in (first, second)]
        assert urls[0] != urls[1]
        with monitor_of(first.run, second.run, later, "--data", tmp_path / "data") as monitor:
            opened = parse_qs(urlsplit(monitor.links["Graphs"]).query)
            queries = [values[0] for key, values in opened.items() if key.endswith("expr")]
            assert queries == [panel.query for panel in PANELS if panel.main]
            assert all(monitor.page(title).status == 200 for title in LINKS)
            write_run(later / "done", "dmc:walker_run", 0, [1, 7], summary={"eval_return": 7})
            write_run(later / "won", "metaworld:hammer", 0, [1, 7], summary={"eval_success": 1})
            for panel in PANELS:
                query = plain_query(panel)
                if panel.title == "GPU load":  # It has a value only on a GPU.
                    assert "paceline_gpu_busy_ratio" in urlopen(urls[0]).read().decode()
                elif panel.line == "run":
                    monitor.until_labels(query, "run", set(names))
                else:
                    labels = wait_until(lambda q=query: monitor.samples(q), panel.title)[0][0]
                    assert {panel.line, panel.against} <= {*labels, "time"}
            assert monitor.values("paceline_final_return", "run") == {("later/done",): 7}
            assert monitor.values("paceline_run_info", "run", "task", "method", "seed") == {
                (names[0], STAMPED[0], "rainbow", "0"): 1,
                (names[1], STAMPED[0], "rainbow+slow_objective:Slow", "0"): 1,
            }
            rules = [rule for group in monitor.api("rules")["groups"] for rule in group["rules"]]
            assert sum(rule["type"] == "alerting" for rule in rules) == 5
            assert not any(rule.get("lastError") for rule in rules)
            promtool("check", "config", tmp_path / "data" / "prometheus.yml")

            text = urlopen(urls[0]).read().decode()
            promtool("check", "metrics", input=text)
            exported = set(re.findall(r"^(\w+)[{ ]", text, re.MULTILINE))
            assert all(name.startswith("paceline_") for name in exported)
            assert set(re.findall(r"paceline_\w+", ALERTS.read_text())) <= exported

            workers = 'paceline_process_memory_bytes{run="ray"}'
            monitor.until_labels(workers, "role", ROLES)
            before = first.until(
                lambda status: status["histograms"]["weight_delivery_seconds"]["sum"], "weights"
            )
            assert_measurements_add_up(before)
            paceline.scale(first.run, 1)
            monitor.until_labels(workers.replace("}", ', role="actor"}'), "index", {"0"})
            cpu_seconds = [s["usage"]["actor"]["cpu_seconds"] for s in (before, first.status())]
            assert cpu_seconds == sorted(cpu_seconds)
            second.process.terminate()
            second.finish(130)
            monitor.until_labels("paceline_actors", "run", {"ray"})
            monitor.process.terminate()
            monitor.finish()


def test_each_alert_fires_when_it_should_and_not_before():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_throughput_against_actors_leaves_out_warm_up_changes_and_the_end(tmp_path):
    # Warm-up is fast, one actor then makes 10 frames a second and four make 30, and then it ends.
    stages = [(1, 500, 0), (1, 10, 1), (4, 30, 3), (4, 0, 3)]
    series = {"actors": [], "frames_total": [0], "updates_total": [0]}
    for actors, frames, updates in (stage for stage in stages for _ in range(10)):
        series["actors"].append(actors)
        series["frames_total"].append(series["frames_total"][-1] + frames)
        series["updates_total"].append(series["updates_total"][-1] + updates)
    series["progress_frames"] = series["frames_total"]
    series["target_frames"] = series["frames_total"][-1:] * 41
    wanted = [("Frames a second", 10, 30), ("for each actor", 10, 7.5), ("Updates", 1, 3)]
    checks = []
    for panel, (title, *rates) in zip(DASHBOARDS["scaling"][1], wanted, strict=False):
        assert title in panel.title
        samples = [
            {"labels": f'{{variant="v", actors="{actors}"}}', "value": rate}
            for actors, rate in zip((1, 4), rates, strict=True)
        ]
        query = f"round({plain_query(panel)}, 0.5 ^ 10)"
        checks.append({"expr": query, "eval_time": "40s", "exp_samples": samples})
    inputs = [
        {"series": f'paceline_{name}{{run="r", variant="v"}}', "values": " ".join(map(str, values))}
        for name, values in series.items()
    ]
    test = {"interval": "1s", "input_series": inputs, "promql_expr_test": checks}
    content = {"rule_files": ["rules.yaml"], "evaluation_interval": "1s", "tests": [test]}
    (tmp_path / "rules.yaml").write_text(json.dumps(scaling_rules(1)))
    (tmp_path / "test.yaml").write_text(json.dumps(content))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_grafana_is_given_these_dashboards_and_the_sdk_of_its_version():
    assert {file.stem for file in ROOT.glob("deploy/grafana/dashboards/*")} == DASHBOARDS.keys()
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    built_for = version("grafana-foundation-sdk").partition("!")[2]
    assert compose["services"]["grafana"]["image"].endswith(f":{built_for}")


@pytest.mark.long
def test_a_sweep_is_followed_from_before_its_first_run(tmp_path):
    (out := tmp_path / "sweep").mkdir()
    settings = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
    (brake := tmp_path / "brake").touch()
    settings |= {"agent.encoder": "small", "frames": 4000, "env.kwargs.brake": str(brake)}
    methods = {"plain": {}, "quick": {"agent.n_step": 1}}
    sweep = {"tasks": STAMPED[0], "seeds": [3], "cpus": 1, "settings": settings}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep | {"methods": methods}))
    with monitor_of(out) as monitor:
        assert monitor.links
        with Command("sweep", tmp_path / "sweep.yaml", "--out", out, "--cpus", 2) as running:
            monitor.until_labels('paceline_steps_total{seed="3"}', "method", set(methods))
            brake.unlink()
            running.finish()
        monitor.until_labels("paceline_final_return", "method", set(methods))
        assert monitor.values("paceline_final_return", "experiment", "method", "seed") == {
            ("sweep", method, "3"): summary(*out.glob(f"*/{method}/seed-3"))["eval_return"]
            for method in methods
        }


@pytest.mark.long
def test_a_study_is_plotted_against_its_actors(tmp_path):
    (out := tmp_path / "study").mkdir()
    arguments = ["--actors", "1,2", "--repeats", 1, "--seconds", 12, "--modes", "free-running"]
    with monitor_of(out) as monitor:
        assert monitor.links
        with Command("study", *STAMPED, *arguments, "--out", out) as study:
            study.finish()
        (point,) = {json.loads(p.read_text())["label"] for p in out.glob("runs/*/point.json")}
        rates = monitor.values(plain_query(DASHBOARDS["scaling"][1][0]), "variant", "actors")
        variant = f"study, {STAMPED[0]}, rainbow, {point}"
        assert rates.keys() == {(variant, "1"), (variant, "2")}
        assert min(rates.values()) > 0


@pytest.mark.long
def test_a_scrape_of_1000_actors_has_few_series(tmp_path):
    """With `-s` it prints the size and the duration of a scrape."""
    program, job = [sys.executable, ROOT / "tests/support/crowded_run.py"], '{job="paceline"}'
    with Command(run := tmp_path / "run", 1000, program=program, run=run) as crowd:
        status = crowd.until(
            lambda now: now["actors_running"] == 1000 and now["updates"] > 20, "every actor"
        )
        with Monitor("monitor", run) as monitor:
            wait_until(lambda: monitor.samples(f"sum_over_time(up{job}[1h]) >= 12"), "12 scrapes")
            series = monitor.values(f"max_over_time(scrape_samples_scraped{job}[1h])")[()]
            (times,) = monitor.api("query", query=f"scrape_duration_seconds{job}[1h]")["result"]
            listed = 'last_over_time(paceline_process_memory_bytes{role="actor"}[1h])'
            assert len(monitor.samples(listed)) == MOST_LISTED_PROCESSES + 1
        size_bytes = len(urlopen(status["metrics_url"]).read())
    seconds = [float(value) for _, value in times["values"]]
    print(f"{series:.0f} series and {size_bytes} bytes. {len(seconds)} scrapes took ", end="")
    print(f"{median(seconds):.4f} s at the median, and {max(seconds):.4f} s at most.")
    assert series < 500
