"""Run directories whose scores a test chooses."""

import csv
import json

import paceline
from paceline.runs.training import check_options
from paceline.settings.writing import dump_config


def write_run(path, task, seed, scores, status="finished", summary=None, marks=None, **options):
    """Each mark has two episodes, whose mean is that mark's score."""
    config = check_options(task, {"preset": "paper", "seed": seed, **options})
    marks = marks or [config.frames * n // (len(scores) - 1) for n in range(len(scores))]
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.yaml").write_text(dump_config(config))
    rows = [
        f"{mark},{score + spread},{int(score > 0)},{mark / 1000}\n"
        for mark, score in zip(marks, scores, strict=True)
        for spread in (-1, 1)
    ]
    (path / "eval.csv").write_text("frame,episode_return,success,wall_seconds\n" + "".join(rows))
    facts = {"format": 1, "status": status, "eval_frame": marks[-1], "task": task}
    facts |= {"total_frames": config.frames}
    facts |= {"eval_curve": list(zip(marks, scores, strict=True)), **(summary or {})}
    (path / "summary.json").write_text(json.dumps(facts))
    return path


def report_on(folder):
    """The report, and its tables as they are written to CSV."""
    built = paceline.report(folder, out=folder / "out")
    files = (folder / "out/tables").glob("*.csv")
    return built, {file.stem: list(csv.DictReader(file.read_text().splitlines())) for file in files}


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]
