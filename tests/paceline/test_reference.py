"""Our runs among published ones."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from written_runs import columns, report_on, write_run

from paceline.reports import reference, statistics
from paceline.reports.published import normalise
from paceline_actors.tasks import TASK_SETS

KUNG_FU, CARTPOLE = "atari:KungFuMaster", "dmc:cartpole_balance"
RUNS = reference.published_runs()


def test_the_shipped_runs_have_the_iqms_that_their_page_gives():
    page = Path(reference.__file__).with_name("reference_runs").joinpath("README.md").read_text()
    stated = re.findall(r"^\| (\S+) \| [\d to]+ \| (\d\.\d+) \|", page, re.MULTILINE)
    games = [task for task in RUNS if "DER" in RUNS[task]]
    assert (len(stated), len(games), sum("DrQ-v2" in runs for runs in RUNS.values())) == (6, 26, 32)
    for method, iqm in stated:
        scores = np.concatenate([normalise(game, RUNS[game][method][400_000]) for game in games])
        assert stats.trim_mean(scores, 0.25) == pytest.approx(float(iqm), abs=6e-4), method


@pytest.mark.parametrize(("ours", "theirs", "shift"), [(1, 100, 1), (3, 10, 1.5), (5, 14, -1)])
def test_the_rank_test_is_mann_and_whitneys(ours, theirs, shift):
    rng = np.random.default_rng(0)
    first, second = rng.normal(shift, 1, ours), rng.normal(0, 1, theirs)
    expected = stats.mannwhitneyu(first, second, method="exact").pvalue
    extreme = stats.mannwhitneyu(first + 100, second, method="exact").pvalue
    assert statistics.rank_test([first], [second]) == pytest.approx((expected, extreme), rel=0.15)


def test_published_runs_are_seldom_called_unlike_their_own_siblings():
    """Freeway's scores are full of ties."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(60):
        sides = [rng.permutation(RUNS[g]["BBF-RR2"][400_000]) for g in ("atari:Freeway", KUNG_FU)]
        p_values.append(statistics.rank_test([s[:3] for s in sides], [s[3:] for s in sides])[0])
    assert np.mean(np.less(p_values, 0.05)) < 0.12 and 0.4 < np.mean(p_values) < 0.65


def test_a_run_gets_its_percentile_its_band_and_what_differs(tmp_path):
    write_run(tmp_path / "a", KUNG_FU, 1, [0, 2580])
    (row,) = report_on(tmp_path)[1]["published"]
    assert (row["published"], row["verdict"]) == (
        "DER (Agarwal et al., 2021)",
        "none: other settings",
    )
    figures = [float(row[name]) for name in ("our percentile", "their 5%", "their 95%")]
    assert figures == pytest.approx([12, 1481, 13_367], abs=0.6)
    assert {"agent.n_step", "agent.encoder"} < set(row["our settings differ in"].split(", "))


def test_runs_that_are_each_ordinary_can_be_low_together(tmp_path):
    for game in (KUNG_FU, "atari:Qbert", "atari:Alien"):
        low = np.percentile(RUNS[game]["DER"][400_000], 10)
        write_run(tmp_path / game, game, 1, [0, low], preset="dopamine-der")
    rows = report_on(tmp_path)[1]["published"]
    assert columns(rows, "verdict", "our settings differ in") == [
        *[("consistent", "")] * 3,
        ("below them", ""),
    ]
    assert rows[-1]["task"] == "all 3 tasks"


@pytest.mark.parametrize(
    ("seeds", "later", "verdict"),
    [(1, [], "too few runs to tell"), (2, [], "above them"), (2, [5], "none: not the last mark")],
)
def test_curves_are_compared_at_the_last_mark_that_both_have(seeds, later, verdict, tmp_path):
    for seed in range(seeds):
        scores = [0, 1, 2, 3, 1000, *later]
        write_run(tmp_path / f"{seed}", CARTPOLE, seed, scores, frames=10_000 * (len(scores) - 1))
    built, tables = report_on(tmp_path)
    assert columns(tables["published"], "frames", "our mean", "verdict") == [
        ("40000", "1000.0", verdict)
    ]
    assert "Yarats et al." in built.page


