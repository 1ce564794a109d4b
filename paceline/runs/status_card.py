"""A run's status as a notebook shows it: in HTML, and in one line of plain text."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2

from paceline_services.records.directory import Status

# It needs no script, widget or style sheet, so every notebook viewer shows it.
_CARD = """\
<div>
<b>{{ title }}</b> {{ state }}<br>
{% if total %}<progress value="{{ done }}" max="{{ total }}" style="width: 24em"></progress>
{% endif %}{{ progress }}
<table>
{% for name, fact in facts.items() if fact %}\
<tr><th style="text-align: left">{{ name }}</th>\
<td style="text-align: left; white-space: pre-wrap"><code>{{ fact }}</code></td></tr>
{% endfor %}</table>
</div>"""
_TEMPLATE = jinja2.Template(_CARD, autoescape=True)
_SCORES = {  # The name and the format of each.
    "eval_return": ("Evaluation return", ",.4g"),
    "eval_success": ("Evaluation success", ".0%"),
    "held_out_loss": ("Held-out loss", ".4g"),
    "train_return": ("Training return", ",.4g"),
}


def _progress(status: Status) -> tuple[int, int, str]:
    """Returns how far the run is, how far it will go, and those two in words."""
    unit = status.get("curve_unit", "frames")
    done, total = status.get(unit) or 0, status.get(f"total_{unit}") or 0
    return done, total, f"{done:,}/{total:,} {unit}" if total else "no progress recorded"


def _scores(status: Status) -> dict[str, str]:
    known = {key: status[key] for key in _SCORES if status.get(key) is not None}
    return {
        _SCORES[key][0]: format(score, ",.0f" if abs(score) >= 1000 else _SCORES[key][1])
        for key, score in known.items()
    }


def describe_briefly(status: Status) -> str:
    score = [f"{name.lower()} {text}" for name, text in _scores(status).items()][:1]
    parts = [status.get("task"), status.get("status"), _progress(status)[2], *score]
    return ", ".join(map(str, filter(None, parts)))


def status_card(path: Path, status: Status) -> str:
    done, total, progress = _progress(status)
    unit = status.get("curve_unit", "frames")
    if seconds := status.get("wall_seconds"):
        progress += f" in {timedelta(seconds=round(seconds))}"
    if status.get("status") == "running" and (rate := status.get(f"{unit}_per_second")):
        left = timedelta(seconds=round(max(total - done, 0) / rate))
        progress += f", {rate:,.1f} a second, {left} left"
    facts = _scores(status) | {"Error": status.get("error"), "Folder": path}
    return _TEMPLATE.render(
        title=status.get("task", "Run"),
        state=status.get("status", ""),
        done=done,
        total=total,
        progress=progress,
        facts=facts,
    )


def is_in_kernel() -> bool:
    """Returns whether this process is a Jupyter kernel, whose output can be HTML."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class ProgressBar:
    """Shows a run's status as one output of the cell, which each new status replaces."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._output: Any = None

    def show(self, status: Status) -> None:
        forms = {
            "text/html": status_card(self._path, status),
            "text/plain": describe_briefly(status),
        }
        if self._output is None:
            display = sys.modules["IPython"].display.display
            self._output = display(forms, raw=True, display_id=True)
        else:
            self._output.update(forms, raw=True)
