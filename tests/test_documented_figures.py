"""The learning figures in the docs, computed again from the runs in results/."""

import json
from collections import Counter
from functools import cache

import numpy as np
import pytest
from documented import RESULTS, assert_row, assert_stated, each, text_of
from runs import eval_rows, metrics

from paceline.reports import statistics, summaries
from paceline.reports.groups import group_results
from paceline.reports.intervals import estimate
from paceline.reports.published import normalise, published_beside
from paceline.reports.reference import BAND_PERCENTILES, references_of
from paceline.reports.runs import find_results, read_run
from paceline.reports.standing import standing


@cache
def groups_in(folder):
    return group_results(find_results([RESULTS / folder])[0])


def group(folder, label, task=""):
    (found,) = [g for g in groups_in(folder) if g.label == label and g.task.endswith(task)]
    return found


def mean(values, form=",.0f"):
    return format(np.mean(values), form)


def each_and_mean(values, form=",.0f"):
    return f"{each(values, form)}: {mean(values, form)}"


def late(found):
    return [run.late_score for run in found.scored]


def curve_mean(found):
    return mean([summaries._area(run) for run in found.scored])


def minutes(runs):
    spent = [run.summary["wall_seconds"] / 60 for run in runs]
    return " to ".join(dict.fromkeys(f"{edge(spent):.0f}" for edge in (min, max)))


def cartpole_cells(found):
    scores = [each(late(found)), mean(late(found)), each(found.scores), mean(found.scores)]
    return [*scores, curve_mean(found), minutes(found.scored)]


def band(scores, form=",.0f"):
    return each(np.percentile(scores, BAND_PERCENTILES), form)


def with_interval(values, form):
    return estimate_in_words(estimate(statistics.mean, [np.array(values)]), form)


def estimate_in_words(found, form):
    if found.interval is None:
        return format(found.value, form)
    edges = " to ".join(format(edge, form) for edge in found.interval)
    return f"{found.value:{form}} ({edges})"


def references_in(folder):
    return [found for game in groups_in(folder) for found in references_of(game)]


def standing_rows(references):
    table = standing(references)
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def standing_in_words(row):
    return (
        f"at percentile {row['our percentile']:.0f}, "
        f"which is {row['verdict']} with those runs (p = {row['p']:.2f})"
    )


def test_drqv2_at_its_published_settings():
    (found,) = groups_in("drqv2-paper")
    (reference,) = references_of(found)
    assert reference.differences() == []
    for mark, frames in enumerate(found.scored[0].curve[:, 0].astype(int)):
        ours = [run.curve[mark, 2] for run in found.scored]
        assert_row(f"{frames:,}", each(ours), band(reference.scores[frames]))
    assert_stated(f"A run takes {minutes(found.scored)} minutes")
    (row,) = standing_rows([reference])
    assert_stated(f"a mean of {mean(ours)}, {standing_in_words(row)}")
    assert_stated("reaches {:.0f} and {:.0f} of 1,000".format(*ours), "README.md")
    assert_stated(f"median is {np.median(reference.scores[frames]):.0f}", "README.md")


def test_dopamines_settings():
    references = references_in("der-five-games")
    *rows, together = standing_rows(references)
    for reference, row in zip(references, rows, strict=True):
        assert reference.differences() == ["agent.encoder"]
        ours, theirs = reference.both_sides()
        form = ".1f" if np.median(theirs) < 100 else ",.0f"
        ((_, van_hasselts),) = published_beside(reference.group.scored[0])
        cells = [each(ours, form), mean(ours, form), band(theirs, form)]
        cells += [f"{row['our percentile']:.0f}", format(van_hasselts, form)]
        assert_row(row["task"].removeprefix("atari:"), *cells)
    assert together["verdict"] == "none: other settings"
    assert_stated(f"at percentile {together['our percentile']:.0f}.")
    runs = [run for reference in references for run in reference.group.scored]
    assert_stated(f"All {len(runs)} runs were scored")
    assert_stated(f"took {minutes(runs)} minutes")
    assert_stated(f"Over {len(runs)} runs on five Atari games", "README.md")
    assert_stated(f"at percentile {together['our percentile']:.0f} of", "README.md")
    (lowest,) = [row for row in rows if row["our mean"] < row["their 5%"]]
    assert_stated(f"On {lowest['task'].removeprefix('atari:')} it is below", "README.md")


