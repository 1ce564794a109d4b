"""The figures and tables that join scores to the encoders and the online runs behind them."""

import json
import shutil

import pytest
from written_sweeps import write_sweep

from paceline.reports.figures import encoder_scores, latent_space, swept_pretraining, task_scores
from paceline.reports.findings import Findings
from paceline.reports.groups import group_results
from paceline.reports.print_tables.encoders import encoder_tables
from paceline.reports.print_tables.shares import share_tables
from paceline.reports.runs import find_results
from paceline.reports.style import Style

TASKS = ["dmc:cheetah_run", "dmc:hopper_hop", "dmc:reacher_hard"]
WIDTHS = [16, 32, 64]
SWEEP = f"""
    tasks: {TASKS}
    stages:
      data: {{command: collect, settings: {{episodes: 1}}}}
      pre:
        command: pretrain
        settings: {{preset: paper, data: $data, objective: simtpr}}
        methods: {{w16: {{aux.width: 16}}, w32: {{aux.width: 32}}, w64: {{aux.width: 64}}}}
      probes: {{command: probe, methods: $pre, settings: {{run: $pre, data: $data}}}}
      tuned: {{seeds: [1, 2], methods: $pre, settings: {{preset: paper, encoder: $pre}}}}
      scratch: {{seeds: [1, 2], settings: {{preset: paper}}}}
"""


def outcome(job):
    """Rank rises with width and task. Scores rise with width, and are 100, 300, 200 by task."""
    task, width = TASKS.index(job.task), int(job.method[1:] or 0)
    if job.command == "pretrain":
        return {"feature_rank": width // 2 + task, "loss/similarity": width / 100}
    if job.command == "probe":
        return {
            "action_f1": width / 100 + task / 10,
            "reward_f1": 1 - width / 100,
            "similarity_by_gap": [1, 1 - width / 100 - task / 10, 0][: 2 + task % 2],
            "trajectories": [[[0, task], [1, width]], [[2, 2]]],
        }
    return [100, 300, 200][task] + width + (-1) ** job.seed


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """It has been moved since it ran, so every stored path is wrong."""
    (file := (folder := tmp_path_factory.mktemp("sweep")) / "sweep.yaml").write_text(SWEEP)
    return write_sweep(file, folder / "cluster/out", outcome).rename(folder / "here")


def findings_of(*folders):
    results, probes = find_results(folders)
    groups = group_results(results)
    return Findings(groups, Style((g.label for g in groups), (g.task for g in groups)), probes)


@pytest.fixture(scope="module")
def findings(sweep):
    return findings_of(sweep)


def values(table, wanted, **where):
    rows = (dict(zip(table.columns, row, strict=True)) for row in table.rows)
    where = {key.replace("_", " "): value for key, value in where.items()}
    return pytest.approx([row[wanted] for row in rows if row.items() >= where.items()])


def test_each_tasks_score_stands_against_its_own_encoders_rank(findings):
    (figure,) = encoder_scores.rank_against_score(findings)
    assert [row[1:] for row in figure.data.rows if row[0] == "tuned/w32"] == [
        ["Cheetah Run", 16, pytest.approx(0.132), 2],
        ["Hopper Hop", 17, pytest.approx(0.332), 2],
        ["Reacher Hard", 18, pytest.approx(0.232), 2],
    ]
    assert len(figure.data.rows) == 9  # A run from scratch has no encoder.
    assert "0.50 for tuned/w32" in figure.caption  # 1 - 6 * 2 / (3 * 8), for one swapped pair.


def test_each_methods_iqm_stands_against_its_mean_probe_scores(findings):
    (figure,) = encoder_scores.probe_against_score(findings)
    assert values(figure.data, "x", x_is="Action F1") == [0.26, 0.42, 0.74]
    assert values(figure.data, "y", x_is="Reward F1") == [0.216, 0.232, 0.264]
    assert "1.00 for Action F1 and -1.00 for Reward F1" in figure.caption


def test_a_swept_pretraining_setting_has_a_panel_for_each_measure(findings):
    (figure,) = swept_pretraining.swept_pretraining(findings)
    assert figure.name == "pretraining-aux.width"
    assert values(figure.data, "x", y_is="Feature rank", method="simtpr") == WIDTHS
    assert values(figure.data, "y", y_is="Feature rank") == [9, 17, 33]
    assert values(figure.data, "y", y_is="Cosine of prediction and target") == [0.92, 0.84, 0.68]
    assert values(figure.data, "y", y_is="IQM of normalised return") == [0.216, 0.232, 0.264]


def test_similarity_is_a_mean_over_the_gaps_that_all_tasks_have(findings):
    (figure,) = latent_space.similarity(findings)
    assert values(figure.data, "y", method="tuned/w16") == [1, 0.74]
    (figure,) = latent_space.trajectories(findings)
    assert values(figure.data, "y", panel="tuned/w64", method="Episode 1") == [0, 64]


def test_each_method_has_its_score_on_each_task(findings):
    (figure,) = task_scores.task_scores(findings)
    assert values(figure.data, "value", row="Hopper Hop") == [0.3, 0.316, 0.332, 0.364]
    assert values(figure.data, "high", row="Hopper Hop", method="scratch") == [0.3127062]  # t(1).


def test_the_table_of_encoders_has_a_row_for_a_method_without_one(findings):
    ((_, table),) = encoder_tables(findings)
    assert values(table, "value", measure="Feature rank") == [9, 17, 33]
    assert values(table, "value", measure="IQM") == [0.2, 0.216, 0.232, 0.264]
    assert "scratch & -- & -- & -- & $0.200" in table.latex()


def test_a_method_is_left_out_unless_every_task_has_its_encoder_or_an_unseen_probe(sweep, tmp_path):
    copy = shutil.copytree(sweep, tmp_path / "copy")
    shutil.rmtree(copy / "pre/dmc-hopper_hop/w16")
    file = copy / "probes/dmc-hopper_hop/w32/probe.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"is_unseen_by_encoder": False}))
    ((_, table),) = encoder_tables(findings_of(copy))
    assert values(table, "value", measure="Feature rank") == [17, 33]
    assert values(table, "value", measure="Action F1") == [0.74]
    assert not list(encoder_tables(findings_of(copy / "tuned")))


def test_scores_from_data_are_shares_of_the_best_online_score_in_their_environment(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(f"""
        tasks: {TASKS}
        seeds: [1, 2]
        stages:
          online:
            settings: {{preset: paper}}
            methods: {{weak: {{frames: 100k}}, best: , other-pixels: {{env.size: 64}}}}
          data: {{command: collect, seeds: [], settings: {{episodes: 1}}}}
          bc: {{command: imitate, settings: {{preset: paper, data: $data}}}}
    """)

    def score(job):
        online = {"weak": 100, "best": 400, "other-pixels": 900}.get(job.method)
        if job.task == TASKS[2]:
            return 0
        return online or 100 * (1 + TASKS.index(job.task)) + 4 * (-1) ** job.seed

    ((_, table),) = share_tables(findings_of(write_sweep(file, tmp_path / "out", score)))
    assert [row[0] for row in table.rows] == ["Cheetah Run", "Hopper Hop", "Mean"]
    assert values(table, "percent") == [25, 50, 37.5]
    assert values(table, "spread", row="Hopper Hop") == [12.706205]
    assert "that of online/best" in table.caption and "score: Reacher Hard." in table.caption
