"""The table of the settings with which the counted runs were really made."""

import textwrap
from collections import defaultdict
from typing import Any

from paceline.reports import latex
from paceline.reports.findings import Findings
from paceline.reports.groups import differing_keys, is_incidental
from paceline.reports.phrases import capitalised, listed, short_count
from paceline.reports.print_tables.layout import PrintTable, section_head
from paceline.reports.runs import declared_defaults
from paceline.reports.setting_names import PLUMBING, SECTIONS, applies, name_of

_NAME = "hyperparameters"
_CAPTION = (
    "The settings of the runs. Those that do not apply to a run are left out, and so are options "
    "that are off by default and that no run used."
)
_SAID_ELSEWHERE = ("task", "workflow", "data.sha256", "encoder/", "user_code.")
_LINE_CHARACTERS = (36, 30, 44)
_MOST_TASKS_NAMED = 3
_MOST_METHODS_NAMED = 8
Users = dict[str, set[str]]  # The tasks of each method.


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _printed(value: str) -> str:
    if value.isdecimal() and len(value) > 4:
        return short_count(int(value))
    return {"true": "yes", "false": "no"}.get(value, value)


def _users(own: Users, every: Users, findings: Findings, is_short: bool = False) -> str:
    """Names the methods that have a value, and their tasks unless that is all of them. The short
    form only counts the methods if they are many."""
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
    whos = {tasks: listed(names) for tasks, names in by_tasks.items()}
    for tasks, names in by_tasks.items():
        if len(names) == len(every):
            whos[tasks] = "all"
        elif is_short and len(names) > _MOST_METHODS_NAMED:
            whos[tasks] = f"{len(names)} methods"
    return "; ".join(who + tasks for tasks, who in whos.items())


def _latex_lines(cells: list[str]) -> list[str]:
    """Wraps the cells here, so that the table's length in lines is known."""
    wrapped = [textwrap.wrap(c, width) for c, width in zip(cells, _LINE_CHARACTERS, strict=False)]
    return [
        latex.row(latex.escape(lines[n]) if n < len(lines) else "" for lines in wrapped)
        for n in range(max(map(len, wrapped)))
    ]


def _settings_in_use(findings: Findings) -> dict[str, dict[str, Users]]:
    """Returns who used each value of each setting that a reader needs."""
    firsts = [(group, group.finished[0]) for group in findings.groups if group.finished]
    differing, worth_a_row = differing_keys(run for _, run in firsts), set()
    users: dict[str, dict[str, Users]] = defaultdict(dict)
    for group, run in firsts:
        defaults = declared_defaults(run.settings)
        for key, value in run.settings.items():
            is_hidden = is_incidental(key) or key.startswith(_SAID_ELSEWHERE)
            if is_hidden or _shown(value) in ("none", "") or not applies(key, run):
                continue
            users[key].setdefault(_shown(value), defaultdict(set))[group.label].add(group.task)
            is_off = not value and value == defaults.get(key)
            if key in differing if key.startswith(PLUMBING) else not is_off:
                worth_a_row.add(key)
    return {key: values for key, values in users.items() if key in worth_a_row}


def hyperparameters(findings: Findings) -> PrintTable:
    """Lists each setting that could have changed a result."""
    style, users = findings.style, _settings_in_use(findings)
    every: Users = defaultdict(set)
    for group in (group for group in findings.groups if group.finished):
        every[group.label].add(group.task)
    table = PrintTable(["setting", "value", "used by", "printed as"], caption=_CAPTION)
    by_section: dict[str, list[list[str]]] = {section: [] for section in SECTIONS}
    for key in sorted(users, key=lambda key: not key.endswith(".name")):
        name = capitalised(name_of(key, style, with_section=False))
        for place, (value, own) in enumerate(users[key].items()):
            table.rows.append([style.setting_name(key), value, _users(own, every, findings), name])
            rows = by_section.get(key.partition(".")[0], by_section[""])
            short_users = _users(own, every, findings, is_short=True)
            rows.append(["" if place else name, _printed(value), short_users])
    is_same_for_all = {row[2] for row in table.rows} == {"all"}
    titles = ["Setting", "Value"] if is_same_for_all else ["Setting", "Value", "Used by"]
    body: list[str] = []
    for section, rows in by_section.items():
        body += [section_head(SECTIONS[section], len(titles), is_first=not body)] * bool(rows)
        body += [line for cells in rows for line in _latex_lines(cells[: len(titles)])]
    if body:
        tabular = latex.Tabular("l" * len(titles), [latex.row(titles)], body)
        table.tex = latex.floating_table(_NAME, _CAPTION, [tabular], is_wide=len(titles) > 2)
    return table
