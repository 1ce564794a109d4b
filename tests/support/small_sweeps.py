"""Shrinks any sweep file, makes stand-ins for the datasets that it imports, and runs it here."""

import gzip
import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import yaml

import paceline
from paceline.settings.reading import flatten, parse_tree
from paceline.sweeps import child
from paceline.sweeps.grid import read_sweep
from paceline_actors.envs.libero_names import libero_name
from paceline_actors.tasks import parse_task, parse_tasks

_EPISODE = {"env.max_episode_frames": 48}
_LEARNER = {"learner.batch_size": 4, "learner.rank_states": 16}
_SCORED = _LEARNER | {"eval.episodes": 1, "eval.envs": 1, "eval.video": False}
_FROM_DATA = _SCORED | {"updates": 6, "eval.every_updates": 3}
# The settings that every job of a command gets.
_SMALL = {
    "train": _SCORED
    | _EPISODE
    | {"frames": 160, "eval.every_frames": 80, "serial": True, "actor.count": 1}
    | {"replay.capacity": 1000, "replay.warmup_steps": 16, "replay.samples_per_insert": 0.5},
    "pretrain": _LEARNER | {"updates": 6},
    "imitate": _FROM_DATA,
    "offline": _FROM_DATA,
    "collect": _EPISODE | {"episodes": 3},
    "probe": {"probe.rank_states": 16},
}
# The settings that are made small only where the file has them.
_SMALL_IF_GIVEN = {"demos": 1, "aux.width": 16}
_STAND_IN_EPISODES, _STAND_IN_STEPS = 4, 16


def _one_task(tasks):
    """Prefers a walker, since its returns are never 0, and so a share of one exists."""
    names = parse_tasks(tasks.replace(",", " ").split())
    first = parse_task(min(names, key=lambda name: not name.startswith("dmc:walker_")))
    return str(first.members[0] if first.members else first)


def _listed(value):
    return value if isinstance(value, list) else [value]


def _shrink_stage(stage):
    """Keeps one task and one seed. Where the stage gives a size several values, the n-th smallest
    becomes n times the small one, so that a swept setting is still swept."""
    for key in ("cpus", "by_task"):
        stage.pop(key, None)
    if "tasks" in stage:
        stage["tasks"] = _one_task(stage["tasks"])
    if "seeds" in stage:
        stage["seeds"] = stage["seeds"][:1]
    layers = [settings := flatten(stage.get("settings", {}), "settings")]
    if isinstance(methods := stage.get("methods"), dict):
        stage["methods"] = {name: flatten(own or {}, name) for name, own in methods.items()}
        layers += stage["methods"].values()
    command = stage.get("command", "train")
    for key, small in (_SMALL.get(command, {}) | _SMALL_IF_GIVEN).items():
        giving = [layer for layer in layers if key in layer]
        values = sorted({str(v) for layer in giving for v in _listed(layer[key])}, key=_number)
        for layer in giving:
            shrunk = [small * (values.index(str(v)) + 1) for v in _listed(layer[key])]
            layer[key] = shrunk if isinstance(layer[key], list) else shrunk[0]
    # Another preset is a method's own, and only its budgets shrink.
    for layer in (layer for layer in layers if layer.get("preset") == "paper"):
        layer["preset"] = "smoke"
    preset = {} if command == "export" else {"preset": "smoke"}
    stage["settings"] = preset | _SMALL.get(command, {}) | settings


def _number(text):
    return float(text.replace("k", "e3").replace("M", "e6"))


def shrink(file):
    """Returns the text of a sweep with the file's stages and methods, at the smallest size."""
    tree = parse_tree(file.read_text(), str(file))
    if stages := tree.pop("stages", None):
        tree = {"stages": {name: tree | stage for name, stage in stages.items()}}
    for stage in tree.get("stages", {"": tree}).values():
        _shrink_stage(stage)
    return yaml.safe_dump(tree, sort_keys=False)


def _write_dqn_replay(job, rng):
    for checkpoint in job.options["checkpoints"]:
        step = np.tile(np.arange(-3, _STAND_IN_STEPS), _STAND_IN_EPISODES)  # Blank rows come first.
        frames = rng.integers(1, 256, (len(step), 84, 84), np.uint8)
        frames[step < 0] = 0
        arrays = {
            "$store$_observation": frames,
            "$store$_action": rng.integers(3, size=len(step), dtype=np.int32),
            "$store$_reward": (step % 3 == 1).astype(np.float32),
            "$store$_terminal": (step == _STAND_IN_STEPS - 1).astype(np.uint8),
            "add_count": np.array(len(step) * (checkpoint + 1)),
        }
        for name, array in arrays.items():
            with gzip.open(
                Path(job.options["source"], f"{name}_ckpt.{checkpoint}.gz"), "wb"
            ) as out:
                np.save(out, array)


def _write_libero(job, rng):
    name, steps = libero_name(parse_task(job.task).name), _STAND_IN_STEPS
    with h5py.File(Path(job.options["source"], f"{name}_demo.hdf5"), "w") as file:
        for number in range(_STAND_IN_EPISODES):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["rewards"] = rng.uniform(-1, 1, (steps, 7)), np.zeros(steps)
            demo["obs/joint_states"] = rng.normal(size=(steps, 7))
            demo["obs/gripper_states"] = rng.normal(size=(steps, 2))
            for camera in ("agentview_rgb", "eye_in_hand_rgb"):
                demo[f"obs/{camera}"] = rng.integers(256, size=(steps, 128, 128, 3), dtype=np.uint8)
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": name})


def _run_job_here(request):
    _, command, options = json.loads(request.arguments[-1])
    child._run(command, options)
    return SimpleNamespace(poll=lambda: 0, interrupt=lambda: None)


def run_small(file, monkeypatch):
    """Runs the shrunk sweep in the working directory. Its jobs take turns in this process, since a
    new one would spend most of its time on imports, and the error of a job that fails is raised."""
    (small := Path(file.name)).write_text(shrink(file))
    rng = np.random.default_rng(0)
    for job in (job for job in read_sweep(small, {}) if job.command == "import"):
        Path(job.options["source"]).mkdir(parents=True, exist_ok=True)
        (_write_dqn_replay if parse_task(job.task).is_atari else _write_libero)(job, rng)
    pool = SimpleNamespace(start=_run_job_here)
    monkeypatch.setattr("paceline.sweeps.sweep.open_pool", lambda *_: nullcontext(pool))
    return paceline.sweep(small, out="out")
