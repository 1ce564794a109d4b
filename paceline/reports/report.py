"""Puts a report together, and writes it."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paceline.reports import citations, for_print, summaries
from paceline.reports.caveats import warnings_of
from paceline.reports.figures.sheet import PrintFigure
from paceline.reports.findings import Findings
from paceline.reports.folder import PAGE, ReportFolder
from paceline.reports.generalisation import find_gaps, gap_table
from paceline.reports.groups import Group, group_results
from paceline.reports.methods_paragraph import methods_paragraph
from paceline.reports.plots import plot_curves
from paceline.reports.preview import preview
from paceline.reports.reference import other_references_of, references_of
from paceline.reports.rendering import render_page
from paceline.reports.runs import Result, find_results, read_run
from paceline.reports.standing import standing, without_verdict
from paceline.reports.style import Style, find_name
from paceline.reports.tables import Table
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_base.section import parse_number
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically

log = logging.getLogger(__name__)
_VIDEO_BYTES = 20 * 10**6
_MOST_MARKS = 20


@dataclass
class Report:
    """A report as it was written.

    Attributes:
        tables: Each table, by the stem of its files.
        plots: The caption and the PNG of each of the page's pictures, by the stem of its file.
        warnings: What a reader must know to trust the rest.
        figures: Each figure for print, by the stem of its files.
        methods: The methods paragraph, as plain text.
        page: The HTML of `report.html`.
    """

    tables: dict[str, Table]
    plots: dict[str, tuple[str, bytes]]
    warnings: list[str]
    figures: dict[str, PrintFigure] = field(default_factory=dict)
    methods: str = ""
    page: str = ""


def _first_finished(groups: list[Group]) -> Iterator[tuple[Group, Result]]:
    for group in groups:
        if finished := group.scored or group.finished:
            yield group, finished[0]


def _title(group: Group, style: Style) -> str:
    return f"{style.given_task_name(group.task)}, {style.name(group.label)}"


def _videos(findings: Findings, warnings: list[str]) -> dict[str, bytes]:
    videos, room, skipped = {}, _VIDEO_BYTES, 0
    for group, result in _first_finished(findings.groups):
        path = RunDirectory(result.path).videos / f"{result.summary.get('eval_frame')}.mp4"
        if path.is_file() and not path.is_symlink():
            if (size := path.stat().st_size) > room:
                skipped += 1
            else:
                videos[f"{_title(group, findings.style)}, seed {result.seed}"] = path.read_bytes()
                room -= size
    if skipped:
        warnings.append(f"{skipped} videos are left out, to keep the page small.")
    return videos


def _plots(findings: Findings) -> dict[str, tuple[str, bytes]]:
    groups, plots = findings.groups, {}
    together: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in groups:
        if begun := [result for result in group.results if len(result.curve)]:
            together[group.task, begun[0].unit].append(group)
    for (task, unit), of_task in together.items():
        plots[slug(f"curves {task} {unit}")] = (task, plot_curves(of_task, findings.style))
    for group, result in _first_finished(groups):
        for path in sorted(RunDirectory(result.path).pictures.glob("*.png")):
            if not path.is_symlink():
                caption = f"{_title(group, findings.style)}, seed {result.seed}: {path.stem}"
                name = slug(f"learned {len(plots)} {path.stem}")
                plots[name] = (caption, path.read_bytes())
    return plots


def _protocol_warnings(findings: Findings) -> Iterator[str]:
    names = findings.protocol_names
    if len(names) > 1:
        listed = "; ".join(names.values())
        yield f"These protocols differ, so they are neither pooled nor compared: {listed}."
    for protocol, groups in findings.protocols.items():
        found = findings.comparisons.get(protocol)
        left_out = found.left_out if found else sorted({group.task for group in groups})
        if left_out and len(groups) > 1:
            yield (
                f"Left out of the aggregates of {names[protocol]}, for want of a normalising "
                f"scale or of some method's score: {', '.join(left_out)}."
            )


def _findings(results: list[Result], style_file: Path | None = None) -> Findings:
    groups = group_results(results)
    style = Style((g.label for g in groups), (g.task for g in groups), style_file)
    tasks = style.tasks_in_order(group.task for group in groups)
    labels = style.in_order(group.label for group in groups)
    groups.sort(key=lambda group: (tasks.index(group.task), labels.index(group.label)))
    return Findings(groups, style)


def _with_baseline(findings: Findings, baseline: str) -> Findings:
    style = findings.style
    labels = style.in_order(group.label for group in findings.scored)
    spellings = {style.name(label): label for label in labels} | {label: label for label in labels}
    findings = replace(findings, baseline=find_name(baseline, spellings, "The baseline"))
    if not findings.gains:
        raise InputError(
            f"No other method has a score on a task of {baseline}, with its budget and env "
            "settings. Choose another --baseline, or add such runs."
        )
    return findings


def _read_marks(at: str | int | Sequence[str | int]) -> list[int]:
    words = (
        at.replace(",", " ").split() if isinstance(at, str) else [at] if isinstance(at, int) else at
    )
    marks = []
    for word in map(str, words):
        try:
            mark = parse_number(word)
        except ValueError:
            mark = -1
        if not isinstance(mark, int) or mark < 0 or word.startswith("00"):
            raise InputError(
                f"--at {at} should be counts with commas between them and none within, such as "
                "100k,500k."
            )
        marks.append(mark)
    if len(marks) > _MOST_MARKS:
        raise InputError(f"--at has {len(marks)} marks, and takes up to {_MOST_MARKS}. Give fewer.")
    return sorted({*marks})


def _build(findings: Findings) -> Report:
    """Makes what every page has, a run's own too."""
    groups, comparisons, style = findings.groups, [*findings.comparisons.values()], findings.style
    warnings = [
        f"{_title(group, style)}: seed {result.seed} {caveat}."
        for group in groups
        for result in group.results
        for caveat in warnings_of(result)
    ]
    warnings += _protocol_warnings(findings)
    root = Path(os.path.commonpath([run.path.parent for g in groups for run in g.results]))
    tables = {
        "scores": summaries.scores(groups, findings.protocol_names),
        "published": standing([found for group in groups for found in references_of(group)]),
        "other-published": without_verdict(
            [found for group in groups for found in other_references_of(group)]
        ),
        "generalisation": gap_table(findings.gaps),
        "tasks": summaries.tasks(groups),
        "held-out": summaries.held_out(groups),
        "inherited": summaries.inherited(groups),
        "aggregates": summaries.aggregates(comparisons),
        "improvement": summaries.improvements(comparisons, findings.baseline),
        "probes": summaries.probes(findings.probes, root),
        "settings": summaries.settings(groups, style),
        "stages": summaries.stages(groups),
        "runs": summaries.runs(groups, root),
    }
    named = {name: style.renamed(own) for name, own in tables.items() if own.rows}
    return Report(named, _plots(findings), warnings)


