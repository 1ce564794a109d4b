"""A paper's paragraph on its experiments, written from what the runs recorded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from paceline.reports import citations, latex
from paceline.reports.citations import Work
from paceline.reports.findings import Findings
from paceline.reports.groups import Group
from paceline.reports.phrases import listed, short_count, span
from paceline.reports.runs import Result
from paceline_actors.distractor_names import NO_DISTRACTORS

_WORKFLOWS = {
    "train": "trained online",
    "pretrain": "pretrained on data",
    "imitate": "trained on demonstrations",
    "offline": "trained offline",
}
_TIME_UNITS = ((3600, "hours"), (60, "minutes"), (1, "seconds"))
_MOST_NAMED = 6
Piece = str | Work  # A work is printed as its name and its citation.


@dataclass(frozen=True)
class Paragraph:
    pieces: list[Piece]

    @property
    def text(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.name for piece in self.pieces)

    @property
    def keys(self) -> list[str]:
        return [key for piece in self.pieces if isinstance(piece, Work) for key in piece.keys]

    def latex(self) -> str:
        return "".join(map(_latex, self.pieces)).strip().replace(". ", ".\n") + "\n"


def _latex(piece: Piece) -> str:
    if isinstance(piece, str):  # `escape` drops the spaces at both ends.
        return latex.escape(f"x{piece}x")[1:-1]
    citation = rf"~\cite{{{','.join(piece.keys)}}}" if piece.keys else ""
    return latex.escape(piece.name) + citation


def _joined(items: Iterable[list[Piece]], last_word: str = " and ") -> Iterator[Piece]:
    items = list(items)
    for place, item in enumerate(items):
        yield from [", " if place < len(items) - 1 else last_word] * bool(place)
        yield from item


def _finished(group: Group) -> list[Result]:
    return [run for run in group.results if run.status == "finished"]


def _what_it_is(run: Result) -> tuple[Piece, ...]:
    agent, objectives = citations.agent_of(run), citations.objectives_of(run)
    pieces: list[Piece] = [agent or "an encoder"]
    if objectives:
        noun = " objective" + "s" * (len(objectives) > 1)
        pieces += [" with the ", *_joined([work] for work in objectives), noun]
    if run.settings.get("encoder") or run.settings.get("init_from"):
        pieces.append(", from pretrained weights")
    if run.workflow == "train" and run.settings.get("data.paths"):
        pieces.append(", with demonstrations in each batch")
    return tuple(pieces)


def _methods(groups: list[Group], findings: Findings) -> Iterator[Piece]:
    style, kinds = findings.style, defaultdict(list)
    for label in style.in_order(group.label for group in groups):
        for kind in {_what_it_is(_finished(g)[0]): None for g in groups if g.label == label}:
            kinds[kind].append(style.name(label))
    for kind, names in kinds.items():
        yield f"The method{'s' * (len(names) > 1)} {listed(names)} "
        yield from ["is " if len(names) == 1 else "are ", *kind, ". "]


def _tasks(groups: list[Group], findings: Findings) -> Iterator[Piece]:
    suites: dict[str, list[str]] = defaultdict(list)
    for task in findings.style.tasks_in_order(group.task for group in groups):
        suites[task.partition(":")[0]].append(findings.style.task_name(task))
    items: list[list[Piece]] = []
    for suite, names in suites.items():
        work = citations.SUITES.get(suite)
        items.append([listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} tasks"])
        items[-1] += [" from ", work] if work else []
    return _joined(items)


def _observation(run: Result) -> str:
    """Says only what the settings settle: what a user's own environment gives is not in them."""
    env = {key.removeprefix("env."): value for key, value in run.settings.items()}
    repeat = f"each action lasted {span([env['action_repeat']], 'frames')}"
    if env.get("pixels") is False:
        return f"the state and no image, and {repeat}"
    if run.task.startswith(("gym:", "robot:")):
        return f"a frame stack of {env['frame_stack']}, and {repeat}"
    shade = "grey" if env["grayscale"] else "colour"
    images = (
        f"{span([env['frame_stack']], f'{shade} images')} of {env['size']}×{env['size']} pixels"
    )
    extras = " with the body's own positions" * bool(env.get("proprio"))
    if env["distractors"] != NO_DISTRACTORS:
        extras += f", under Paceline's distractors ({env['distractors'].replace('+', ', ')})"
    return f"{images}{extras}, and {repeat}"


def _either(runs: list[Result], describe: Callable[[Result], str | None]) -> str:
    """Returns each different description of these runs, as alternatives."""
    return " or ".join(dict.fromkeys(filter(None, map(describe, runs))))


def _workflow(workflow: str, groups: list[Group], findings: Findings) -> Iterator[Piece]:
    runs = [run for group in groups for run in _finished(group)]
    unit, seeds = runs[0].unit, span((len(_finished(group)) for group in groups), "seeds")
    yield from _methods(groups, findings)
    labels, tasks = {group.label for group in groups}, {group.task for group in groups}
    yield f"{'Each' if len(labels) > 1 else 'It'} was {_WORKFLOWS[workflow]} on "
    yield "" if len(groups) == len(labels) * len(tasks) else "some or all of "
    yield from _tasks(groups, findings)
    yield f" for {span((run.settings[unit] for run in runs), unit)}, with {seeds}. "
    if not (scored := [run for run in runs if run.is_scored]):
        return
    first, *others = dict.fromkeys(map(_observation, scored))
    yield f"{'In some runs an' if others else 'An'} observation had {first}. "
    yield from (f"In others it had {other}. " for other in others)
    if ratios := [ratio for run in scored if (ratio := run.summary.get("samples_per_insert"))]:
        amount = " to ".join(dict.fromkeys(f"{ratio:.4g}" for ratio in (min(ratios), max(ratios))))
        yield f"The learner drew {amount} samples for each agent step after warm-up. "
    episodes = span((run.settings["eval.episodes"] for run in scored), "episodes")
    gaps = {int(run.curve[-1, 0] - run.curve[-2, 0]) for run in scored if len(run.curve) > 1}
    every = {run.settings[f"eval.every_{unit}"] for run in scored}
    often = f" every {' or '.join(map(short_count, sorted(every)))} {unit}" if gaps else ""
    yield (
        f"Policies were evaluated{often} on {episodes}. A run's score is its "
        f"{_either(scored, lambda run: f'mean {run.measure}')} at the last evaluation, and not at "
        "the best. "
    )


def _circumstances(findings: Findings) -> Iterator[Piece]:
    every = [run for group in findings.groups for run in group.results]
    runs = [run for run in every if run.status == "finished"]
    if lacking := len(every) - len(runs):
        yield f"Of {len(every)} runs, {lacking} failed or did not finish, and are not counted. "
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
    for workflow in ("pretrain", "train", "imitate", "offline"):
        groups = [g for g in findings.groups if _finished(g) and g.results[0].workflow == workflow]
        pieces += _workflow(workflow, groups, findings) if groups else []
    if findings.comparisons:
        scales = listed(comparison.scale for comparison in findings.comparisons.values())
        pieces += [
            f"Aggregates of the {scales} follow ",
            Work("Agarwal et al.", (citations.STATISTICS,)),
            ", but their 95% intervals are Student's, from a jackknife over the seeds of each "
            "task, and Wilson's for probabilities and profiles. ",
        ]
    pieces += _circumstances(findings)
    sources = [
        Work(credit.partition(",")[0], (key,))
        for credit, key in citations.CREDITS.items()
        if credit in credited
    ]
    if sources:
        pieces += ["Published scores are from ", *_joined([work] for work in sources), "."]
    return Paragraph(pieces)