@pytest.mark.parametrize(("side", "name"), [(0, "Ours"), (1, "Theirs")])
def test_dopamines_settings_over_all_games(side, name):
    scores = [
        normalise(reference.group.task, reference.both_sides()[side])
        for reference in references_in("der-five-games")
    ]
    iqm, *others = (
        estimate_in_words(estimate(statistic, scores), ".3f")
        for statistic in statistics.AGGREGATES.values()
    )
    assert_row(name, str(sum(map(len, scores))), iqm, *others)
    assert_stated(iqm, "README.md")


def test_breakout_on_the_whole_screen():
    (found,) = groups_in("der-breakout-whole-screen")
    assert references_of(found) == []
    (reference,) = [r for r in references_in("der-five-games") if r.group.task == found.task]
    _, theirs = reference.both_sides()
    reached = sum(score >= np.percentile(theirs, BAND_PERCENTILES[0]) for score in found.scores)
    assert_stated(f"{reached} of {len(found.scores)} reach their band")
    assert_stated(f"{each(found.scores, '.1f')}, a mean of {with_interval(found.scores, '.1f')}.")


def test_kung_fu_master_in_gymnasiums_wrappers():
    games = RESULTS / "der-five-games/atari-KungFuMaster/seed-1/gymnasium.csv"
    scores = np.genfromtxt(games, delimiter=",", names=True)["episode_return"]
    assert_stated(f"averages {mean(scores)} over {len(scores)} games")


def test_a_greedy_policy_repeats_itself():
    games = eval_rows(RESULTS / "der-five-games/atari-MsPacman/seed-1")
    commonest = Counter(game["episode_return"] for game in games).most_common(4)
    repeats = sum(count for _, count in commonest)
    assert_stated(f"{repeats} of MsPacman's ended on one of four scores")


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        (("None", "1"), "drqv2"),
        (("TACO", "1"), "taco"),
        (("SimTPR", "1"), "simtpr"),
        (("None", "4"), "drqv2-4-actors"),
    ],
)
def test_cartpole(cells, label):
    found = group("cartpole", label)
    assert_row(*cells, *cartpole_cells(found))
    assert_stated(f" {mean(late(found))}", "README.md")


def test_fused_taco():
    found = group("fused-taco", "taco-fused")
    assert_row("Fused TACO", "1", *cartpole_cells(found))


def test_cartpoles_training_episodes():
    labels = ("drqv2", "taco", "simtpr", "drqv2-4-actors")
    *first, last = (
        mean([run.summary["train_return"] for run in group("cartpole", label).scored])
        for label in labels
    )
    assert_stated(f"average {', '.join(first)} and {last}")


def test_cartpoles_runs_did_the_same_work_and_agree_across_actor_counts():
    runs = [run for found in groups_in("cartpole") for run in found.scored]
    ((updates, ratio),) = {(r.summary["updates"], r.summary["samples_per_insert"]) for r in runs}
    assert_stated(f"Every run made {updates:,} updates, at exactly its ratio of {ratio:g}")
    one, four = (int(curve_mean(group("cartpole", name))) for name in ("drqv2", "drqv2-4-actors"))
    assert_stated(f"the curve means agree within {abs(four / one - 1):.0%}")


def test_the_frame_cache():
    first, second = (read_run(RESULTS / f"frame-cache/demo-seed-{n}").late_score for n in (21, 22))
    assert_stated(f"score {first:.0f} and {second:.0f}")
    untrained, *_, last = read_run(RESULTS / "frame-cache/freeway-seed-2").curve[:, 2]
    assert_stated(f"from {untrained:.1f} to {last:.1f}")


@pytest.mark.parametrize(("bound", "method"), [("0", "fresh"), ("64, the default", "bounded")])
def test_stale_priorities(bound, method):
    runs = [read_run(path) for path in sorted(RESULTS.glob(f"priority-lag/*/{method}/seed-*"))]
    figures = [run.late_score for run in runs], [summaries._area(run) for run in runs]
    assert_row(bound, *(each_and_mean(values, ".0%") for values in figures))


