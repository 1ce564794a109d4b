"""Our runs among published ones."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from written_runs import columns, report_on, write_run

from paceline.reports import reference, statistics
from paceline.reports.published import normalise

KUNG_FU, CARTPOLE = "atari:KungFuMaster", "dmc:cartpole_balance"
RUNS = reference.published_runs()


def test_the_shipped_runs_have_the_iqms_that_their_page_gives():
    page = Path(reference.__file__).with_name("reference_runs").joinpath("README.md").read_text()
    stated = re.findall(r"^\| (\S+) \| [\d to]+ \| (\d\.\d+) \|", page, re.MULTILINE)
    games = [task for task in RUNS if task.startswith("atari:")]
    assert (len(stated), len(games), len(RUNS)) == (6, 26, 50)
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
