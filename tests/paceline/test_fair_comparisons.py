"""That a report does not make an unfair comparison look fair."""

import hashlib

import pytest
from runs import CENTRE, Command, summary
from written_runs import columns, report_on, write_run

from paceline_services.records.user_code import checksums_of

pytestmark = pytest.mark.usefixtures("no_pictures")

ENCODER = """
from torch import nn
from .layers import WIDTH

class Flat(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Flatten(), nn.LazyLinear(WIDTH))
"""


@pytest.mark.long
def test_runs_of_edited_code_are_kept_apart_and_an_edit_before_a_resume_is_recorded(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/encoders.py").write_text(ENCODER)
    (layers := tmp_path / "lab/layers.py").write_text("WIDTH = 8\n")
    options = ["--preset", "smoke", "--serial", "--frames", 8, "eval.video=false", "env.size=24"]

    def paceline(*arguments):
        with Command(*arguments, cwd=tmp_path) as command:
            command.finish()

    for seed in (1, 2):
        out = ["--seed", seed, "--out", f"runs/{seed}", "agent.encoder=lab.encoders:Flat"]
        paceline("train", CENTRE[0], *options, *out)
        layers.write_text("WIDTH = 8  # Edited.\n")
    first, second = (summary(tmp_path / f"runs/{seed}")["user_code"] for seed in (1, 2))
    assert first.keys() == {"lab.encoders", "lab.layers", "toy_envs"}
    assert second["lab.layers"] == hashlib.sha256(layers.read_bytes()).hexdigest()
    assert sorted(columns(report_on(tmp_path / "runs")[1]["scores"], "method", "seeds")) == sorted(
        (f"drqv2 user_code.lab.layers={code['lab.layers'][:8]}", "1") for code in (first, second)
    )
    paceline("resume", "runs/1", "--frames", 16)
    resumed = summary(tmp_path / "runs/1")
    change = {"module": "lab.layers", "update": 0, "sha256_before": first["lab.layers"]}
    assert (resumed["user_code"], resumed["user_code_changes"]) == (second, [change])
    assert "after an edit to lab.layers" in "".join(report_on(tmp_path / "runs")[0].warnings)


def test_the_users_modules_are_found_without_being_run(tmp_path, monkeypatch):
    files = {
        "own_package/__init__.py": "raise SystemExit",
        "own_package/loss.py": "import numpy, os, paceline\ndef later():\n    from . import maths",
        "own_package/maths.py": "from own_helper import f\nimport own_package.loss",
        "own_package/unused.py": "",
        "own_helper.py": "try:\n    import absent.too\nexcept ImportError:\n    pass",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    found = list(checksums_of(["own_package.loss", "torch.nn", ""]))
    assert found == ["own_helper", "own_package", "own_package.loss", "own_package.maths"]


def test_what_else_differs_stands_beside_each_comparison(tmp_path):
    level = {"learner.batch_size": 1024, "replay.samples_per_insert": 512}
    for seed in (1, 2):
        for name, options in {"plain": {}, "taco": {"aux": "taco"}}.items():
            write_run(tmp_path / f"{name}-{seed}", "dmc:cheetah_run", seed, [0, seed], **options)
    tables = report_on(tmp_path)[1]
    words = "replay.samples_per_insert=128.0 against 512.0; learner.batch_size=256 against 1024"
    for name in ("scores", "aggregates", "improvement"):
        assert tables[name][0]["also differs in"] == words
    for seed in (1, 2):
        write_run(tmp_path / f"plain-{seed}", "dmc:cheetah_run", seed, [0, seed], **level)
    assert report_on(tmp_path)[1]["improvement"][0]["also differs in"] == ""


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, "below them"),
        ({"agent.encoder": "drqv2-cropped"}, "below them"),
        ({"aux": "taco"}, "none: other settings"),
        ({"agent.learning_rate": 1e-3}, "none: other settings"),
        ({"agent": "drm"}, "none: another agent"),
        ({"frames": 1_002_000}, "none: not the last mark"),
    ],
)
def test_a_verdict_is_only_for_the_same_method_at_its_last_mark(options, verdict, tmp_path):
    options = {"frames": 1_000_000} | options
    marks = options["frames"] // 2000
    for seed in (1, 2, 3):
        write_run(tmp_path / str(seed), "dmc:cheetah_run", seed, [seed] * (marks + 1), **options)
    (row,) = report_on(tmp_path)[1]["published"]
    assert (row["frames"], row["verdict"]) == ("1000000", verdict)
    assert bool(row["p"]) != verdict.startswith("none")
