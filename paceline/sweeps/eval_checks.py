"""Checks that each `eval` job's policy will fit its task and settings, before any job starts."""

from pathlib import Path

from pydantic import Field

from paceline.settings.reading import Flat
from paceline.settings.resolve import UserSettings
from paceline.sweeps.checks import Size, naming
from paceline.sweeps.job import Job
from paceline.trained.conditions import Condition
from paceline.trained.evaluating import as_trained_config
from paceline.trained.opening import open_policy
from paceline_base.errors import InputError, RunFailedError
from paceline_base.section import Section
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.planning.task_facts import probe_in_child


class _Arguments(Section):
    """The arguments of `paceline.evaluate` that a sweep may give, beside `env` settings."""

    run: str
    task: str | None = None
    episodes: int | None = Field(None, ge=1, le=100_000)
    video: bool = False
    best: bool = False


class EvalChecker:
    def __init__(self, configs: dict[str, RunConfig]) -> None:
        """`configs` has the settings of each of the sweep's runs, by its job's name."""
        self._configs = configs
        self._specs: dict[str, EnvSpec] = {}

    def check(self, job: Job) -> Size:
        """Returns the size of an `eval` job. It raises if the job cannot work."""
        with naming(job):
            options = {key: value for key, value in job.arguments(Path()).items() if key != "out"}
            env = {key: options.pop(key) for key in list(options) if key.startswith("env.")}
            arguments = UserSettings().validate("", _Arguments, options)
            trained, env = self._run_of(job, arguments, env)
            condition = Condition.of(trained, arguments.task, env)
            if condition.reshaping_keys:
                condition.require_fit(self._spec(trained), self._spec(condition.config))
        # As read here, since the job would take the text "no" for true.
        typed = arguments.model_dump(include={"episodes", "video", "best"})
        return Size(cpus=job.cpus or 1, settings=typed)

    def _run_of(self, job: Job, arguments: _Arguments, env: Flat) -> tuple[RunConfig, Flat]:
        """Returns the settings of the job's run, and those of `env` that change them."""
        if job.needs:
            return self._configs[job.needs[0].name], env
        source, saved = open_policy(arguments.run, arguments.best)
        config, env = as_trained_config(source, saved, False, arguments.episodes, env)
        if job.task not in (None, config.task) or job.seed not in (None, config.seed):
            raise InputError(
                f"{arguments.run} is of {config.task} and seed {config.seed}, and an eval stage's "
                "tasks and seeds are those of its runs. Give it `tasks: []` and `seeds: []`, and "
                "name another task with `task` under its settings."
            )
        return config, env

    def _spec(self, config: RunConfig) -> EnvSpec:
        if (key := f"{config.task} {config.env!r}") not in self._specs:
            try:
                self._specs[key] = probe_in_child(config.task, config.env).spec
            except RunFailedError as error:
                raise InputError(str(error).partition("\n")[0]) from None
        return self._specs[key]
