"""Finds the jobs of an earlier stage that a `$stage` in a job's settings stands for."""

import re
from dataclasses import replace

from paceline.sweeps.job import DATA_KEYS, Job, with_task_name
from paceline_base.errors import InputError

_REFERENCE = re.compile(r"\$([^/]+)(?:/(.+))?")


def with_inputs(job: Job, earlier: list[Job]) -> Job:
    """Returns the job with the earlier jobs that each of its `$stage` values stands for."""
    inputs = {
        key: _referred(job, key, reference[1], reference[2], earlier)
        for key, value in job.options.items()
        if isinstance(value, str) and (reference := _REFERENCE.fullmatch(value))
    }
    return replace(job, inputs=inputs)


def _of_stage(job: Job, key: str, stage: str, method: str | None, earlier: list[Job]) -> list[Job]:
    found = [other for other in earlier if other.stage == stage and method in (None, other.method)]
    if not found:
        raise InputError(f"{key}: {job.options[key]} is no earlier stage, or no method of one.")
    return found


def _referred(job: Job, key: str, stage: str, method: str | None, earlier: list[Job]) -> list[Job]:
    """Returns the jobs of an earlier stage that have this job's task, and its seed and method if
    the stage has several."""
    found = _of_stage(job, key, stage, method, earlier)
    if job.task:
        found = [other for other in found if other.task in (None, job.task)]
    if job.seed is not None and len({other.seed for other in found}) > 1:
        found = [other for other in found if other.seed == job.seed]
    if len({other.method for other in found}) > 1:
        found = [other for other in found if other.method == job.method]
    if not found or (len(found) > 1 and key not in DATA_KEYS):
        raise InputError(
            f"for {job.name}, {key}: {job.options[key]} matches {len(found)} jobs. Give both "
            f"stages the same tasks and seeds, or name a method, as in ${stage}/METHOD."
        )
    return found


def for_each_run(job: Job, selector: str, earlier: list[Job]) -> list[Job]:
    """Returns an `eval` job once for each run of the stage that it names, with that run's task,
    method and seed. The job's own task and seed choose among the runs, and so does `selector`
    if it is the name of one of their methods."""
    if not (given := job.options.get("run")):
        raise InputError("eval needs run. Name an earlier $stage, or a run's directory.")
    if not (reference := _REFERENCE.fullmatch(str(given))):
        return [_for_its_task(job)]
    runs = _of_stage(job, "run", reference[1], reference[2], earlier)
    if runs[0].command not in ("train", "imitate", "offline"):
        raise InputError(f"run: {given} has no policy. Name a train, imitate or offline stage.")
    own = [run for run in runs if run.method == selector]
    own = own or [run for run in runs if run.method.startswith(f"{selector}+")]  # With its values.
    if selector and own:
        runs, condition = own, job.method.removeprefix(selector).removeprefix("+")
    else:
        condition = job.method
    runs = [run for run in runs if job.seed in (None, run.seed)]
    if not (runs := [run for run in runs if not job.task or run.task in (None, job.task)]):
        raise InputError(
            f"for {job.name}, run: {given} matches no job. An eval stage's tasks and seeds are "
            "those of its runs: name another task with `task` under its settings."
        )
    return [
        _for_its_task(
            replace(
                job,
                task=job.task or run.task,
                method="+".join(filter(None, (run.method, condition))),
                seed=run.seed,
                inputs={"run": [run]},
            )
        )
        for run in runs
    ]


def _for_its_task(job: Job) -> Job:
    return replace(job, options=with_task_name(job.options, job.task or ""))
