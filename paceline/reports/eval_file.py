"""Reads `eval.csv`, as a run writes it or as a spreadsheet saves it again."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from paceline_base.errors import InputError

REWRITE_ADVICE = "Restore it, or let `paceline resume` write it again from the last checkpoint."
COLUMNS = ("frame", "episode_return", "success", "wall_seconds")
Rows = list[tuple[int, dict[str, str]]]


class Evaluation(NamedTuple):
    """The means of one evaluation's episodes."""

    frame: int
    episode_return: float
    success: float | None
    wall_seconds: float
    returns: tuple[float, ...] = ()  # Of each episode.


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is damaged: {problem}. {REWRITE_ADVICE}")


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row under the file's header, with its line number."""
    lines = path.read_text("utf-8-sig").splitlines()
    titles = len(list(takewhile(lambda line: "episode_return" not in line.lower(), lines)))
    header = "".join(lines[titles:][:1]) or ","
    table = csv.reader(lines[titles:], delimiter=csv.Sniffer().sniff(header, ",;\t").delimiter)
    names = [name.strip().lower() for name in next(table, [])]
    if not all(names.count(column) == 1 for column in COLUMNS):
        raise _damaged(path, f"no line of it is the header {','.join(COLUMNS)}")
    for number, cells in enumerate(table, titles + 2):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise _damaged(path, f"line {number} has more cells than the header")
        if any(cell.strip() for cell in cells):
            yield number, dict(zip(names, map(str.strip, cells), strict=False))


def _with_decimal_points(path: Path, rows: Rows) -> Rows:
    """Turns decimal commas into points. A file with both marks groups digits, and is refused."""
    cells = [(line, name, row.get(name, "")) for line, row in rows for name in COLUMNS]
    with_comma, with_point = (next((c for c in cells if mark in c[2]), None) for mark in ",.")
    if with_comma and with_point:
        first, second = (
            f"on line {line}, {name} is {text[:40]!r}"
            for line, name, text in (with_comma, with_point)
        )
        raise InputError(
            f"{path} has no one decimal mark: {first}, and {second}. Save it without thousands "
            "separators."
        )
    return [(line, {k: text.replace(",", ".") for k, text in row.items()}) for line, row in rows]


def _number(path: Path, line: int, row: dict[str, str], column: str) -> float:
    text = row.get(column, "")
    try:
        value = float(text)
    except ValueError:
        problem = "not a plain number"
    else:
        if math.isfinite(value) and (column != "frame" or value.is_integer()):
            return value
        problem = "not a whole number" if math.isfinite(value) else "not finite"
    raise _damaged(path, f"on line {line}, {column} is {text[:40]!r}, which is {problem}")


def read_episodes(path: Path, needs_success: bool = False) -> list[dict[str, Any]]:
    """Returns the numbers of each episode by column, and its `task` if the run has several."""
    episodes = []
    try:
        rows = list(_rows(path)) if path.exists() else []
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8 ({error}). Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise _damaged(path, str(error)) from None
    for line, row in _with_decimal_points(path, rows):
        given = [name for name in COLUMNS if name != "success" or needs_success or row.get(name)]
        numbers: dict[str, Any] = {name: _number(path, line, row, name) for name in given}
        episodes.append(numbers | ({"task": row["task"]} if "task" in row else {}))
    return episodes


def read_marks(path: Path, needs_success: bool) -> list[Evaluation]:
    episodes: dict[int, list[dict[str, float]]] = defaultdict(list)
    for episode in read_episodes(path, needs_success):
        episodes[int(episode["frame"])].append(episode)
    return [
        Evaluation(
            frame,
            fmean(episode["episode_return"] for episode in at_frame),
            fmean(e.get("success", 0) for e in at_frame)
            if any("success" in e for e in at_frame)
            else None,
            at_frame[0]["wall_seconds"],
            tuple(episode["episode_return"] for episode in at_frame),
        )
        for frame, at_frame in sorted(episodes.items())
    ]
