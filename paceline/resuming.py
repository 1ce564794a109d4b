"""`resume`: carries a run on, if that leaves its experiment as it was."""

import os
from pathlib import Path
from typing import Any

from paceline.driving import Run, Watcher, checkpoints_of, driving, plan_run, run_plan, start_from
from paceline.settings.inputs import open_data, open_encoder
from paceline.settings.reading import flatten, parse_config, read_config
from paceline.settings.resolve import Layer, Request
from paceline.settings.trust import ADDRESS_KEYS, IMPORT_KEYS, require_trust
from paceline.settings.writing import dump_config
from replay.settings import InputError
from services.checkpoints.store import Checkpoint, Checkpoints
from services.plan import RunPlan
from services.records.directory import RunDirectory

# Changing any other setting in mid-run would change the experiment.
_CHANGEABLE_ON_RESUME = (
    "frames",
    "updates",
    "data.paths",
    "actors",
    "shards",
    "actor.count",
    "replay.shards",
    "replay.max_bytes",
    "learner.device",
    "learner.threads",
    "learner.prefetch_batches",
    "learner.compile",
    "learner.cuda_graph",
    "weights.store",
    "weights.redis_url",
    "checkpoint.every_seconds",
    "recovery.",
    "metrics.",
)


def resume(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    trust: bool = False,
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Carry on from the last checkpoint, as `paceline resume` does.

    `options` are `frames` or `updates`, and the settings that do not change the experiment.
    With `out`, `run` is a `checkpoint.url` whose run directory is lost.
    """
    changes = flatten(options, "the options")
    for key in changes:
        if not key.startswith(_CHANGEABLE_ON_RESUME):
            raise InputError(
                f"{key} cannot change on resume. These can: {', '.join(_CHANGEABLE_ON_RESUME)}*"
            )
    if out is None:
        directory = RunDirectory(Path(run))
        directory.require_run()
        stored = Layer(str(directory.config), read_config(directory.config))
    else:
        directory = RunDirectory(Path(out))
        directory.require_unused()
        changes["checkpoint.url"] = location = os.fspath(run)
        if (found := Checkpoints(location).load()) is None:
            raise InputError(f"{location} holds no checkpoint. With --out, give a checkpoint.url.")
        stored = Layer(location, parse_config(found.run["config"], location))
    if "frames" in changes and stored.settings.get("replay.importance_end_step") is None:
        # β has been annealing toward the old end, and must not jump back.
        frames, repeat = stored.settings.get("frames"), stored.settings.get("env.action_repeat")
        if isinstance(frames, int) and isinstance(repeat, int) and repeat > 0:
            changes["replay.importance_end_step"] = -(-frames // repeat)
    request = Request(stored, Layer(None, changes))
    if not trust:
        require_trust(request, directory.path, IMPORT_KEYS + ADDRESS_KEYS)
    with driving(directory, watcher):
        plan = plan_run(request, address, open_data(request, trust))
        checkpoints = checkpoints_of(plan.config, directory)
        if checkpoint := checkpoints.load():
            _check_continues(plan, checkpoint, directory)
        elif directory.last_record().get("weights_sha256"):
            raise InputError(
                f"This run had checkpoints, and {checkpoints.storage.location} has none now. "
                "Put them back, or start a new run with --config."
            )
        else:
            plan = start_from(open_encoder(request), plan)
        return run_plan(plan, directory, checkpoints, address, watcher)


def _check_continues(plan: RunPlan, checkpoint: Checkpoint, directory: RunDirectory) -> None:
    then = parse_config(checkpoint.run["config"], checkpoint.folder)
    now = parse_config(dump_config(plan.config), "the settings")
    free = (*_CHANGEABLE_ON_RESUME, "checkpoint.url", "replay.importance_end_step", "aux.name")
    for key, value in then.items():
        if now.get(key) != value and not key.startswith(free):
            raise InputError(
                f"{directory.config} has {key}={now.get(key)}, but the run was trained with "
                f"{value}. Change it back."
            )
    if plan.data is not None:
        if plan.config.updates < (done := checkpoint.run["updates"]):
            raise InputError(
                f"The run already has {done} updates. --updates is the new total, so it must be "
                "more than that."
            )
        return
    done_steps = max(checkpoint.run["steps_stored"], checkpoint.run["evaluations"]["last_mark"])
    if now["frames"] != then["frames"] and plan.pace.total_steps <= done_steps:
        raise InputError(
            f"The run already has {done_steps * plan.config.env.action_repeat} frames. "
            "--frames is the new total, so it must be more than that."
        )
