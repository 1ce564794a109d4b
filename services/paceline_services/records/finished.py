"""`finished/BUDGET/`: a finished run's records, kept when the run is extended."""

from collections.abc import Mapping
from typing import Any

from paceline_services.records.directory import RunDirectory, Status
from paceline_services.system.files import write_atomically


def budget_key(settings: Mapping[str, Any]) -> str:
    return "frames" if settings.get("workflow", "train") == "train" else "updates"


def ended_at_budget(settings: Mapping[str, Any], summary: Status) -> bool:
    """Whether a finished run's summary is of the budget in these settings."""
    key = budget_key(settings)
    budget, total = settings.get(key), summary.get(f"total_{key}", summary.get("eval_frame"))
    # The total is rounded up to a step of all of an actor's environments.
    factors = [settings.get(name, 1) for name in ("env.action_repeat", "actor.envs")]
    factors = [1 if factor == "auto" else factor for factor in factors]
    if not all(isinstance(number, int) for number in (budget, total, *factors)):
        return False
    return 0 <= total - settings[key] < (factors[0] * factors[1] if key == "frames" else 1)


def keep_finished(directory: RunDirectory, config_text: str, budget: int) -> RunDirectory:
    """Copies a finished run's records into a folder that `report` and `eval` can read as a run."""
    kept = RunDirectory(directory.finished / str(budget))
    video = directory.videos / f"{directory.last_record().get('eval_frame')}.mp4"
    records = (directory.summary, directory.eval_csv, directory.report, directory.curve)
    for path in (*records, video, directory.policy, directory.best_policy, directory.encoder):
        if path.is_file():
            copy = kept.path / path.relative_to(directory.path)
            write_atomically(copy, path.read_bytes(), durable=True)
    write_atomically(kept.config, config_text.encode(), durable=True)  # Last: it makes it a run.
    return kept


def last_finished(directory: RunDirectory) -> RunDirectory | None:
    folders = [config.parent for config in directory.finished.glob(f"*/{directory.config.name}")]
    by_budget = {int(folder.name): folder for folder in folders if folder.name.isdecimal()}
    return RunDirectory(by_budget[max(by_budget)]) if by_budget else None
