"""The tables and figures of runs that learn online."""

from collections import Counter

import numpy as np

from figures.markers import RESULTS, Rows, each, table
from figures.runs import (
    curve_means,
    each_and_mean,
    group,
    groups_in,
    in_words,
    late_scores,
    mean,
    metrics,
    minutes,
    read_json,
)
from paceline.reports import statistics
from paceline.reports.intervals import estimate
from paceline.reports.published import normalise, published_beside
from paceline.reports.reference import BAND_PERCENTILES, Reference, references_of
from paceline.reports.runs import find_results, read_run
from paceline.reports.standing import standing

_STANDING = "percentile {our percentile:.0f}, which is {verdict} with those runs (p = {p:.2f})"
_CARTPOLE = [
    ("DrQ-v2", 1, "cartpole", "drqv2"),
    ("DrQ-v2", 4, "cartpole", "drqv2-4-actors"),
    ("DrQ-v2 with TACO", 1, "cartpole", "taco"),
    ("DrQ-v2 with fused TACO", 1, "fused-taco", "taco-fused"),
    ("DrQ-v2 with SimTPR", 1, "cartpole", "simtpr"),
    ("DrM", 1, "drm", "drm"),
    ("MR.Q", 1, "strongest-cartpole", "mrq"),
    ("MR.Q with TACO", 1, "strongest-cartpole", "mrq-taco"),
]


def _references(folder: str) -> list[Reference]:
    return [found for game in groups_in(folder) for found in references_of(game)]


def _standing(folder: str) -> list[dict]:
    """Returns a row for each task, and with several tasks one more for all together."""
    found = standing(_references(folder))
    return [dict(zip(found.columns, row, strict=True)) for row in found.rows]


def _band(scores: np.ndarray, form: str = ",.0f") -> str:
    return each(np.percentile(scores, BAND_PERCENTILES), form)


def _column(pattern: str, name: str = "episode_return") -> np.ndarray:
    return np.genfromtxt(RESULTS / pattern, delimiter=",", names=True)[name]


@table
def drqv2_paper() -> Rows:
    (reference,) = _references("drqv2-paper")
    runs = reference.group.scored
    for mark, frames in enumerate(runs[0].curve[:, 0].astype(int)):
        ours = each(run.curve[mark, 2] for run in runs)
        yield f"{frames:,}", f"**{ours}**", _band(reference.scores[frames])


@table
def cartpole() -> Rows:
    for name, actors, folder, label in _CARTPOLE:
        runs = (found := group(folder, label)).scored
        scores = each_and_mean(late_scores(runs)), each_and_mean(found.scores)
        training = mean([run.summary["train_return"] for run in runs])
        yield name, actors, *scores, mean(curve_means(runs)), training, minutes(runs)


@table
def cartpole_paths() -> Rows:
    cached = [read_run(RESULTS / f"frame-cache/demo-seed-{seed}") for seed in (21, 22)]
    yield "`make demo`: two actors, and every frame cached", "21, 22", each(late_scores(cached))
    compiled = [read_run(RESULTS / "compiled-demo")]
    yield "`--actors auto learner.compile=true`", 21, each(late_scores(compiled))


@table
def two_learners() -> Rows:
    for name, folder in [
        ("One learner", "one-learner"),
        ("Two learners", "learners-alone"),
        ("The inference server", "server-alone"),
        ("Both", "one-host"),
        ("Both, on two hosts", "two-hosts"),
    ]:
        runs = find_results([RESULTS / "two-learners" / folder])[0]
        by_seed = {run.seed: f"{run.late_score:.0f}" for run in runs}
        yield name, *(by_seed.get(seed, "") for seed in (1, 2, 3))


@table
def finger_spin() -> Rows:
    for name, label in (("None", "drqv2"), ("TACO", "taco"), ("SimTPR", "simtpr")):
        runs = (found := group("finger-spin", label)).scored
        yield name, each_and_mean(found.scores), mean(late_scores(runs)), mean(curve_means(runs))


def _atari_rows(folder: str) -> Rows:
    for reference, row in zip(_references(folder), _standing(folder), strict=False):
        (ours, theirs), runs = reference.both_sides(), reference.group.scored
        form = ".1f" if np.median(theirs) < 100 else ",.0f"
        scores = each_and_mean(ours, form) if len(ours) > 1 else f"**{each(ours, form)}**"
        beside = _band(theirs, form), f"{row['our percentile']:.0f}"
        ((_, van_hasselts),) = published_beside(runs[0])
        yield (
            row["task"].removeprefix("atari:"),
            scores,
            *beside,
            format(van_hasselts, form),
            minutes(runs),
        )


