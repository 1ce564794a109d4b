"""Wrote this folder. Run it in an empty one, with release 05e0289 and its `tests/support` on the
path. It stores one of everything that the release could store, and what it then made of each."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

import paceline
from paceline_replay.datasets.store import Dataset

RUN = "sweep/gym-toy_envs-Centre-v0/seed-0"
ENV = {"size": 24, "frame_stack": 2}
IMAGES = np.random.default_rng(0).integers(256, size=(3, 2, 24, 24), dtype=np.uint8)
SWEEP = """\
tasks: [gym:toy_envs:Centre-v0]
settings:
  preset: smoke
  serial: true
  actors: 1
  frames: 200
  env: {size: 24, frame_stack: 2}
  agent: {hidden_size: 8, feature_size: 4, learning_rate: 0.003}
  eval: {video: false, every_frames: 100}
"""
NOT_KEPT = ("*.html", "*.png", "*.pdf", "*.tex", "*.log", "*.md", ".lock", "tensorboard", "best-*")


def actions(run):
    return paceline.load_policy(run, trust=True)(IMAGES).tolist()


def checksum_of_steps(data):
    dataset, digest = Dataset(data), hashlib.sha256()
    for entry in dataset.entries:
        episode = dataset.episode(entry)
        pixels = episode.pixels(dataset.tasks[entry.task].spec)
        for column in (pixels, episode.actions, episode.rewards, episode.flags):
            digest.update(np.ascontiguousarray(column))
    return digest.hexdigest()


def weight_sums(file):
    import safetensors.numpy

    weights = safetensors.numpy.load_file(file)
    return {name: float(np.abs(array).sum()) for name, array in sorted(weights.items())}


def resumed(run, file="policy.safetensors", **longer):
    paceline.resume(shutil.copytree(run, "longer"), trust=True, **longer)
    sums = weight_sums(Path("longer", file))
    shutil.rmtree("longer")
    return sums


if __name__ == "__main__":
    from known_system import KnownSystem, stored_study

    Path("sweep.yaml").write_text(SWEEP)
    paceline.sweep("sweep.yaml", out="sweep", cpus=1)
    paceline.evaluate(RUN, out="evaluation", **{"env.action_repeat": 2})
    paceline.train(
        "gym:toy_envs:Corridor-v0", out="recurrent", preset="smoke", serial=True, actors=1,
        frames=200, env=ENV, agent={"name": "r2d2", "hidden_size": 4, "encoder": "small"},
        eval={"video": False, "every_frames": 100},
    )  # fmt: skip
    paceline.export_data(RUN, out="data", frames=60)
    paceline.export_data("data", out="npz", format="npz")
    paceline.pretrain(
        "data", objective="bc", preset="smoke", updates=2, aux={"width": 4}, out="pretrained"
    )
    paceline.probe("pretrained", "data", preset="smoke")
    stored_study(Path("study"), [KnownSystem().sample(actors) for actors in (1, 2, 4, 8)])
    tables = paceline.report("sweep", "evaluation", "pretrained", out="report").tables
    expected = {
        "actions": actions(RUN),
        "run_at_240": resumed(RUN, frames=240),
        "recurrent_actions": actions("recurrent"),
        "recurrent_at_240": resumed("recurrent", frames=240),
        "pretrained_at_4": resumed("pretrained", "encoder.safetensors", updates=4),
        "steps": checksum_of_steps("data"),
        "export": paceline.export(RUN, out="policy.pt2") | {"path": None},
        "predicted": paceline.predict("study", actors=[6]).predictions[0].frames_per_second,
        "tables": {name: tables[name].rows for name in ("scores", "generalisation", "probes")},
    }
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    for pattern in (*NOT_KEPT, "policy.pt2", "report"):
        for path in list(Path().rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
