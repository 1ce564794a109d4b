"""A `Run` opens any run's folder, shows itself, and gives its records as columns and a figure."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import paceline
from paceline_services.records.directory import RunDirectory

HOSTILE = "<script>$\\x$</script>"
STATUS = {"format": 1, "status": "finished", "task": "gym:Own", "frames": 20, "total_frames": 20}
METRICS = [
    {"format": 1, "frame": 10, "updates": 0},
    {"format": 1, "frame": 20, "updates": 4, "loss/critic": 0.5, f"loss/{HOSTILE}": 2},
]
EPISODES = "frame,episode_return,success,wall_seconds\n10,1.0,,0.5\n10,2.0,,0.5\n20,6.0,,1.5\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.yaml").write_text("task: gym:Own\n")
    (tmp_path / "summary.json").write_text(json.dumps(STATUS | {"eval_return": 6.0}))
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in METRICS))
    (tmp_path / "eval.csv").write_text(EPISODES)
    return tmp_path


def test_records_are_columns_that_pandas_accepts(folder):
    run = paceline.Run(folder)
    assert pd.DataFrame(run.metrics()).equals(pd.DataFrame(METRICS).drop(columns="format"))
    assert pd.DataFrame(run.evaluations()).equals(pd.read_csv(folder / "eval.csv"))
    (folder / "eval.csv").write_text(
        "frame,episode_return,success,wall_seconds,task\n5,1,0,2,a:b\n"
    )
    assert pd.DataFrame(run.evaluations()).values.tolist() == [[5, 1, 0, 2, "a:b"]]


def test_a_task_without_a_simulator_is_evaluated_by_its_held_out_loss(folder):
    (folder / "summary.json").write_text(json.dumps(STATUS | {"held_out_curve": [[5, 0.25]]}))
    run = paceline.Run(folder)
    assert pd.DataFrame(run.evaluations()).to_dict("list") == {
        "frame": [5],
        "held_out_loss": [0.25],
    }
    assert run.plot().axes[0].get_title() == "held-out loss"


def test_a_plot_has_the_mean_returns_and_each_loss(folder):
    run = paceline.Run(folder)
    returns, critic, _ = (figure := run.plot()).axes
    assert returns.lines[0].get_xydata().tolist() == [[10, 1.5], [20, 6]]
    assert critic.lines[0].get_xydata().tolist() == [[20, 0.5]]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert [axes.get_title() for axes in run.plot("updates").axes] == ["updates"]
    with pytest.raises(paceline.InputError, match="Did you mean loss/critic"):
        run.plot("loss/critics")


def test_a_run_shows_itself_with_users_text_as_text(folder):
    assert repr(paceline.Run(folder)) == (
        f"<Run {str(folder)!r}: gym:Own, finished, 20/20 frames, evaluation return 6>"
    )
    run = paceline.Run(folder / HOSTILE, STATUS | {"task": HOSTILE, "error": HOSTILE})
    assert "<script" not in run._repr_html_() and run._repr_html_().count("&lt;script&gt;") == 3


def test_a_live_run_is_read_afresh_from_its_very_start(folder):
    for name in ("summary.json", "metrics.jsonl", "eval.csv"):
        (folder / name).unlink()
    with RunDirectory(folder).locked():
        run = paceline.Run(folder)
        assert "running" in run._repr_html_() and len(run.plot().axes) == 1
        assert pd.DataFrame(run.metrics()).empty and pd.DataFrame(run.evaluations()).empty
        (folder / "status.json").write_text(json.dumps(STATUS | {"status": "running", "frames": 7}))
        (folder / "metrics.jsonl").write_text(json.dumps(METRICS[0]) + '\n{"format": 1, "fra')
        assert "running, 7/20 frames" in repr(run)
        assert np.array_equal(run.metrics()["frame"], [10])
    assert run.summary["status"] == "interrupted"


def test_what_is_no_run_or_is_damaged_is_named(folder):
    with pytest.raises(paceline.InputError, match="is not a run"):
        paceline.Run(folder / "elsewhere")
    run = paceline.Run(folder)
    (folder / "metrics.jsonl").write_text('{"fra\n' + json.dumps(METRICS[0]) + "\n")
    with pytest.raises(paceline.InputError, match="damaged on line 1"):
        run.metrics()
    shutil.rmtree(folder)
    assert repr(run) == f"<Run {str(folder)!r}>"