@pytest.mark.parametrize(
    ("options", "methods"),
    [
        ({"agent": "spr"}, ["SPR"]),
        ({"agent": "bbf"}, ["BBF-RR2", "BBF-RR8"]),
        ({"aux": "taco"}, ["DER"]),
        ({"env.protocol": "sticky"}, []),
        ({"env.size": 48}, []),
        ({"frames": "200k"}, []),
        ({"encoder": "/some/pretrained/run"}, []),
    ],
)
def test_only_runs_of_the_same_protocol_are_compared(options, methods, tmp_path):
    write_run(tmp_path / "a", KUNG_FU, 1, [0, 2580], **options)
    rows = report_on(tmp_path)[1].get("published", [])
    assert [row["published"].split()[0] for row in rows] == methods


def test_a_run_from_before_a_setting_existed_is_a_seed_like_any_other(tmp_path):
    for seed in (1, 2):
        config = write_run(tmp_path / f"{seed}", KUNG_FU, seed, [0, 9], aux="taco") / "config.yaml"
    older, removed = re.subn(
        r"  (shared_hidden|actor_priorities|fused): .*\n", "", config.read_text()
    )
    config.write_text(older)
    assert (removed, report_on(tmp_path)[1]["published"][0]["our runs"]) == (3, "2")


def test_the_strongest_methods_runs_have_their_published_means():
    shared = (
        "acrobot_swingup cartpole_swingup_sparse cheetah_run finger_turn_easy finger_turn_hard "
    )
    shared += "quadruped_run quadruped_walk reacher_easy reacher_hard walker_run"
    means = {"DreamerV3": 753, "XQC": 668, "TD-MPC2": 643, "DrM": 609, "DrQ-v2": 579}
    for method, mean in means.items():
        scores = [RUNS[f"dmc:{task}"][method][10**6].mean() for task in shared.split()]
        assert np.mean(scores) == pytest.approx(mean, abs=0.6), method
    debiased = [runs["DR.Q"][10**6].mean() for runs in RUNS.values() if "DR.Q" in runs]
    assert (len(debiased), round(np.mean(debiased))) == (12, 501)
    assert not any("MR.Q" in runs for runs in RUNS.values())  # Their licence is non-commercial.


def test_all_57_games_are_human_normalised():
    games = TASK_SETS["set:atari-57"]
    assert len(games) == 57 and all("DreamerV3-200M" in RUNS[game] for game in games)
    assert all(normalise(game, np.zeros(1)) is not None for game in games)
    assert normalise("atari:Skiing", np.array([-17098.1, -4336.9])) == pytest.approx([0, 1])
    assert normalise("atari:Tetris", np.zeros(1)) is None


def test_dr_q_gets_a_verdict_and_other_protocols_only_say_what_differs(tmp_path):
    for seed in range(3):
        options = {"agent": "mrq", "agent.debiased": True, "agent.encoder": "mrq-cropped"}
        write_run(tmp_path / f"{seed}", "dmc:walker_run", seed, [0, 100 + seed], **options)
    built, tables = report_on(tmp_path)
    assert columns(tables["published"], "published", "verdict", "our settings differ in") == [
        ("DR.Q (Lyu et al., 2026)", "below them", "")
    ]
    assert not {"verdict", "p", "our percentile"} & tables["other-published"][0].keys()
    differences = dict(columns(tables["other-published"], "published", "the protocols differ"))
    assert differences["DrQ-v2 (Yarats et al., 2022)"] == ""
    assert differences["DreamerV3 (Hafner et al., DreamerV3)"] == (
        "env.size is 84, and theirs 64; their scores appear to be of training episodes"
    )
    assert "not stated" in differences["DrM (from Kim et al., FlashSAC)"]
    assert "Beside other published runs" in built.page


def test_mrqs_400k_frames_of_atari_are_not_judged_as_atari_100k(tmp_path):
    write_run(tmp_path / "a", KUNG_FU, 1, [0, 2580], agent="mrq", frames="400k")
    tables = report_on(tmp_path)[1]
    assert not tables.get("published")
    differences = dict(columns(tables["other-published"], "published", "the protocols differ"))
    assert differences["SPR (Agarwal et al., 2021)"] == "env.protocol is mrq, and theirs atari100k"
