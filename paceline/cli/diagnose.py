"""The command that says what is wrong with a run."""

import json
import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING

from paceline.cli.common import Json, RunPath

if TYPE_CHECKING:
    from paceline.diagnosis.diagnosing import Diagnosis

_WIDTH = 100


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent="  ", break_on_hyphens=False
    )


def _paragraphs(diagnosis: "Diagnosis") -> list[str]:
    paragraphs, unchecked = [], defaultdict(list)
    for finding in diagnosis.findings:
        if finding["severity"] == "unchecked":
            unchecked[finding["advice"]].append(f"{finding['check']}: {finding['evidence']}")
            continue
        body = (_wrapped(text, "  ") for text in (finding["evidence"], f"Try: {finding['advice']}"))
        paragraphs.append(
            "\n".join([f"{finding['severity'].capitalize()}: {finding['check']}", *body])
        )
    paragraphs = paragraphs or [
        "The checks that could be made found no fault." if unchecked else "No fault was found."
    ]
    for advice, lacks in unchecked.items():
        lines = (_wrapped(text, "  ") for text in lacks)
        paragraphs.append("\n".join([_wrapped(f"Not checked. {advice}"), *lines]))
    if diagnosis.passed:
        paragraphs.append(_wrapped(f"Passed: {', '.join(diagnosis.passed)}"))
    return paragraphs


def diagnose(run: RunPath, as_json: Json = False) -> None:
    """Say what is wrong with a live or finished run, with the evidence and what to try."""
    from paceline.diagnosis.diagnosing import examine
    from paceline.diagnosis.history import History
    from paceline_services.records.directory import RunDirectory

    diagnosis = examine(History(RunDirectory(run)))
    print(
        json.dumps(diagnosis.findings, indent=2) if as_json else "\n\n".join(_paragraphs(diagnosis))
    )
