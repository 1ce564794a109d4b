"""The table of the settings with which the counted runs were really made."""

import textwrap
from collections import defaultdict
from typing import Any

from paceline.reports import latex
from paceline.reports.findings import Findings
from paceline.reports.groups import is_incidental
from paceline.reports.phrases import listed
from paceline.reports.print_tables.layout import PrintTable

_NAME = "hyperparameters"
_SAID_ELSEWHERE = ("task", "workflow", "data.sha256", "encoder/", "user_code.")
_LINE_CHARACTERS = (36, 30, 44)
_MOST_TASKS_NAMED = 3


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _users(own: dict[str, set[str]], every: dict[str, set[str]], findings: Findings) -> str:
    """Names the methods that have a value, and their tasks unless that is all of them."""
    style, by_tasks = findings.style, defaultdict(list)
    for label in style.in_order(own):
        names = [style.task_name(task) for task in style.tasks_in_order(own[label])]
        others = [style.task_name(task) for task in style.tasks_in_order(every[label] - own[label])]
        if not others:
            tasks = ""
        elif len(others) <= _MOST_TASKS_NAMED < len(names):
            tasks = f", except on {listed(others)}"
        else:
            tasks = f" on {listed(names)}"
        by_tasks[tasks].append(style.name(label))
    return "; ".join(
        ("all" if len(names) == len(every) else ", ".join(names)) + tasks
        for tasks, names in by_tasks.items()
    )


def _latex_lines(cells: list[str]) -> list[str]:
    """Wraps the cells here, so that the table's length in lines is known."""
    wrapped = [textwrap.wrap(c, width) for c, width in zip(cells, _LINE_CHARACTERS, strict=True)]
    return [
        latex.row(latex.escape(lines[n]) if n < len(lines) else "" for lines in wrapped)
        for n in range(max(map(len, wrapped)))
    ]


def hyperparameters(findings: Findings) -> PrintTable:
    """Lists each setting that could change a result, but for those that no run gives a value."""
    users: dict[str, dict[str, dict[str, set[str]]]] = defaultdict(dict)
    every: dict[str, set[str]] = defaultdict(set)
    for group in findings.groups:
        for run in [run for run in group.results if run.status == "finished"][:1]:
            every[group.label].add(group.task)
            for key, value in run.settings.items():
                if not (is_incidental(key) or key.startswith(_SAID_ELSEWHERE)):
                    of_value = users[key].setdefault(_shown(value), defaultdict(set))
                    of_value[group.label].add(group.task)
    caption = "The settings of the runs, under their names in Paceline. Unset ones are left out."
    table, body = PrintTable(["setting", "value", "used by"], caption=caption), []
    sections = list(dict.fromkeys(key.rpartition(".")[0] for key in users))
    for key in sorted(users, key=lambda key: sections.index(key.rpartition(".")[0])):
        values = {value: own for value, own in users[key].items() if value not in ("none", "")}
        for place, (value, own) in enumerate(values.items()):
            cells = [findings.style.setting_name(key), value, _users(own, every, findings)]
            table.rows.append([*cells])
            body += _latex_lines(["" if place else cells[0], *cells[1:]])
    if body:
        head = [latex.row(["Setting", "Value", "Used by"])]
        table.tex = latex.floating_table(_NAME, caption, "lll", head, body, is_wide=True)
    return table
