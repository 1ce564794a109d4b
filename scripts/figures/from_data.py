"""The tables and figures of runs that learn from data."""

from figures.markers import Rows, each, table
from figures.runs import (
    each_and_mean,
    group,
    in_words,
    late_scores,
    mean,
    mean_over_seeds,
    metrics,
    read_json,
)
from paceline.reports.groups import Group

_IMITATORS = {
    "cloning": "Cloning",
    "bc-transformer": "`bc-transformer`",
    "prise": "PRISE",
    "flare": "FLARE",
    "tracevla": "TraceVLA",
}
_IMITATED_TASKS = ("button-press-topdown", "coffee-push", "sweep-into", "box-close")


@table
def simtpr_rank() -> Rows:
    for name, method in (
        ("With decorrelation", "decorrelated"),
        ("Without", "plain"),
        ("Random", "plain"),
    ):
        probes = read_json(f"simtpr-rank/probes/*/{method}/*/probe.json")
        if name == "Random":
            probes = [probe["random"] for probe in probes]
        scores = (
            each([probe[key] for probe in probes], ".2f") for key in ("reward_f1", "action_f1")
        )
        yield name, each_and_mean([probe["feature_rank"] for probe in probes]), *scores


@table
def simtpr_replay() -> Rows:
    for name, stage, key, form in [
        ("Projector's rank, of 128", "probes", "feature_rank", ".0f"),
        ("Action F1", "probes", "action_f1", ".3f"),
        ("Action F1, standardised", "standardised-probes", "action_f1", ".3f"),
        ("Reward F1", "probes", "reward_f1", ".3f"),
        ("Reward AUC", "probes", "reward_auc", ".3f"),
    ]:
        probes = read_json(f"simtpr-replay/{stage}/*/*/probe.json")
        sides = ([probe[key] for probe in probes], [probe["random"][key] for probe in probes])
        bounds = (0, 128 if key == "feature_rank" else 1)
        yield name, *(in_words(mean_over_seeds(side, bounds=bounds), form) for side in sides)
    groups = [group("simtpr-replay", f"games/{label}") for label in ("pretrained", "scratch")]
    for name, key in (
        ("Score after fine-tuning", "eval_return"),
        ("Last 20 training games", "train_return"),
    ):
        by_side = ([run.summary[key] for run in found.scored] for found in groups)
        yield name, *(in_words(mean_over_seeds(side), ",.0f") for side in by_side)


def _few_shot(task: str) -> list[Group]:
    return [group("few-shot", f"few-shot/{label}", task) for label in ("premier-taco", "scratch")]


@table
def few_shot() -> Rows:
    for task in ("disassemble", "hand-insert"):
        yield f"`{task}`", *(each_and_mean(found.scores, ".0%") for found in _few_shot(task))


def _imitated(label: str) -> list[Group]:
    return [group("imitation", f"policies/{label}", task) for task in _IMITATED_TASKS]


@table
def imitation() -> Rows:
    for label, name in _IMITATORS.items():
        by_task = [found.scores for found in _imitated(label)]
        updates = _imitated(label)[0].scored[0].summary["updates"]
        overall = in_words(mean_over_seeds(*by_task, bounds=(0, 1)), ".0%")
        yield name, *(each_and_mean(scores, ".0%") for scores in by_task), overall, f"{updates:,}"


@table
def offline() -> Rows:
    for name, label in (("BC", "bc"), ("TD3+BC", "td3bc"), ("TD3+BC with TACO", "td3bc+taco")):
        runs = (found := group("offline", f"offline/{label}")).scored
        yield name, each_and_mean(found.scores), mean(late_scores(runs))


def figures() -> dict[str, object]:
    probe = read_json("simtpr-replay/probes/*/*/probe.json")[0]
    losses = metrics("smolvlm", "loss/action_tokens")
    return {
        "repeated_states": f"{probe['repeated_share']:.0%}",
        "smolvlm_losses": f"{losses[0]:.2f} to {losses[-1]:.2f}",
    }