def test_how_stale_the_priorities_were():
    rows = [row for run in RESULTS.glob("priority-lag/*/bounded/seed-*") for row in metrics(run)]
    lags = [lag for row in rows if (lag := row.get("priority_lag_updates")) is not None]
    assert max(lags) <= 64
    assert_stated(f"were {mean(lags)} updates old")


def test_the_compiled_demo():
    run = read_run(RESULTS / "compiled-demo")
    assert run.summary["update_path"] == "compiled"
    assert [count for _, count in run.summary["actors_by_frame"]] == [2, 1]
    assert_stated(f"scores {run.late_score:.0f} over its last three marks")


@pytest.mark.parametrize(
    ("name", "label"), [("None", "drqv2"), ("TACO", "taco"), ("SimTPR", "simtpr")]
)
def test_finger_spin(name, label):
    found = group("finger-spin", label)
    assert_row(name, each(found.scores), mean(found.scores), mean(late(found)), curve_mean(found))


def test_window_close():
    ((run,),) = [found.scored for found in groups_in("metaworld")]
    first_of_the_perfect = run.curve[np.flatnonzero(run.curve[:, 2] < 1)[-1] + 1, 0]
    episodes = run.settings["eval.episodes"]
    assert_stated(f"all {episodes} episodes at every mark from {first_of_the_perfect / 1000:.0f}k")
    random = json.loads((RESULTS / "metaworld/random-policy.json").read_text())
    assert_stated(f"in {random['success_rate'] * random['episodes']:.0f} of {random['episodes']}")


def test_atari():
    references = references_in("atari")
    *rows, together = standing_rows(references)
    for reference, row in zip(references, rows, strict=True):
        (run,), form = reference.group.scored, ",.1f" if "Freeway" in row["task"] else ",.0f"
        edges = each([row[f"their {name}"] for name in ("5%", "median", "95%")], form)
        ours = [f"{run.curve[0, 2]:.0f}", format(row["our mean"], form)]
        theirs = [edges, f"{row['our percentile']:.0f}", format(published_beside(run)[0][1], form)]
        assert_row(row["task"].removeprefix("atari:"), *ours, *theirs)
    assert together["verdict"] == "none: other settings"
    assert_stated(f"at percentile {together['our percentile']:.0f}.")
    assert_stated(minutes([reference.group.scored[0] for reference in references]))


@pytest.mark.parametrize(
    ("name", "method"),
    [("With decorrelation", "decorrelated"), ("Without", "plain"), ("Random", "plain")],
)
def test_simtprs_probes(name, method):
    files = sorted(RESULTS.glob(f"simtpr-rank/probes/*/{method}/*/probe.json"))
    probes = [json.loads(file.read_text()) for file in files]
    probes = [probe["random"] if name == "Random" else probe for probe in probes]
    encoders = RESULTS.glob(f"simtpr-rank/encoders/*/{method}/*/summary.json")
    cosines = [json.loads(file.read_text())["feature_similarity"] for file in encoders]
    cosine = [] if name == "Random" else [mean(cosines, ".3f")]
    assert_row(name, each_and_mean([probe["feature_rank"] for probe in probes]), *cosine)
    assert_row(
        *(each([probe[key] for probe in probes], ".2f") for key in ("reward_f1", "action_f1"))
    )


@pytest.mark.parametrize(
    ("name", "stage", "key", "form"),
    [
        ("Projector's rank, of 128", "probes", "feature_rank", ".0f"),
        ("Action F1", "probes", "action_f1", ".3f"),
        ("Action F1, standardised", "standardised-probes", "action_f1", ".3f"),
        ("Reward F1", "probes", "reward_f1", ".3f"),
        ("Reward AUC", "probes", "reward_auc", ".3f"),
    ],
)
def test_probes_after_pretraining_on_a_replay(name, stage, key, form):
    files = RESULTS.glob(f"simtpr-replay/{stage}/*/*/probe.json")
    trained = [json.loads(file.read_text()) for file in files]
    sides = (trained, [probe["random"] for probe in trained])
    assert_row(name, *(with_interval([probe[key] for probe in side], form) for side in sides))
    assert_stated(f"{trained[0]['repeated_share']:.0%} of the held-out states")


