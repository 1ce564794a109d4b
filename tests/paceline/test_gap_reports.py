"""What a report makes of evaluations under changed conditions, and of runs with distractors."""

import shutil

import numpy as np
import pytest
from scipy import stats
from written_runs import columns, report_on, write_run

import paceline
from paceline_services.records.evaluation_file import write_evaluation


def write_pair(folder, task, seed, own, changed, kind="camera", **options):
    """Writes a run whose score is `own`, and an evaluation of it with distractors."""
    name = f"{task[4:]}-{seed}{''.join(options.values())}"
    write_run(folder / name, task, seed, [0, own], summary={"weights_sha256": name}, **options)
    side = {"task": task, "eval_success": None}
    stored = {"run": f"../{name}", "weights_sha256": name, "frame": 1, "best": False}
    stored |= {"episodes": 10, "condition": {"env.distractors": kind}}
    stored |= side | {"eval_return": changed, "as_trained": side | {"eval_return": own}}
    write_evaluation(folder / f"{name}-{kind}", stored)


def test_the_gap_is_paired_by_run_and_enters_no_other_table(tmp_path):
    own, changed = np.array([900.0, 500, 100]), np.array([800.0, 390, 20])
    for seed in range(3):
        write_pair(tmp_path, "dmc:walker_walk", seed, own[seed], changed[seed])
        write_pair(tmp_path, "dmc:walker_stand", seed, own[seed], own[seed] - 300)
    built, tables = report_on(tmp_path)
    rows = {row["task"]: row for row in tables["generalisation"]}
    names = ("as trained", "changed", "difference", "95% low", "95% high")
    interval = stats.ttest_rel(changed, own).confidence_interval()
    assert [float(rows["dmc:walker_walk"][name]) for name in names] == pytest.approx(
        [500, changed.mean(), -290 / 3, *interval]
    )
    mean_gap = (-290 / 3 - 300) / 2000
    assert float(rows["all 2 tasks"]["difference"]) == pytest.approx(mean_gap)
    assert columns(tables["scores"], "seeds", "mean") == [("3", "500.0")] * 2
    drawn = {row[0]: row[3] for row in built.figures["generalisation"].data.rows}
    assert drawn == pytest.approx({"Score": (changed.mean() + 200) / 2000, "Gap": mean_gap})


@pytest.mark.long
def test_evaluations_that_are_stale_repeated_or_missing_are_named(tmp_path):
    for seed in range(3):
        write_pair(tmp_path, "dmc:walker_walk", seed, 500, 100 * seed)
    write_run(
        tmp_path / "walker_walk-2",
        "dmc:walker_walk",
        2,
        [0, 700],
        summary={"weights_sha256": "new"},
    )
    shutil.copytree(tmp_path / "walker_walk-0-camera", tmp_path / "z-copy")
    (tmp_path / "walker_walk-1").rename(tmp_path / "moved")
    built, tables = report_on(tmp_path)
    assert columns(tables["generalisation"], "runs", "changed", "seeds not evaluated") == [
        ("2", "50.0", "2")
    ]
    assert any("walker_walk-2-camera is left out" in warning for warning in built.warnings)
    assert any("z-copy repeats another" in warning for warning in built.warnings)
    for text, message in [('{"format": 2}', "newer Paceline"), ('{"format": 1}', "is damaged")]:
        (tmp_path / "z-copy/evaluation.json").write_text(text)
        with pytest.raises(paceline.InputError, match=message):
            report_on(tmp_path)


def test_runs_with_distractors_stand_apart_from_clean_and_published_ones(tmp_path):
    write_run(tmp_path / "busy", "dmc:walker_walk", 0, [0, 100], **{"env.distractors": "camera"})
    assert not {"published", "other-published"} & report_on(tmp_path)[1].keys()
    for seed in (0, 1):
        config = write_run(tmp_path / str(seed), "dmc:walker_walk", seed, [0, 900]) / "config.yaml"
    config.write_text(config.read_text().replace("  distractors: none\n", ""))  # An older run's.
    tables = report_on(tmp_path)[1]
    assert columns(tables["scores"], "method", "seeds", "mean") == [
        ("drqv2 env.distractors=camera", "1", "100.0"),
        ("drqv2 env.distractors=none", "2", "900.0"),
    ]
    assert "improvement" not in tables
