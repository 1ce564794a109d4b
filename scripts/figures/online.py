"""The tables and figures of runs that learn online."""

import numpy as np

from figures.markers import RESULTS, Rows, each, span, table
from figures.runs import each_and_mean, group, groups_in, in_words, late_scores, mean, read_json
from paceline.reports import statistics
from paceline.reports.intervals import estimate
from paceline.reports.published import normalise
from paceline.reports.reference import BAND_PERCENTILES, Reference, references_of
from paceline.reports.runs import Result, read_run
from paceline.reports.standing import standing

# By frames: the mean, the lowest and the highest of the authors' ten runs of cartpole_swingup,
# from `results/dmc_results.txt` of `facebookresearch/MRQ`, at `0f0ed0e45fb5`.
_PUBLISHED_MRQ = {30_000: "mean 414 (200 to 605)", 40_000: "mean 638 (450 to 816)"}
_CARTPOLE = [
    ("DrQ-v2", "cartpole", "drqv2"),
    ("DrQ-v2, with 4 actors", "cartpole", "drqv2-4-actors"),
    ("DrQ-v2 with TACO", "cartpole", "taco"),
    ("DrQ-v2 with fused TACO", "fused-taco", "taco-fused"),
    ("DrQ-v2 with SimTPR", "cartpole", "simtpr"),
    ("DrM", "drm", "drm"),
    ("SAC", "strongest-cartpole", "sac"),
    ("MR.Q", "strongest-cartpole", "mrq"),
    ("MR.Q with TACO", "strongest-cartpole", "mrq-taco"),
]
_SMALL_TASKS = [
    ("MR.Q", "Catch", "strongest-catch", "mrq", ".0%"),
    ("BTR", "Catch", "strongest-catch", "btr", ".0%"),
    ("R2D2", "Catch", "strongest-catch", "r2d2", ".0%"),
    ("R2D2", "Recall", "recall", "r2d2", ".0%"),
    ("Rainbow, with 32 frames", "Recall", "recall", "rainbow", ".0%"),
    ("SAC", "Pendulum, from states", "sac-pendulum", "sac", ",.0f"),
    ("BTR", "CartPole, from states", "btr-pole", "btr", ",.0f"),
]
_CATCH = [
    ("Rainbow", "catch", "rainbow"),
    ("Rainbow with SPR's augmentation", "catch-controls", "rainbow-shifts"),
    ("SPR", "catch", "spr"),
    ("SPR without shifts", "catch-controls", "spr-no-shifts"),
    ("BBF", "catch", "bbf"),
    ("BBF without shifts", "catch-controls", "bbf-no-shifts"),
    ("BBF without resets", "catch-controls", "bbf-no-resets"),
    ("BBF without either", "catch-controls", "bbf-neither"),
    ("BBF without either, or a lagging target", "catch-controls", "bbf-neither-no-lag"),
]


def _references(folder: str) -> list[Reference]:
    return [found for game in groups_in(folder) for found in references_of(game)]


def _runs(pattern: str) -> list[Result]:
    return [read_run(path) for path in sorted(RESULTS.glob(pattern))]


def _scores_at(frames: int, runs: list[Result]) -> list[float]:
    return [run.curve[run.curve[:, 0] == frames, 2][0] for run in runs]


@table
def published_settings() -> Rows:
    (drqv2,), (mrq,) = _references("drqv2-paper"), groups_in("mrq-paper")
    for frames in (20_000, 40_000):
        theirs = drqv2.scores[frames]
        published = f"median {np.median(theirs):.0f} ({span((min(theirs), max(theirs)))})"
        ours = each_and_mean(_scores_at(frames, drqv2.group.scored))
        yield "DrQ-v2", f"{frames:,}", ours, published
    for frames, published in _PUBLISHED_MRQ.items():
        yield "MR.Q", f"{frames:,}", each_and_mean(_scores_at(frames, mrq.scored)), published


@table
def atari() -> Rows:
    for folder in ("atari", "der-five-games", "der-breakout-whole-screen"):
        found = standing(references := _references(folder))
        for reference, cells in zip(references, found.rows, strict=False):  # The last pools them.
            row = dict(zip(found.columns, cells, strict=True))
            ours, theirs = reference.both_sides()
            form = ".1f" if np.median(theirs) < 100 else ",.0f"
            scores = each_and_mean(ours, form) if len(ours) > 1 else each(ours, form)
            band = each(np.percentile(theirs, BAND_PERCENTILES), form)
            game = row["task"].removeprefix("atari:")
            yield f"`{folder}`", game, scores, band, f"{row['our percentile']:.0f}"


@table
def control() -> Rows:
    spinning = {found.label: found.scored for found in groups_in("finger-spin")}
    for name, folder, label in _CARTPOLE:
        spin = each_and_mean(late_scores(spinning[label])) if label in spinning else ""
        yield name, each_and_mean(late_scores(group(folder, label).scored)), spin


@table
def demo() -> Rows:
    for seed, seconds in np.loadtxt(RESULTS / "demo/times.csv", delimiter=",", skiprows=1):
        run = read_run(RESULTS / f"demo/seed-{seed:.0f}")
        yield f"{seed:.0f}", f"{run.curve[-1, 2]:.0f}", f"{seconds:.0f}"


@table
def small_tasks() -> Rows:
    (window_close,) = groups_in("metaworld")
    rows = [(name, task, group(*found), form) for name, task, *found, form in _SMALL_TASKS]
    rows.append(("DrQ-v2 with TACO", "Meta-World's `window-close`", window_close, ".0%"))
    for name, task, found, form in rows:
        untrained = mean([run.curve[0, 2] for run in found.scored], form)
        frames = f"{found.scored[0].curve[-1, 0] / 1000:.0f}k"
        last = (each_and_mean if len(found.scores) > 1 else each)(found.scores, form)
        yield name, task, frames, untrained, last


@table
def catch() -> Rows:
    for name, folder, label in _CATCH:
        yield name, each_and_mean(late_scores(group(folder, label).scored), ".0%")


@table
def priority_lag() -> Rows:
    for bound, method in (("0", "fresh"), ("64, the default", "bounded")):
        yield bound, each_and_mean(late_scores(_runs(f"priority-lag/*/{method}/seed-*")), ".0%")


def _five_games_iqm(side: int) -> str:
    references = _references("der-five-games")
    scores = [normalise(found.group.task, found.both_sides()[side]) for found in references]
    return in_words(estimate(statistics.AGGREGATES["IQM"], scores), ".3f")


def figures() -> dict[str, object]:
    (paper,) = _references("drqv2-paper")
    ours, theirs = paper.both_sides()
    file = RESULTS / "der-five-games/atari-KungFuMaster/seed-1/gymnasium.csv"
    games = np.genfromtxt(file, delimiter=",", names=True)
    (random,) = read_json("metaworld/random-policy.json")
    return {
        "paper_scores": " and ".join(f"{score:.0f}" for score in ours),
        "paper_median": f"{np.median(theirs):.0f}",
        "five_games_iqm": _five_games_iqm(0),
        "published_iqm": _five_games_iqm(1),
        "kung_fu_gymnasium": mean(games["episode_return"]),
        "window_close_random": f"{random['success_rate']:.0%}",
    }
