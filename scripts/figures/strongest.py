"""The tables of MR.Q, SAC, BTR and R2D2, and of the controls on SPR and BBF."""

from figures.markers import Rows, table
from figures.runs import each_and_mean, group, groups_in, late_scores, mean, minutes

_FIRST_TASKS_FIRST = [
    ("MR.Q", "cartpole_balance, pixels", "strongest-cartpole", "mrq", ",.0f"),
    ("MR.Q", "Catch", "strongest-catch", "mrq", ".0%"),
    ("SAC", "cartpole_balance, pixels", "strongest-cartpole", "sac", ",.0f"),
    ("SAC", "Pendulum, states", "sac-pendulum", "sac", ",.0f"),
    ("BTR", "Catch", "strongest-catch", "btr", ".0%"),
    ("BTR", "CartPole, states", "btr-pole", "btr", ",.0f"),
    ("R2D2", "Recall", "recall", "r2d2", ".0%"),
    ("R2D2", "Catch", "strongest-catch", "r2d2", ".0%"),
    ("Rainbow, with 32 frames", "Recall", "recall", "rainbow", ".0%"),
]
_CONTROLS = [
    ("Rainbow", "with SPR's augmentation", "rainbow-shifts"),
    ("SPR", "without shifts", "spr-no-shifts"),
    ("BBF", "without shifts", "bbf-no-shifts"),
    ("BBF", "without resets", "bbf-no-resets"),
    ("BBF", "without either", "bbf-neither"),
    ("BBF", "without either, and with a target that does not lag", "bbf-neither-no-lag"),
]
# By frames: the mean, the lowest and the highest of the authors' ten runs of cartpole_swingup,
# from `results/dmc_results.txt` of `facebookresearch/MRQ`, at `0f0ed0e45fb5`.
_PUBLISHED_MRQ = {30_000: "414 (200 to 605)", 40_000: "638 (450 to 816)"}


@table
def strongest() -> Rows:
    for name, task, folder, label, form in _FIRST_TASKS_FIRST:
        runs = (found := group(folder, label)).scored
        runner = "serial" if runs[0].settings["serial"] else "Ray"
        untrained = mean([run.curve[0, 2] for run in runs], form)
        scores = untrained, each_and_mean(found.scores, form), mean(late_scores(runs), form)
        yield name, task, f"{runs[0].curve[-1, 0] / 1000:.0f}k", runner, *scores, minutes(runs)


@table
def mrq_paper() -> Rows:
    (found,) = groups_in("mrq-paper")
    for frames, published in _PUBLISHED_MRQ.items():
        ours = [run.curve[run.curve[:, 0] == frames, 2][0] for run in found.scored]
        yield f"{frames:,}", each_and_mean(ours), published


@table
def catch_controls() -> Rows:
    for name, change, label in _CONTROLS:
        runs = (found := group("catch-controls", label)).scored
        yield name, change, each_and_mean(found.scores, ".0%"), mean(late_scores(runs), ".0%")


def figures() -> dict[str, object]:
    (found,) = groups_in("mrq-paper")
    return {"mrq_paper_score": mean(found.scores), "mrq_paper_minutes": minutes(found.scored)}
