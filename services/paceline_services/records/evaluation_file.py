"""`evaluation.json`: what `paceline eval --out` found, and of which run's weights."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from paceline_base.errors import InputError
from paceline_services.system.files import write_json

EVALUATION_FORMAT = 1
EVALUATION_FILE = "evaluation.json"


class MeanScores(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    task: str
    eval_return: float | None  # None for a task with no simulator.
    eval_success: float | None


class StoredEvaluation(MeanScores):
    """The part of the file that reports read. The rest is as `paceline eval --json` prints it."""

    run: str  # Its folder, relative to the one that holds this file.
    weights_sha256: str | None  # As in the run's summary. None if the run had not finished.
    frame: int
    best: bool
    episodes: int
    condition: dict[str, Any]  # The settings that were asked for, whether or not the run had them.
    as_trained: MeanScores


def write_evaluation(folder: Path, content: dict[str, Any]) -> None:
    write_json(folder / EVALUATION_FILE, {"format": EVALUATION_FORMAT, **content})


def read_evaluation(folder: Path) -> StoredEvaluation:
    path = folder / EVALUATION_FILE
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= EVALUATION_FORMAT:
            return StoredEvaluation.model_validate(stored)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path} is damaged, or is not from `paceline eval`. Move it away, and evaluate again."
        ) from None
    raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
