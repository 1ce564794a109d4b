"""Real runs, scraped by a real Prometheus."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import urlopen

from runs import STAMPED, Command, train, wait_until

import paceline
from paceline_services.dashboards.panels import PANELS
from paceline_services.dashboards.prometheus import ALERTS


def promtool(*arguments, **options):
    done = subprocess.run(
        ["promtool", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_panel_has_data_for_two_runs_on_one_host(tmp_path):
    names = ["ray", 'serial "{x}"']
    arguments = [*STAMPED, "--frames", "10M", "eval.at_start=true", "eval.every_frames=10M"]
    arguments += [f"env.kwargs.brake={tmp_path}", "replay.warmup_steps=40"]
    slow = ["--aux", "slow_objective:Slow", f"aux.brake={tmp_path}"]
    with (
        train(tmp_path / names[0], *arguments, "--shards", 2) as first,
        train(tmp_path / names[1], *arguments, *slow, "--serial") as second,
    ):
        urls = [run.until_updates()["metrics_url"] for run in (first, second)]
        assert urls[0] != urls[1]
        options = ["--scrape-seconds", 1, "--data", tmp_path / "prometheus"]
        with Command("monitor", first.run, second.run, *options) as monitor:
            link = wait_until(lambda: re.search(r"Graphs: (\S+)\n", monitor.stdout), "the link")[1]

            def api(path, **query):
                with urlopen(
                    f"http://{urlsplit(link).netloc}/api/v1/{path}?{urlencode(query)}"
                ) as answer:
                    return json.load(answer)["data"]

            def series(query):
                return [item["metric"] for item in api("query", query=query)["result"]]

            for panel in PANELS:
                wait_until(
                    lambda q=panel.query: {s["run"] for s in series(q)} == set(names), panel.title
                )
            assert urlopen(link).status == 200
            opened = [v[0] for k, v in parse_qs(urlsplit(link).query).items() if k.endswith("expr")]
            assert opened == [panel.query for panel in PANELS if panel.main]
            assert len(api("rules")["groups"][0]["rules"]) == 5
            promtool("check", "config", tmp_path / "prometheus" / "prometheus.yml")

            text = urlopen(urls[0]).read().decode()
            promtool("check", "metrics", input=text)
            exported = set(re.findall(r"^(\w+)[{ ]", text, re.MULTILINE))
            assert all(name.startswith("paceline_") for name in exported)
            assert set(re.findall(r"paceline_\w+", ALERTS.read_text())) <= exported

            workers = 'paceline_process_memory_bytes{run="ray"}'
            assert {s["role"] for s in series(workers)} == {
                "actor",
                "shard",
                "learner",
                "evaluator",
                "driver",
            }
            paceline.scale(first.run, 1)
            wait_until(lambda: sum(s["role"] == "actor" for s in series(workers)) == 1, "one actor")
            second.process.terminate()
            second.finish(130)
            wait_until(lambda: [s["run"] for s in series("paceline_actors")] == ["ray"], "one run")
            monitor.process.terminate()
            monitor.finish()


def test_each_alert_fires_when_it_should_and_not_before():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