@table
def atari() -> Rows:
    return _atari_rows("atari")


@table
def five_games() -> Rows:
    return _atari_rows("der-five-games")


@table
def breakout() -> Rows:
    return _atari_rows("der-breakout-whole-screen")


@table
def five_games_normalised() -> Rows:
    for side, name in enumerate(("Ours", "Theirs")):
        references = _references("der-five-games")
        scores = [normalise(found.group.task, found.both_sides()[side]) for found in references]
        aggregates = (estimate(statistic, scores) for statistic in statistics.AGGREGATES.values())
        yield name, sum(map(len, scores)), *(in_words(found, ".3f") for found in aggregates)


@table
def priority_lag() -> Rows:
    for bound, method in (("0", "fresh"), ("64, the default", "bounded")):
        runs = [read_run(path) for path in sorted(RESULTS.glob(f"priority-lag/*/{method}/seed-*"))]
        yield bound, *(each_and_mean(of(runs), ".0%") for of in (late_scores, curve_means))


@table
def catch() -> Rows:
    for name in ("Rainbow", "SPR", "BBF"):
        runs = (found := group("catch", name.lower())).scored
        untrained = mean([run.curve[0, 2] for run in runs], ".0%")
        last = each_and_mean(found.scores, ".0%")
        yield name, untrained, last, mean(late_scores(runs), ".0%"), minutes(runs)


def figures() -> dict[str, object]:
    (paper,), (paper_row,) = _references("drqv2-paper"), _standing("drqv2-paper")
    late = {
        label: mean(late_scores(group(folder, label).scored)) for *_, folder, label in _CARTPOLE
    }
    one, four = (
        np.mean(curve_means(group("cartpole", n).scored)) for n in ("drqv2", "drqv2-4-actors")
    )
    (window_close,) = groups_in("metaworld")[0].scored
    last_imperfect = np.flatnonzero(window_close.curve[:, 2] < 1)[-1]
    (random,) = read_json("metaworld/random-policy.json")
    two_hosts = find_results([RESULTS / "two-learners/two-hosts"])[0]
    scores = Counter(_column("der-five-games/atari-MsPacman/seed-1/eval.csv"))
    ours, theirs = five_games_normalised()
    return {
        "paper_scores": " and ".join(f"{score:.0f}" for score in paper.group.scores),
        "paper_median": f"{np.median(paper.both_sides()[1]):.0f}",
        "paper_minutes": minutes(paper.group.scored),
        "paper_standing": _STANDING.format_map(paper_row),
        **{f"cartpole_{label.replace('-', '_')}": score for label, score in late.items()},
        "actor_counts_gap": f"{abs(four / one - 1):.0%}",
        "freeway_cached": "{:.1f} to {:.1f}".format(
            *read_run(RESULTS / "frame-cache/freeway-seed-2").curve[[0, -1], 2]
        ),
        "two_hosts_steps_lost": max(run.summary["steps_lost"] for run in two_hosts),
        "window_close_frames": f"{window_close.curve[last_imperfect + 1, 0] / 1000:.0f}k",
        "window_close_random": f"{random['success_rate']:.0%}",
        "atari_percentile": f"{_standing('atari')[-1]['our percentile']:.0f}",
        "five_games_percentile": f"{_standing('der-five-games')[-1]['our percentile']:.0f}",
        "five_games_iqm": ours[2],
        "published_iqm": theirs[2],
        "breakout_cropped": mean(
            next(g for g in groups_in("der-five-games") if "Breakout" in g.task).scores, ".1f"
        ),
        "breakout_padded": mean(groups_in("der-breakout-whole-screen")[0].scores, ".1f"),
        "kung_fu_gymnasium": mean(
            _column("der-five-games/atari-KungFuMaster/seed-1/gymnasium.csv")
        ),
        "repeated_games": sum(count for _, count in scores.most_common(4)),
        "priority_lag_updates": mean(
            metrics("priority-lag/*/bounded/seed-*", "priority_lag_updates")
        ),
    }