def _page(built: Report, findings: Findings, title: str) -> str:
    results = [result for group in findings.groups for result in group.results]
    finished = sum(result.status == "finished" for result in results)
    machines = sorted({result.machine for result in results if result.machine})
    return render_page(
        "reports/page.html",
        title=title,
        subtitle="; ".join([f"{finished} of {len(results)} runs finished", *machines]),
        videos=_videos(findings, built.warnings),
        **vars(built),
    )


def write_run_page(
    directory: RunDirectory,
    summary: dict[str, Any],
    tables: dict[str, Table] | None = None,
    plots: dict[str, tuple[str, bytes]] | None = None,
) -> None:
    """Writes a run's own page, with these tables and plots beside those of every report."""
    findings = _findings([read_run(directory.path, summary=summary)])
    built = _build(findings)
    built.tables |= tables or {}
    built.plots |= plots or {}
    page = _page(built, findings, directory.path.name)
    write_atomically(directory.report, page.encode(errors="replace"))


def _files(built: Report) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {
        f"plots/{name}.png": png for name, (_, png) in built.plots.items()
    }
    for name, table in built.tables.items():
        forms = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
        files |= {f"tables/{name}.{suffix}": text for suffix, text in forms.items()}
    for figure in built.figures.values():
        files |= figure.files()
    return files | {PAGE: built.page}


def report(
    *sources: str | os.PathLike[str],
    out: str | os.PathLike[str],
    at: str | int | Sequence[str | int] = (),
    baseline: str | None = None,
    style: str | os.PathLike[str] | None = None,
) -> Report:
    """Writes a report on runs, as `paceline report` does.

    Args:
        *sources: Folders of runs, or folders that hold runs, such as a sweep's.
        out: The report's folder. An earlier report there is replaced.
        at: Marks at which to give the table of results too, such as `["100k", 500_000]`.
        baseline: The method over which to give each other's gain, and its frames to match it.
        style: A YAML file of the names, the order, the colours and the sizes for print.

    Returns:
        The report, with its `tables`, `figures`, `plots`, `methods` and `warnings`.
    """
    paths, marks = [Path(source).expanduser() for source in sources], _read_marks(at)
    folder = ReportFolder(Path(out).expanduser())
    results, probes = find_results(paths)
    findings = _findings(results, None if style is None else Path(style).expanduser())
    gaps, left_out = find_gaps(paths, findings.groups)
    findings = replace(findings, probes=probes, gaps=gaps)
    findings = findings if baseline is None else _with_baseline(findings, baseline)
    earlier = {mark: findings.at(mark) for mark in marks}  # A refusal comes before the slow work.
    built = _build(findings)
    crediting = [built.tables.get(name) for name in ("scores", "published", "other-published")]
    built.tables |= (printed := for_print.print_tables(findings, earlier))
    methods = methods_paragraph(findings, "".join(table.csv() for table in crediting if table))
    built.figures, built.methods = for_print.draw_figures(findings), methods.text
    built.warnings += [*left_out, *findings.style.warnings, *for_print.unprintable_names(findings)]
    built.page = _page(built, findings, ", ".join(path.resolve().name for path in paths))
    for warning in built.warnings:
        log.warning("%s", warning)
    document = preview(findings.style, [*built.figures.values()], [*printed], bool(methods.keys))
    texts = {"methods.tex": methods.latex(), "references.bib": citations.bibliography(methods.keys)}
    folder.replace_with(_files(built) | texts | {"preview.tex": document})
    return built
