"""The model card beside finished weights. It is made of what their file holds, and their score."""

import json
import logging
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import yaml

from paceline.settings.reading import flatten
from paceline.settings.trust import names_of_code
from paceline_base.names import counted
from paceline_services.planning.experience import Experience
from paceline_services.records.card_file import write_card
from paceline_services.records.directory import RunDirectory

log = logging.getLogger(__name__)
_ADDRESS = "hf://OWNER/NAME"
_METRICS = {
    "eval_return": ("mean_reward", "Mean return"),
    "eval_success": ("success_rate", "Success rate"),
    "held_out_loss": ("held_out_loss", "Held-out loss"),
}


def _code(text: str) -> str:
    """Returns a Markdown code span that no text can leave."""
    return "`{}`".format(re.sub(r"[`\s]+", " ", text).strip())


def _block(text: str) -> str:
    """Returns an indented code block, which has no fence that the text could close."""
    return textwrap.indent(text.strip(), "    ")


def _metadata(agent: str, task: str | None, scores: Mapping[str, float]) -> dict[str, Any]:
    """Returns the front matter, in the hub's own keys."""
    kind = "reinforcement-learning"
    tags = ["paceline", kind, *filter(None, [task and task.partition(":")[0]])]
    metadata = {"library_name": "paceline", "pipeline_tag": kind, "tags": tags}
    if not scores:
        return metadata
    metrics = [
        {"type": _METRICS[key][0], "name": _METRICS[key][1], "value": value}
        for key, value in scores.items()
    ]
    result = {"task": {"type": kind}, "dataset": {"name": task, "type": task}, "metrics": metrics}
    return metadata | {"model-index": [{"name": agent, "results": [result]}]}


def _experience_text(experience: Experience) -> str:
    amounts = (
        f"{experience.frames:,} simulator frames and {experience.data_steps:,} steps of datasets, "
        f"in {experience.updates:,} updates"
    )
    if experience.episodes is None:
        return f"Not all that these weights learned from is known. It is at least {amounts}."
    return f"These weights learned from {amounts}, counting every run that had a part in them."


def _usage(task: str | None, needs_trust: bool) -> list[str]:
    flag, argument = (" --trust", ", trust=True") if needs_trust else ("", "")
    lines = [f"paceline train TASK --encoder {_ADDRESS}{flag}"]
    python = (
        f'import paceline\n\npolicy = paceline.load_policy("{_ADDRESS}"{argument})\n'
        f'env = paceline.make_env("{_ADDRESS}"{argument})\naction = policy(env.reset()[0])'
    )
    has_simulator = task is not None and not task.startswith("robot:")
    if has_simulator:
        lines.insert(0, f"paceline eval {_ADDRESS}{flag}")
    elif task:
        python = python.rpartition("\nenv = ")[0]
    return [
        f"`{_ADDRESS}` stands for this repository. The path of the weights can stand in its place.",
        *(["From Python:", _block(python)] if task else []),
        *("From a shell:", _block("\n".join(lines))),
        *["It names code to import, so it needs `trust`. Read that code first."] * needs_trust,
    ]


def write_model_card(folder: Path, summary: Mapping[str, Any], origin: str = "") -> None:
    """Writes README.md beside the folder's policy or encoder, unless the user has one there.

    Args:
        folder: A run's folder, or that of imported weights.
        summary: The run's summary. A run that is not finished gets no card.
        origin: A sentence on where the weights came from, if not from a run.
    """
    directory = RunDirectory(folder)
    file = directory.policy if directory.policy.is_file() else directory.encoder
    if summary.get("status", "finished") != "finished" or not file.is_file():
        return
    with safetensors.safe_open(file, "numpy") as tensors:
        header = tensors.metadata()
    if "agent_withheld" not in header:  # Before format 4, a header may hold private settings.
        return
    agent, settings = json.loads(header["agent"]), json.loads(header.get("settings", "{}"))
    withheld = json.loads(header["agent_withheld"]) + settings.pop("withheld", [])
    shown = {key: settings[key] for key in settings if key != "format"} | {"agent": agent}
    task = settings.get("task")
    scores = {key: summary[key] for key in _METRICS if task and summary.get(key) is not None}
    what = f"A {_code(agent['name'])} policy for {_code(task)}" if task else "A pretrained encoder"
    parts = [
        f"---\n{yaml.safe_dump(_metadata(agent['name'], task, scores), sort_keys=False)}---",
        f"# {what}",
        origin or "It was trained with Paceline.",
        _experience_text(Experience.from_json(json.loads(header["experience"]))),
    ]
    if scores:
        played = f"{counted(settings['eval']['episodes'], 'evaluation episode')} of each task"
        parts += [
            "## Score",
            f"`{file.name}` holds the last weights of a single run. They were scored on "
            f"{'held-out episodes' if 'held_out_loss' in scores else played}.",
            "\n".join(f"- {_METRICS[key][1]}: {value:.6g}" for key, value in scores.items()),
        ]
    parts += ["## Use", *_usage(task, bool(names_of_code(flatten(shown, str(file)))))]
    parts += ["## Settings", _block(yaml.safe_dump(shown, sort_keys=False))]
    if withheld:
        parts.append(f"Left out, as local paths or secrets: {', '.join(map(_code, withheld))}.")
    try:
        write_card(folder, "\n\n".join(parts) + "\n\n")
    except OSError as error:
        log.warning("The weights are saved, but their model card could not be written: %s", error)
