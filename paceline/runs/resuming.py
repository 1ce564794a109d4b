"""`resume`: carries a run on, if that leaves its experiment as it was."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from paceline.runs.checkpoint_place import belongs_to, reaching, require_vacant
from paceline.runs.launching import (
    StartingPoint,
    Watcher,
    checkpoints_of,
    owning_directory,
    plan_run,
    run_plan,
    saving_to,
)
from paceline.runs.notebook import warn_of_newer_cells
from paceline.runs.run import Run
from paceline.settings.inputs import open_data
from paceline.settings.reading import flatten, parse_config, read_config, read_text
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import ADDRESS_KEYS, IMPORT_KEYS, remember_trust, require_trust
from paceline.settings.writing import dump_config
from paceline.trained.experience import experience_of_run
from paceline_base.cell_modules import (
    add_modules,
    keep_cell_code,
    open_cell_code,
    unload_cell_modules,
)
from paceline_base.errors import InputError
from paceline_base.registry import refuse_run_on_import
from paceline_services.checkpoints.store import Checkpoint, Checkpoints
from paceline_services.planning.config import CheckpointConfig, RunConfig
from paceline_services.planning.experience import Experience
from paceline_services.planning.plan import RunPlan
from paceline_services.records.callbacks import Callback
from paceline_services.records.directory import DamagedRecordError, RunDirectory, Status
from paceline_services.records.finished import (
    budget_key,
    ended_at_budget,
    keep_finished,
    last_finished,
)

log = logging.getLogger(__name__)

# Changing any other setting in mid-run would change the experiment.
_CHANGEABLE_ON_RESUME = (
    "frames",
    "updates",
    "data.paths",
    "data.videos",
    "actors",
    "shards",
    "learners",
    "actor.count",
    "actor.cpus",
    "actor.core_budget",
    "actor.inference",
    "actor.device",
    "actor.gpu_share",
    "learner.count",
    "replay.shards",
    "replay.max_bytes",
    "learner.device",
    "learner.gpu_share",
    "learner.threads",
    "learner.prefetch_batches",
    "learner.frame_cache_gb",
    "learner.rank_every_updates",
    "learner.rank_states",
    "serial",
    "eval.",
    "log.",
    "learner.compile",
    "learner.cuda_graph",
    "weights.store",
    "weights.redis_url",
    "checkpoint.",
    "recovery.",
    "metrics.",
)


def resume(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    trust: bool = False,
    callbacks: Sequence[Callback] = (),
    watcher: Watcher | None = None,
    **options: Any,
) -> Run:
    """Continues a run from its last checkpoint, as `paceline resume` does, and returns the `Run`.

    Args:
        run: A run's folder, or with `out` the `checkpoint.url` of a run whose folder is lost.
        out: The folder in which to rebuild such a run.
        address: The address of a Ray cluster to join, or `"auto"`. By default a private Ray starts.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        callbacks: `Callback` objects, which see the run as it goes and may stop it.
        watcher: Is told the plan and each new status. The command line shows its progress by it.
        **options: A new total of `frames` or `updates`, and settings that do not change the
            experiment, such as `actors`.
    """
    refuse_run_on_import()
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
        open_cell_code(directory.path)
    else:
        directory = RunDirectory(Path(out))
        directory.require_unused()
        location = os.fspath(run)
        with reaching(lost := Checkpoints(location)):
            if (found := lost.load()) is None:
                raise InputError(
                    f"{location} holds no checkpoint. With --out, give a checkpoint.url."
                )
        stored = Layer(location, parse_config(found.run["config"], location))
        add_modules(found.run.get("cell_code", ()))
    other_changes = {key: value for key, value in changes.items() if key != "checkpoint.url"}
    saved = UserSettings(
        stored, Layer(None, other_changes | ({} if out is None else {"checkpoint.url": location}))
    )
    request = UserSettings(stored, Layer(None, changes))
    if not trust:
        require_trust(saved, directory.path, IMPORT_KEYS + ADDRESS_KEYS)
    with owning_directory(directory, watcher):
        warn_of_newer_cells(stored.settings)
        unload_cell_modules()
        plan = plan_run(request, address, open_data(request, trust), is_resumed=True)
        saved_url = saved.section("checkpoint", CheckpointConfig).url
        source = checkpoints_of(as_saved := saving_to(plan.config, saved_url), directory)
        with reaching(source):
            checkpoint = source.load()
            is_own = not saved_url or belongs_to(source, directory, is_rebuilt=out is not None)
        if "checkpoint.url" not in changes:
            plan = replace(plan, config=as_saved if is_own else saving_to(plan.config, None))
        if checkpoint:
            _check_continues(plan, checkpoint, directory)
            plan = _keep_annealing(plan, checkpoint).inheriting(_inherited(checkpoint, directory))
        else:
            _require_nothing_to_lose(directory, source)
            plan = StartingPoint.open(request, trust).applied_to(plan)
        target = source
        if plan.config.checkpoint.url != as_saved.checkpoint.url:
            target = checkpoints_of(plan.config, directory)
            if plan.config.checkpoint.url:
                require_vacant(target, directory)

        def prepare() -> None:
            if checkpoint:
                _keep_result(directory, checkpoint, plan)
            if checkpoint and target is not source:
                target.copy_from(source)
            if not is_own and "checkpoint.url" not in changes:
                log.warning(
                    "%s may belong to another copy of this run, so it is left as it is, and this "
                    "one now saves to %s. To choose the place, resume with checkpoint.url=URL.",
                    source.storage.location,
                    target.storage.location,
                )

        return run_plan(plan, directory, target, address, watcher, callbacks, prepare)


def _inherited(checkpoint: Checkpoint, directory: RunDirectory) -> Experience:
    if "inherited" in checkpoint.run:
        return Experience.from_json(checkpoint.run["inherited"])
    # A checkpoint before format 4 does not say. The run's own episodes do no harm here.
    return Experience(episodes=experience_of_run(directory).episodes)


def _changed_key(then: dict[str, Any], now: dict[str, Any], *also_free: str) -> str | None:
    """Returns the first setting that differs, of those that a resume may not change."""
    free = (*_CHANGEABLE_ON_RESUME, "replay.importance_end_step", *also_free)
    changed = (key for key, value in then.items() if now.get(key) != value)
    return next((key for key in changed if not key.startswith(free)), None)


def resume_instead(directory: RunDirectory, asked: RunConfig, trust: bool, **arguments: Any) -> Run:
    """Resumes the run that an earlier try of the same `train --or-resume` command began."""
    then, now = read_config(directory.config), parse_config(dump_config(asked), "the settings")
    free = [f"agent.{key}" for key in asked.agent.schedule_keys]
    if {then.get("actor.envs"), now["actor.envs"]} == {1, "auto"}:  # Both start with one.
        free.append("actor.envs")
    if changed := _changed_key(then, now, *free):
        raise InputError(
            f"{directory.path} holds a run with {changed}={then[changed]}, and this command has "
            f"{now.get(changed)}. Choose another --out, or use `paceline resume`."
        )
    key = budget_key(now)
    longer = {key: now[key]} if now[key] > then[key] else {}
    # The command names the same modules and addresses, so it vouches for them on a new machine.
    is_vouched = all(then.get(key) == now.get(key) for key in IMPORT_KEYS + ADDRESS_KEYS)
    return resume(directory.path, trust=trust or is_vouched, **arguments, **longer)


def _last_record(directory: RunDirectory) -> Status:
    with suppress(DamagedRecordError):  # The resume writes it again.
        return directory.last_record()
    return {}


def _require_nothing_to_lose(directory: RunDirectory, checkpoints: Checkpoints) -> None:
    """Refuses to start over a run whose checkpoints have gone. Starting over is right only if it
    never had one."""
    record = _last_record(directory)
    if "status" in record:
        has_saved = bool(record.get("weights_sha256"))
    else:
        has_saved = directory.has_scores() or directory.encoder.exists()
    if has_saved:
        raise InputError(
            f"This run had checkpoints, and {checkpoints.storage.location} has none now. "
            "Put them back, or start a new run with --config."
        )


def _keep_annealing(plan: RunPlan, checkpoint: Checkpoint) -> RunPlan:
    """Fixes the step at which β stops rising, so that a longer run does not make it jump back."""
    then, config = parse_config(checkpoint.run["config"], checkpoint.folder), plan.config
    if config.from_data or config.replay.importance_end_step is not None:
        return plan
    end_step = then.get("replay.importance_end_step")
    if end_step is None and then["frames"] != config.frames:
        end_step = -(-then["frames"] // config.env.action_repeat)
    replay = config.replay.model_copy(update={"importance_end_step": end_step})
    return replace(plan, config=config.model_copy(update={"replay": replay}))


def _keep_result(directory: RunDirectory, checkpoint: Checkpoint, plan: RunPlan) -> None:
    """Keeps a finished run's result before it is extended, since the extension may never finish."""
    summary = _last_record(directory)
    if summary.get("status") != "finished":
        return
    # Its config.yaml may have been edited since, and a copy's checkpoint may be further on.
    for text in (checkpoint.run["config"], read_text(directory.config)):
        then = parse_config(text, str(directory.config))
        if ended_at_budget(then, summary):
            if then[key := budget_key(then)] != getattr(plan.config, key):
                kept = keep_finished(directory, text, then[key])
                keep_cell_code(text, kept.path)
                remember_trust(then, kept.path)
            return


def _check_continues(plan: RunPlan, checkpoint: Checkpoint, directory: RunDirectory) -> None:
    then = parse_config(checkpoint.run["config"], checkpoint.folder)
    now = parse_config(dump_config(plan.config), "the settings")
    if changed := _changed_key(then, now, "aux.name"):
        raise InputError(
            f"{directory.config} has {changed}={now.get(changed)}, but the run was trained with "
            f"{then[changed]}. Change it back."
        )
    key = budget_key(now)
    if plan.data is not None:
        done = done_steps = checkpoint.run["updates"]
    else:
        done_steps = max(checkpoint.run["steps_stored"], checkpoint.run["evaluations"]["last_mark"])
        done = done_steps * plan.config.env.action_repeat
    if now[key] != then[key] and plan.pace.total_steps < done_steps:
        kept = last_finished(directory)
        raise InputError(
            f"The run already has {done} {key}. --{key} is the new total, so it must be at least "
            f"that.{f' Its last finished result is in {kept.path}.' if kept else ''}"
        )
