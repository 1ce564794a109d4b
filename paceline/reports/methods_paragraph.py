"""A paper's paragraph on its experiments, written from what the runs recorded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from paceline.reports import citations, latex, task_words
from paceline.reports.caveats import departures, uncounted, whose
from paceline.reports.citations import Piece, Words, Work
from paceline.reports.findings import Findings
from paceline.reports.groups import Group
from paceline.reports.phrases import capitalised, listed, shortly_listed, span
from paceline.reports.runs import Result
from paceline_base.names import fold_name

_WORKFLOWS = {
    "pretrain": "We pretrained ",
    "train": "Online, we trained ",
    "imitate": "On demonstrations, we trained ",
    "offline": "Offline, we trained ",
}
_TIME_UNITS = ((3600, "hours"), (60, "minutes"), (1, "seconds"))
_MOST_NAMED = 6


@dataclass(frozen=True)
class Paragraph:
    pieces: list[Piece]

    @property
    def text(self) -> str:
        return _plain(self.pieces).strip().replace("et al..", "et al.")

    @property
    def keys(self) -> list[str]:
        return [key for piece in self.pieces if isinstance(piece, Work) for key in piece.keys]

    def latex(self) -> str:
        return "".join(map(_latex, self.pieces)).strip().replace(". ", ".\n") + "\n"


def _plain(pieces: Iterable[Piece]) -> str:
    return "".join(piece if isinstance(piece, str) else piece.name for piece in pieces)


def _latex(piece: Piece) -> str:
    if isinstance(piece, str):  # `escape` drops the spaces at both ends.
        return latex.escape(f"x{piece}x")[1:-1]
    citation = rf"~\cite{{{','.join(piece.keys)}}}" if piece.keys else ""
    return latex.escape(piece.name) + citation


def _joined(items: Iterable[Iterable[Piece]]) -> Iterator[Piece]:
    """Yields "a, b and c", with semicolons if an item has a comma or an "and" of its own."""
    lists = [list(item) for item in items]
    is_nested = any(mark in _plain(item) for item in lists for mark in (", ", " and "))
    between, last = ("; ", "; and ") if is_nested else (", ", " and ")
    for place, item in enumerate(lists):
        yield from [between if place < len(lists) - 1 else last] * bool(place)
        yield from item


def _what_it_is(run: Result) -> Words:
    agent, objectives = citations.agent_of(run), citations.objectives_of(run)
    pieces: list[Piece] = [agent or "an encoder"]
    if objectives:
        noun = " objective" + "s" * (len(objectives) > 1)
        pieces += [" with the ", *_joined([work] for work in objectives), noun]
    if run.settings.get("encoder") or run.settings.get("init_from"):
        is_frozen = run.settings.get("agent.encoder_mode") == "frozen"
        pieces.append(
            " on a frozen pretrained encoder" if is_frozen else " from pretrained weights"
        )
    if run.workflow == "train" and run.settings.get("data.paths"):
        pieces.append(" with demonstrations in each batch")
    return tuple(pieces)


def _methods(groups: list[Group], findings: Findings) -> Iterator[Piece]:
    """Yields what each method is, with its name in the tables where that is another."""
    style, kinds = findings.style, defaultdict(list)
    for label in style.in_order(group.label for group in groups):
        for kind in {_what_it_is(g.finished[0]): None for g in groups if g.label == label}:
            kinds[kind].append(style.name(label))
    items = []
    for kind, names in kinds.items():
        if len(names) > _MOST_NAMED:
            items.append([*kind, f" (in {len(names)} variants)"])
        elif len(names) == 1 and fold_name(names[0]) == fold_name(_plain(kind)):
            items.append([*kind])
        else:
            items.append([*kind, f" (shown as {listed(names)})"])
    return _joined(items)


def _tasks(groups: list[Group], findings: Findings) -> Iterator[Piece]:
    suites: dict[str, list[str]] = defaultdict(list)
    for task in findings.style.tasks_in_order(group.task for group in groups):
        members = task.split(", ")  # A pretraining's task is the list of its data's tasks.
        for member in members:
            name = findings.style.task_name(member)
            suites[member.partition(":")[0]].append(
                name.partition(":")[2] if name == member and len(members) > 1 else name
            )
    items: list[list[Piece]] = []
    for suite, names in suites.items():
        work = citations.SUITES.get(suite)
        items.append([listed(names) if len(names) <= _MOST_NAMED else f"{len({*names})} tasks"])
        items[-1] += [" from ", work] if work else []
    return _joined(items)


def _where(own: list[Group], every: list[Group], findings: Findings) -> str:
    """Names some groups by their suite, their tasks or their methods, whichever sets them apart."""
    style, rest = findings.style, [group for group in every if all(group is not g for g in own)]
    tasks, labels = {group.task for group in own}, {group.label for group in own}
    suites = dict.fromkeys(group.task.partition(":")[0] for group in own)
    on = shortly_listed(map(style.task_name, style.tasks_in_order(tasks)), "tasks")
    who = shortly_listed(map(style.name, style.in_order(labels)), "methods")
    if suites.keys() <= citations.SUITES.keys() and not any(
        group.task.partition(":")[0] in suites for group in rest
    ):
        return f"on {listed(citations.SUITES[suite].name for suite in suites)}"
    if not any(group.task in tasks for group in rest):
        return f"on {on}"
    return f"for {who}" + f" on {on}" * any(group.label in labels for group in rest)


def _sentences(
    describe: Callable[[Group], Words], groups: list[Group], findings: Findings
) -> Iterator[Piece]:
    """Yields a sentence for each different description, which says of which runs it is true."""
    alike: dict[Words, list[Group]] = defaultdict(list)
    for group in groups:
        alike[describe(group)].append(group)
    for words, own in alike.items():
        if words and len(alike) > 1:
            yield from [f"{capitalised(_where(own, groups, findings))}, ", *words, ". "]
        elif words:
            yield from [capitalised(str(words[0])), *words[1:], ". "]


def _either(runs: list[Result], describe: Callable[[Result], str | None]) -> str:
    """Returns each different description of these runs, as alternatives."""
    return " or ".join(dict.fromkeys(filter(None, map(describe, runs))))


def _budget(group: Group) -> Words:
    run = group.finished[0]
    words = f"each run lasted {span([run.settings[run.unit]], run.unit)}"
    if amounts := [
        own.summary["data_episodes"] for own in group.finished if "data_episodes" in own.summary
    ]:
        words += f" on {span(amounts, 'episodes')} of data"
    if run.is_scored:
        every = span([run.settings[f"eval.every_{run.unit}"]], run.unit)
        often = f"every {every}" if len(run.curve) > 1 else "at its end"
        words += (
            f", and was evaluated {often} on {span([run.settings['eval.episodes']], 'episodes')}"
        )
    return (words,)


def _workflow(workflow: str, groups: list[Group], findings: Findings) -> Iterator[Piece]:
    runs = [run for group in groups for run in group.finished]
    seeds = span((len(group.finished) for group in groups), "seeds")
    labels, tasks = {group.label for group in groups}, {group.task for group in groups}
    yield _WORKFLOWS[workflow]
    yield from _methods(groups, findings)
    yield ". "
    yield (
        "The data came from "
        if workflow == "pretrain"
        else f"The task{'s were' if len(tasks) > 1 else ' was'} "
    )
    yield from _tasks(groups, findings)
    yield f", with {seeds}{' for each method' * (len(labels) > 1)}"
    yield f"{' on each task' * (len(tasks) > 1)}. "
    if len(groups) < len(labels) * len(tasks):
        yield "Not every method has finished runs on every task. "
    yield from _sentences(_budget, groups, findings)
    if workflow != "pretrain":
        for describe in (task_words.observation, task_words.atari_rules, task_words.units):
            yield from _sentences(describe, groups, findings)
    if not (scored := [run for run in runs if run.is_scored]):
        return
    if ratios := [ratio for run in scored if (ratio := run.summary.get("samples_per_insert"))]:
        amount = " to ".join(dict.fromkeys(f"{ratio:.4g}" for ratio in (min(ratios), max(ratios))))
        yield f"The learner drew {amount} samples for each agent step after warm-up. "
    measures = _either(scored, lambda run: run.measure.replace("return", "mean return"))
    yield f"A run's score is its {measures} at the last evaluation, and not at the best. "
    yield from _sentences(task_words.success_rule, [g for g in groups if g.scored], findings)


def _statistics(findings: Findings) -> Iterator[Piece]:
    if groups := [group for own in findings.comparisons.values() for group in own.all_groups]:
        yield from _sentences(task_words.normalisation, groups, findings)
        yield "Aggregates over tasks follow "
        yield Work("Agarwal et al.", (citations.STATISTICS,))
        yield (
            ", but their 95% intervals are Student's, from a jackknife over the seeds of each "
            "task, and Wilson's for probabilities and profiles. "
        )


def _circumstances(findings: Findings) -> Iterator[Piece]:
    every = [run for group in findings.groups for run in group.results]
    runs = [run for run in every if run.status == "finished"]
    if lacking := uncounted(findings.groups):
        yield (
            f"Of {span([len(every)], 'runs')}, {len(lacking)} failed or did not finish"
            f"{whose(findings, lacking)}, and {'is' if len(lacking) == 1 else 'are'} not counted. "
        )
    if text := departures(findings, findings.groups):
        yield f"{text.strip()} "
    if versions := sorted(
        {v for r in runs if (v := r.summary.get("versions", {}).get("paceline"))}
    ):
        yield f"The runs were made with Paceline {listed(versions)}"
        yield f", on {machines}. " if (machines := _either(runs, lambda r: r.machine)) else ". "
    if seconds := [run.summary["wall_seconds"] for run in runs if "wall_seconds" in run.summary]:
        middle = median(seconds)
        size, unit = next(pair for pair in _TIME_UNITS if middle >= 2 * pair[0] or pair[0] == 1)
        taken = f"{middle / size:.{0 if middle >= 10 * size else 1}f} {unit}"
        yield f"The median run took {taken}. "


def methods_paragraph(findings: Findings, credited: str) -> Paragraph:
    """Describes the finished runs. `credited` is the text that credits published scores."""
    pieces: list[Piece] = []
    for workflow in _WORKFLOWS:
        groups = [g for g in findings.groups if g.finished and g.results[0].workflow == workflow]
        pieces += _workflow(workflow, groups, findings) if groups else []
    pieces += [*_statistics(findings), *_circumstances(findings)]
    sources = [
        Work(credit.partition(",")[0], (key,))
        for credit, key in citations.CREDITS.items()
        if credit in credited
    ]
    if sources:
        pieces += ["Published scores are from ", *_joined([work] for work in sources), "."]
    return Paragraph(pieces)
