"""Puts a report together, and writes it."""

import base64
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from paceline.reports import summaries
from paceline.reports.comparison import Comparison, compare, protocol_names
from paceline.reports.groups import Group, Protocol, by_protocol, group_results
from paceline.reports.plots import Plotter
from paceline.reports.reference import other_references_of, references_of
from paceline.reports.runs import Result, find_results, read_run
from paceline.reports.standing import standing, without_verdict
from paceline.reports.tables import Table, show
from paceline_base.errors import InputError
from paceline_base.names import counted, slug
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically

log = logging.getLogger(__name__)
_VIDEO_BYTES = 20 * 10**6
_OWN_FILES = ("tables/*.csv", "tables/*.md", "tables/*.tex", "plots/*.png")
_OWN_PAGE_MARK = b"default-src 'none'; img-src data:; media-src data:"
_OWN_NAME = re.compile(
    r"scores|(other-)?published|tasks|held-out|improvement|probes|settings|stages|runs"
    r"|aggregates(-\d+)?|profiles-\d+"
    r"|inherited|curves-.+|learned-.+"
)


@dataclass(frozen=True)
class Report:
    page: str
    tables: dict[str, Table]
    plots: dict[str, tuple[str, bytes]]  # By file name: the caption, and the PNG.
    warnings: list[str]


def _first_finished(groups: list[Group]) -> Iterator[tuple[Group, Result]]:
    for group in groups:
        if finished := group.scored or [r for r in group.results if r.status == "finished"]:
            yield group, finished[0]


def _videos(groups: list[Group], warnings: list[str]) -> dict[str, bytes]:
    videos, room, skipped = {}, _VIDEO_BYTES, 0
    for group, result in _first_finished(groups):
        last_mark = int(result.curve[-1, 0]) if result.is_scored else result.summary["updates"]
        path = RunDirectory(result.path).videos / f"{last_mark}.mp4"
        if path.is_file() and not path.is_symlink():
            if (size := path.stat().st_size) > room:
                skipped += 1
            else:
                videos[f"{group.task}, {group.label}, seed {result.seed}"] = path.read_bytes()
                room -= size
    if skipped:
        warnings.append(f"{skipped} videos are left out, to keep the page small.")
    return videos


def _plots(groups: list[Group], comparisons: list[Comparison]) -> dict[str, tuple[str, bytes]]:
    plotter, plots = Plotter([group.label for group in groups]), {}
    together: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in groups:
        if begun := [result for result in group.results if len(result.curve)]:
            together[group.task, begun[0].unit].append(group)
    for (task, unit), of_task in together.items():
        plots[slug(f"curves {task} {unit}")] = (task, plotter.curves(of_task))
    for number, comparison in enumerate(comparisons, 1):
        plots[f"aggregates-{number}"] = (comparison.name, plotter.aggregates(comparison))
        plots[f"profiles-{number}"] = (comparison.name, plotter.profiles(comparison))
    for group, result in _first_finished(groups):
        for path in sorted(RunDirectory(result.path).pictures.glob("*.png")):
            if not path.is_symlink():
                caption = f"{group.task}, {group.label}, seed {result.seed}: {path.stem}"
                name = slug(f"learned {len(plots)} {path.stem}")
                plots[name] = (caption, path.read_bytes())
    return plots


def _compare_all(
    protocols: dict[Protocol, list[Group]], names: dict[Protocol, str], warnings: list[str]
) -> list[Comparison]:
    if len(protocols) > 1:
        listed = "; ".join(names.values())
        warnings.append(
            f"These protocols differ, so they are neither pooled nor compared: {listed}."
        )
    comparisons = []
    for protocol, groups in protocols.items():
        if len(groups) > 1:
            found = compare(names[protocol], groups)
            comparisons += [found] if found else []
            if left_out := found.left_out if found else sorted({group.task for group in groups}):
                warnings.append(
                    f"Left out of the aggregates of {names[protocol]}, for want of a normalising "
                    f"scale or of some method's score: {', '.join(left_out)}."
                )
    return comparisons


