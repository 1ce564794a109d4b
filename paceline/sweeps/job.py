"""A sweep's job is a command, with its arguments and the jobs that it needs."""

from dataclasses import dataclass, field
from pathlib import Path

from paceline.settings.reading import Flat
from paceline_base.names import slug

DATA_KEYS = ("data", "data.videos")  # Each takes several datasets.
DATA_FUNCTIONS = {"collect": "collect_data", "export": "export_data", "import": "import_data"}
RUN_COMMANDS = ("train", "pretrain", "imitate", "offline")


@dataclass(frozen=True)
class Job:
    stage: str  # Empty, as a method may be, if the file names none.
    command: str
    task: str | None
    method: str
    seed: int | None
    options: Flat
    cpus: int | None
    inputs: dict[str, list["Job"]] = field(default_factory=dict)  # By the option that names them.

    @property
    def name(self) -> str:
        """The job's folder within the sweep's."""
        task, seed = slug(self.task or ""), f"seed-{self.seed}"
        parts = (self.stage, task, self.method, "" if self.seed is None else seed)
        return "/".join(filter(None, parts)) or self.command

    @property
    def needs(self) -> list["Job"]:
        return [job for jobs in self.inputs.values() for job in jobs]

    def arguments(self, folder: Path) -> Flat:
        """Returns the arguments for the job's function of the Python API."""
        options = dict(self.options)
        for key, jobs in self.inputs.items():
            paths = [str(folder / job.name) for job in jobs]
            options[key] = paths if key in DATA_KEYS else paths[0]
        if self.task and self.command not in ("export", "eval"):
            options["task"] = self.task
        if self.seed is not None and self.command not in ("export", "import", "eval"):
            options["probe.seed" if self.command == "probe" else "seed"] = self.seed
        return options | {"out": str(folder / self.name)}


def with_task_name(options: Flat, task: str) -> Flat:
    """Returns the options with the task's name, less its suite, in place of each `{task}`."""
    name = task.rpartition(":")[2]
    return {k: v.replace("{task}", name) if isinstance(v, str) else v for k, v in options.items()}
