"""A run's progress: a live panel on a terminal, and plain lines anywhere else."""

import logging
import shlex
import time
from functools import partial

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from paceline.cli.status_text import Status, curve_unit, progress_lines, result_lines
from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import RunDirectory

_PLAIN_LINE_SECONDS = 10.0


class Display(logging.Handler):
    """Shows a run's progress and its warnings. Nothing printed is ever read as markup."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        plain = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._console, self._errors = plain(), plain(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self.directory: RunDirectory | None = None
        self._printed_at = float("-inf")
        self._announced = False
        self._eval_frame: int | None = None

    def close(self) -> None:
        self._live.stop()
        super().close()

    def emit(self, record: logging.LogRecord) -> None:
        console = self._console if self._live.is_started else self._errors
        console.print(f"Warning: {record.getMessage()}", style="yellow")

    def on_start(self, plan: RunPlan, directory: RunDirectory) -> None:
        config, self.directory = plan.config, directory
        ratio = config.replay.samples_per_insert
        actor = config.actor
        actors = (
            f"{counted(actor.first_count, 'actor')} × {counted(actor.first_envs, 'environment')}"
        )
        if actor.is_auto and not config.serial:
            actors = "as many actors as feed the learner (auto)"
        facts = {
            "Task": f"{config.task}, {config.frames:,} frames, seed {config.seed}",
            "Preset": config.preset,
            "Learner": f"{config.agent.name}, aux {config.aux.name}, on {config.learner.device}",
            "Learners": config.learner.count > 1 and config.learner.count,
            "Workers": f"{actors}, "
            f"{counted(config.replay.shards, 'replay shard')}{', serial' * config.serial}"
            f"{', an inference server' * (config.actor.inference == 'server')}",
            "Pacing": "free-running" if ratio is None else f"{ratio:g} samples per insert",
            "Renderer": plan.facts.renderer and f"{plan.facts.renderer}; {config.env.render}",
            "Data": ", ".join(config.data.paths),
            "Encoder": config.encoder and f"{config.encoder}, {config.agent.encoder_mode}",
            "Start": config.init_from,
            "Run": directory.path,
            "Saves to": config.checkpoint.url,
        }
        if config.from_data:
            facts["Task"] = f"{plan.tasks_text}, {config.updates:,} updates, seed {config.seed}"
            facts["Workers"] = facts["Pacing"] = None
        for name, fact in facts.items():
            if fact:
                self._console.print(f"{name:<9}{fact}")

    def on_status(self, status: Status) -> None:
        if not self._announced and "runner" in status:
            self._announced = True
            if "weight_store" in status:
                self._console.print(f"{'Weights':<9}{status['weight_store']}")
            self._console.print(f"{'Metrics':<9}{status['metrics_url']}")
        if status["status"] != "running":
            self._live.stop()
            self._eval_frame = status["eval_frame"]
            self._console.print("\n".join(result_lines(status)))
            if status["status"] == "failed" and self.directory:  # It never comes to `on_end`.
                self._diagnose(self.directory)
        elif self._console.is_terminal:
            bar = ProgressBar(
                status[f"total_{(unit := curve_unit(status))}"], status[unit], width=60
            )
            self._live.start()
            self._live.update(Group(Text("\n".join(progress_lines(status))), bar), refresh=True)
        elif self._announced and time.monotonic() - self._printed_at >= _PLAIN_LINE_SECONDS:
            self._printed_at = time.monotonic()
            self._console.print(" | ".join(progress_lines(status)))

    def on_end(self, directory: RunDirectory, serious: list[str]) -> None:
        video = directory.videos / f"{self._eval_frame}.mp4"
        files = {"Curve": directory.curve, "Video": video, "Encoder": directory.encoder}
        files |= {path.stem.capitalize(): path for path in directory.pictures.glob("*.png")}
        for name, path in (files | {"Report": directory.report}).items():
            if path.exists():
                self._console.print(f"{name:<9}{path}")
        self._print_serious(directory, serious)

    def _diagnose(self, directory: RunDirectory) -> None:
        from paceline.diagnosis.diagnosing import examine
        from paceline.diagnosis.history import History

        try:
            self._print_serious(directory, examine(History(directory)).serious)
        except (OSError, InputError) as error:
            self._errors.print(f"Warning: The run could not be diagnosed: {error}", style="yellow")

    def _print_serious(self, directory: RunDirectory, serious: list[str]) -> None:
        for finding in serious:
            self._console.print(f"Serious: {finding}", style="red")
        if serious:
            path = shlex.quote(str(directory.path))
            self._console.print(f"For what to try: paceline diagnose {path}")