def test_fine_tuning_after_pretraining_on_a_replay():
    sides = [group("simtpr-replay", f"games/{label}") for label in ("pretrained", "scratch")]
    assert_row("Score after fine-tuning", *(with_interval(side.scores, ",.0f") for side in sides))
    training = ([run.summary["train_return"] for run in side.scored] for side in sides)
    assert_row("Last 20 training games", *(with_interval(returns, ",.0f") for returns in training))


@pytest.mark.parametrize("task", ["disassemble", "hand-insert"])
def test_few_shot(task):
    found = (group("few-shot", f"few-shot/{label}", task) for label in ("premier-taco", "scratch"))
    assert_row(f"`{task}`", *(each_and_mean(method.scores, ".0%") for method in found))


def test_few_shot_over_both_marks():
    found = (group("few-shot", f"few-shot/{m}", "disassemble") for m in ("premier-taco", "scratch"))
    pretrained, scratch = (mean([run.curve[-2:, 2] for run in f.scored], ".0%") for f in found)
    assert_stated(f"leads by only {pretrained} to {scratch}")


@pytest.mark.parametrize(
    ("name", "label"), [("BC", "bc"), ("TD3+BC", "td3bc"), ("TD3+BC with TACO", "td3bc+taco")]
)
def test_offline(name, label):
    found = group("offline", f"offline/{label}")
    ends = estimate(statistics.mean, [found.scores]).interval
    interval = " to ".join(f"{end:.0f}" for end in ends)
    scores = [each(found.scores), mean(found.scores), interval, mean(late(found))]
    assert_row(name, *scores, minutes(found.scored))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("Cloning", "cloning"),
        ("`bc-transformer`", "bc-transformer"),
        ("PRISE", "prise"),
        ("FLARE", "flare"),
        ("TraceVLA", "tracevla"),
    ],
)
def test_imitation(name, label):
    tasks = ("button-press-topdown", "coffee-push", "sweep-into", "box-close")
    groups = [group("imitation", f"policies/{label}", task) for task in tasks]
    overall = estimate(statistics.mean, [found.scores for found in groups])
    interval = " to ".join(f"{edge:.0%}" for edge in overall.interval)
    by_task = [each_and_mean(found.scores, ".0%") for found in groups]
    updates = groups[0].scored[0].summary["updates"]
    assert_row(name, *by_task, f"{overall.value:.0%}", interval, f"{updates:,}")
    assert_stated(f"in {overall.value:.0%}", "README.md")


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("One learner", "one-learner"),
        ("Two learners", "learners-alone"),
        ("The inference server", "server-alone"),
        ("Both", "one-host"),
        ("Both, on two hosts", "two-hosts"),
    ],
)
def test_two_learners(name, folder):
    cells = (
        text_of("docs/results.md")
        .partition("| Last three marks | Seed 1")[2]
        .partition(f"| {name} |")[2]
        .split("|")
    )
    runs = find_results([RESULTS / "two-learners" / folder])[0]
    assert [cells[run.seed - 1].strip() for run in runs] == [f"{r.late_score:.0f}" for r in runs]


def test_steps_lost_on_two_hosts():
    runs = find_results([RESULTS / "two-learners/two-hosts"])[0]
    assert_stated(f"lost at most {max(run.summary['steps_lost'] for run in runs)} steps")


def test_smolvlm():
    losses = [
        row["loss/action_tokens"]
        for row in metrics(RESULTS / "smolvlm")
        if "loss/action_tokens" in row
    ]
    assert_stated(f"from {losses[0]:.2f} to {losses[-1]:.2f} in 100 updates")


def test_drm():
    found = group("drm", "drm")
    assert_row("DrM", *cartpole_cells(found))


@pytest.mark.parametrize("name", ["Rainbow", "SPR", "BBF"])
def test_catch(name):
    found = group("catch", name.lower())
    untrained = mean([run.curve[0, 2] for run in found.scored], ".0%")
    scores = [untrained, each_and_mean(found.scores, ".0%"), mean(late(found), ".0%")]
    assert_row(name, *scores, minutes(found.scored))