def _caveats(result: Result) -> Iterator[str]:
    if result.status != "finished":
        yield f"is not counted ({': '.join(filter(None, (result.status, result.cause)))})"
    elif lost := result.summary.get("steps_lost"):
        yield f"lost {lost:,} steps to faults, and may have learned from that many more"
    for change in result.summary.get("user_code_changes", []):
        yield f"was resumed at update {change['update']:,} after an edit to {change['module']}"
    if result.extension_status:
        yield (
            f"is counted as it finished at {result.settings[result.unit]:,} {result.unit}, since "
            f"its extension is {result.extension_status}"
        )


def _build(results: list[Result], probes: list[dict[str, Any]], title: str) -> Report:
    groups = group_results(results)
    warnings = [
        f"{group.task}, {group.label}: seed {result.seed} {caveat}."
        for group in groups
        for result in group.results
        for caveat in _caveats(result)
    ]
    protocols = by_protocol(groups)
    names = protocol_names(list(protocols))
    comparisons = _compare_all(protocols, names, warnings)
    root = Path(os.path.commonpath([result.path.parent for result in results]))
    tables = {
        "scores": summaries.scores(groups, names),
        "published": standing([found for group in groups for found in references_of(group)]),
        "other-published": without_verdict(
            [found for group in groups for found in other_references_of(group)]
        ),
        "tasks": summaries.tasks(groups),
        "held-out": summaries.held_out(groups),
        "inherited": summaries.inherited(groups),
        "aggregates": summaries.aggregates(comparisons),
        "improvement": summaries.improvements(comparisons),
        "probes": summaries.probes(probes, root),
        "settings": summaries.settings(groups),
        "stages": summaries.stages(groups),
        "runs": summaries.runs(groups, root),
    }
    tables = {name: table for name, table in tables.items() if table.rows}
    plots, videos = _plots(groups, comparisons), _videos(groups, warnings)
    finished = sum(result.status == "finished" for result in results)
    machines = {
        ", ".join(
            filter(
                None,
                (f"{counted(hardware['cores'], 'core')} of {hardware['cpu']}", hardware["gpu"]),
            )
        )
        for result in results
        if (hardware := result.summary.get("hardware"))
    }
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    page = template.render(
        title=title,
        subtitle="; ".join([f"{finished} of {len(results)} runs finished", *sorted(machines)]),
        warnings=warnings,
        tables=tables,
        plots=plots,
        videos=videos,
        show=show,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    return Report(page, tables, plots, warnings)


def write_run_page(directory: RunDirectory, summary: dict[str, Any]) -> None:
    built = _build([read_run(directory.path, summary=summary)], [], directory.path.name)
    write_atomically(directory.report, built.page.encode(errors="replace"))


def report(*sources: str | os.PathLike[str], out: str | os.PathLike[str]) -> Report:
    """Writes a report on runs, as `paceline report` does.

    Args:
        *sources: Folders of runs, or folders that hold runs, such as a sweep's.
        out: The report's folder. An earlier report there is replaced.

    Returns:
        The report, with its `tables`, `plots` and `warnings`.
    """
    paths, folder = [Path(source).expanduser() for source in sources], RunDirectory(out)
    earlier = [file for pattern in _OWN_FILES for file in folder.path.glob(pattern)]
    is_ours = folder.report.is_file() and _OWN_PAGE_MARK in folder.report.read_bytes()
    if folder.path.is_file() or ((earlier or folder.report.exists()) and not is_ours):
        raise InputError(f"A report would overwrite files in {folder.path}. Choose another --out.")
    built = _build(*find_results(paths), ", ".join(path.resolve().name for path in paths))
    for warning in built.warnings:
        log.warning("%s", warning)
    files = {"report.html": built.page.encode(errors="replace")}
    files |= {f"plots/{name}.png": image for name, (_, image) in built.plots.items()}
    for name, table in built.tables.items():
        texts = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
        files |= {
            f"tables/{name}.{kind}": text.encode(errors="replace") for kind, text in texts.items()
        }
    for file in earlier:
        if _OWN_NAME.fullmatch(file.stem):
            file.unlink()
    for name, data in files.items():
        write_atomically(folder.path / name, data)
    return built
