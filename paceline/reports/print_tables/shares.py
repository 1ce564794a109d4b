"""The table of scores from data as percentages of the best online score, as the TACO papers give
those of offline RL and of few-shot cloning."""

from collections.abc import Iterator

from paceline.reports import latex, statistics
from paceline.reports.caveats import caveats
from paceline.reports.comparison import Comparison
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, protocol_of
from paceline.reports.intervals import estimate
from paceline.reports.phrases import budget_of, listed, seeds_of
from paceline.reports.print_tables import layout
from paceline.reports.published import widest
from paceline.reports.tables import known

_CELL_CHARACTERS = 12


def _environment(group: Group) -> tuple[str, ...]:
    protocol = protocol_of(group.scored[0])
    return group.task, *(f"{key}={value}" for key, value in protocol if key.startswith("env."))


def _best_online(findings: Findings, comparison: Comparison) -> dict[str, Group]:
    """Returns by task the online method with the best mean score in the same environment. A share
    of a score that is not positive would mean nothing, so such a task has none."""
    online = (g for g in findings.scored if g.scored[0].workflow == "train" and g.scores.mean() > 0)
    best = {_environment(group): group for group in sorted(online, key=lambda g: g.scores.mean())}
    from_data = (group for group in comparison.all_groups if group.scored[0].workflow != "train")
    return {group.task: best[key] for group in from_data if (key := _environment(group)) in best}


def _mean_share(groups: list[Group], best: dict[str, Group]) -> tuple[float, tuple[float, float]]:
    """Returns one method's mean percentage over some tasks, and the sides of its interval."""
    factors = [(group, 100 / best[group.task].scores.mean()) for group in groups]
    bounds = widest((factor * g.bounds[0], factor * g.bounds[1]) for g, factor in factors)
    found = estimate(statistics.mean, [factor * g.scores for g, factor in factors], bounds=bounds)
    return float(found.value), layout.sides(float(found.value), found.ends)


def share_tables(findings: Findings) -> Iterator[tuple[str, layout.PrintTable]]:
    style, comparisons = findings.style, findings.comparisons.values()
    found = [(own, best) for own in comparisons if (best := _best_online(findings, own))]
    for number, (comparison, best) in enumerate(found, 1):
        labels, tasks = style.in_order(comparison.groups), style.tasks_in_order(best)
        groups = [group for group in comparison.all_groups if group.task in best]
        rows = [(style.task_name(task), [task]) for task in tasks] + [("Mean", tasks)]
        shares = {
            (row, label): _mean_share([g for g in comparison.groups[label] if g.task in own], best)
            for row, own in rows
            for label in labels
        }
        caption = (
            f"The {groups[0].scored[0].measure} after {budget_of(groups)}, as "
            "a percentage of the best online method's mean on that task, which is that of "
            f"{listed(style.name(group.label) for group in best.values())}: the mean of "
            f"{seeds_of(groups)} ± the half-width of Student's 95% interval, which takes the "
            f"online score as exact.{layout.cut_note(reach for _, reach in shares.values())}"
            f"{caveats(findings, groups)}"
        )
        if left_out := [style.task_name(task) for task in comparison.tasks if task not in best]:
            caption += f" Left out, for want of a positive online score: {listed(left_out)}."
        table = layout.PrintTable(["row", "method", "percent", "spread"], caption=caption)
        name, body = numbered("shares", number), []
        for place, (row, _) in enumerate(rows):
            cells = [latex.escape(row)]
            for label in labels:
                value, reach = shares[row, label]
                cells.append(layout.with_spread(layout.number(value, 1), reach, 1, is_bold=False))
                table.rows.append([row, style.name(label), value, *known([max(reach)])])
            body.append("\\midrule\n" * (place == len(tasks)) + latex.row(cells))
        head = [latex.row(["Task", *(latex.escape(style.name(label)) for label in labels)])]
        characters = [max(_CELL_CHARACTERS, len(style.name(label))) for label in labels]
        characters.append(max(len(row) for row, _ in rows))
        tabular = latex.Tabular("l" + "c" * len(labels), head, body)
        table.tex = layout.as_float(style, name, caption, [tabular], characters)
        yield name, table
