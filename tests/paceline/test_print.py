"""A report's parts for a paper: their numbers, their statistics, and that real LaTeX takes them."""

import csv
import re
import subprocess
from itertools import product

import numpy as np
import pytest
from scipy import stats
from written_runs import columns, write_run

import paceline
from paceline.reports import citations, latex, statistics
from paceline.reports.figures.sheet import printing
from paceline.reports.figures.swept_settings import swept_settings
from paceline.reports.findings import Findings
from paceline.reports.groups import group_results
from paceline.reports.intervals import difference_interval, half_width
from paceline.reports.published import _PAPERS
from paceline.reports.published_methods import METHODS
from paceline.reports.reference import published_runs
from paceline.reports.runs import find_results
from paceline.reports.significance import shown_to_be_best
from paceline.reports.style import COLOURS, Style
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES

WALKER, HOPPER = "dmc:walker_run", "dmc:hopper_hop"
HOSTILE = r"_\input{x}$\frac$ 5% &#~^<a>|é α--"
SCORES = {  # Each seed's at 0, 500k and 1M frames.
    (WALKER, "none"): [[0, 100, 200], [0, 110, 210], [0, 120, 220]],
    (WALKER, "simtpr"): [[0, 300, 500], [0, 310, 520], [0, 320, 540]],
    (HOPPER, "none"): [[0, 10, 40], [0, 20, 50], [0, 30, 90]],
    (HOPPER, "simtpr"): [[0, 70, 30], [0, 80, 60], [0, 90, 81]],
}


def run_program(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def compiled_text(folder, name="preview"):
    tex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
    for words in (tex, ["bibtex", name], tex, tex):
        log = run_program(*words, cwd=folder)
    assert not re.search("undefined|too large|Missing character", log)
    return " ".join(run_program("pdftotext", "-raw", f"{name}.pdf", "-", cwd=folder).split())


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for (task, aux), seeds in SCORES.items():
        for seed, curve in enumerate(seeds):
            write_run(folder / f"{task[4:]}-{aux}-{seed}", task, seed, curve, aux=aux, frames="1M")
    return folder


@pytest.fixture(scope="module")
def out(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (style := folder / "style.yaml").write_text(
        f"methods:\n  drqv2+simtpr: {{name: '{HOSTILE}', color: teal}}\n  DrQv2: DrQ-v2\n"
        f"tasks: [{WALKER}]\ncolumn_inches: 3.3\npage-inches: 7\nwidths: {{curves: page}}\n"
    )
    built = paceline.report(runs, out=folder, at="500k", baseline="drq-v2", style=style)
    assert built.warnings == []
    return folder


def test_latex_compiles_every_part_and_names_stay_text(out):
    text = compiled_text(out)
    assert "Return after 500k frames: the mean of 3 seeds" in text
    assert "Walker Run 520 ± 50 210 ± 25" in re.sub(r" ?± ?", " ± ", text)
    assert text.count(r"\input{x}$\frac$ 5% &#") > 10
    assert "Mastering visual continuous control" in text and "Rainbow" not in text


def test_figures_are_vectors_at_their_width_with_embedded_truetype_fonts(out):
    widths = dict.fromkeys(["aggregate-frames", "aggregate-time", "profiles", "improvement"], 3.3)
    widths |= {"gain": 3.3, "task-scores": 3.3, "curves": 7, "aggregates": 7}
    assert {file.stem for file in out.glob("figures/*.pdf")} == widths.keys()
    for name, inches in widths.items():
        file = f"figures/{name}.pdf"
        size = re.search(r"Page size: +([\d.]+)", run_program("pdfinfo", file, cwd=out))
        assert float(size[1]) == pytest.approx(72 * inches)
        fonts = run_program("pdffonts", file, cwd=out).splitlines()[2:]
        assert fonts and all(re.search(r"TrueType +\S+ +yes", font) for font in fonts)
        assert len(run_program("pdfimages", "-list", file, cwd=out).splitlines()) == 2
        assert rows_of(out / f"figures/{name}.csv")


def test_the_figures_data_are_the_seeds_means_and_intervals(out):
    curves = rows_of(out / "figures/curves.csv")
    assert columns(curves[:4], "panel", "method", "x", "y") == [
        ("Walker Run", HOSTILE, "0.0", "0.0"),
        ("Walker Run", HOSTILE, "500000.0", "310.0"),
        ("Walker Run", HOSTILE, "1000000.0", "520.0"),
        ("Walker Run", "DrQ-v2", "0.0", "0.0"),
    ]
    expected = stats.t.interval(0.95, 2, 520, stats.sem([500, 520, 540]))
    assert [float(curves[2][end]) for end in ("low", "high")] == pytest.approx(expected)
    last = rows_of(out / "figures/aggregate-time.csv")[-1]
    assert float(last["y"]) == pytest.approx(
        stats.trim_mean([200, 210, 220, 40, 50, 90], 0.25) / 1e3
    )
    assert (last["x is"], float(last["x"])) == ("Wall time (minutes)", pytest.approx(1000 / 60))
    assert columns(rows_of(out / "figures/improvement.csv"), "method") == [(HOSTILE,)]


def test_tables_at_each_mark_are_bold_only_where_a_test_tells_methods_apart(out):
    def cells(name):
        return {
            (r["row"], r["method"]): (float(r["value"]), r["bold"]) for r in rows_of(out / name)
        }

    last, earlier = cells("tables/results.csv"), cells("tables/results-at-500k.csv")
    assert (last["Walker Run", HOSTILE], last["Walker Run", "DrQ-v2"]) == (
        (520, "yes"),
        (210, "no"),
    )
    assert (last["Hopper Hop", HOSTILE], last["Hopper Hop", "DrQ-v2"]) == ((57, "no"), (60, "no"))
    assert earlier["Hopper Hop", HOSTILE] == (80, "yes")
    assert earlier["Mean", "DrQ-v2"] == (pytest.approx(0.065), "no")
    assert (
        r"Walker Run & $\mathbf{520} \pm 50$ & $210 \pm 25$"
        in (out / "tables/results.tex").read_text()
    )


def test_the_gain_is_welchs_and_a_curve_must_stay_above_the_baseline_to_match_it(out):
    walker, hopper, aggregate = rows_of(out / "tables/gain.csv")
    welch = stats.ttest_ind([500, 520, 540], [200, 210, 220], equal_var=False).confidence_interval()
    assert [float(walker[key]) for key in ("gain", "95% low", "95% high")] == pytest.approx(
        [310, *welch]
    )
    names = ("row", "frames to match", "baseline's frames")
    assert columns([walker, hopper, aggregate], *names) == [
        ("Walker Run", "500000", "1000000"),
        ("Hopper Hop", "", "1000000"),  # It passed the baseline at 500k, and fell back.
        ("IQM", "500000", "1000000"),
    ]


def test_the_pages_tables_have_the_styles_names(out):
    for name in ("scores", "aggregates", "improvement", "runs"):
        assert {row["method"] for row in rows_of(out / f"tables/{name}.csv")} & {HOSTILE}
    assert "drqv2+simtpr" not in (out / "report.html").read_text()


def test_the_methods_paragraph_and_the_settings_say_what_ran(out):
    text = (out / "methods.tex").read_text()
    for words in (
        r"with the SimTPR~\cite{lee2023simtpr} objective",
        r"Walker Run and Hopper Hop from the DeepMind Control Suite~\cite{tassa2018dmc}, with 3 "
        "seeds",
        "Each run lasted 1M frames",
        "Returns are normalised by dividing them by 1,000",
        r"3 colour images of 84$\times$84 pixels, and each action lasted 2 frames",
        r"Published scores are from",
    ):
        assert words in text
    settings = columns(rows_of(out / "tables/hyperparameters.csv"), "setting", "value", "used by")
    assert len(settings) < 50 and "env.bddl_instruction" not in {key for key, *_ in settings}
    printed = (out / "tables/hyperparameters.tex").read_text()
    assert "Image size in pixels & 84" in printed and not re.search(r"(env|agent|aux)\.", printed)
    assert {("env.size", "84", "all"), ("aux.name", "simtpr", HOSTILE)} <= {*settings}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "600k"}, "no evaluation at 600,000 frames.*500,000 and 1,000,000"),
        ({"at": "500,000"}, "commas between them and none within"),
        ({"at": ["half"]}, "such as 100k,500k"),
        ({"baseline": "drqv3"}, r"'drqv3' is not in this report, which has .*Did you mean drqv2\?"),
        ({"style": "methods:\n  drqv2:\n    colour: #112233"}, "in quotes"),
        ({"style": "methods: {drqv2: 1.10}"}, "needs quotes"),
        ({"style": "methods: {drqv2: drqv2+simtpr}"}, "would both be named"),
        ({"style": "colum_inches: 3"}, "style.yaml: Unknown key colum_inches. Did you mean"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message, runs, tmp_path):
    if "style" in options:
        (file := tmp_path / "style.yaml").write_text(options["style"])
        options = {"style": file}
    with pytest.raises(paceline.InputError, match=message):
        paceline.report(runs, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def published_scores(rng, seeds):
    scores = published_runs()[f"atari:{rng.choice(['Breakout', 'Boxing', 'Freeway', 'Qbert'])}"]
    return [rng.choice(scores["SPR"][400_000], count) for count in seeds]


def learn_or_fail(rng, seeds):
    return [np.abs(rng.normal(800 * (rng.random(count) < 0.5), 20)) for count in seeds]


def normal_scores(rng, seeds):
    return [rng.normal(size=count) for count in seeds]


@pytest.mark.parametrize("draw", [published_scores, learn_or_fail, normal_scores])
@pytest.mark.parametrize("seeds", [(2, 10), (3, 3), (3,) * 5])
def test_equal_methods_get_bold_type_at_most_one_time_in_twenty(draw, seeds):
    rng = np.random.default_rng(0)
    rows = ({n: [own] for n, own in enumerate(draw(rng, seeds))} for _ in range(400))
    assert np.mean([bool(shown_to_be_best(statistics.mean, row)) for row in rows]) <= 0.05


@pytest.mark.parametrize(
    ("methods", "bold"),
    [
        ({"a": [9, 10, 11], "b": [8, 10, 11], "c": [0, 1, 2]}, {"a", "b"}),
        ({"a": [10], "b": [0, 1, 2]}, set()),
        ({"a": [1] * 3, "b": [0] * 3}, set()),  # Three seeds of each can do that by luck.
        ({"a": [800, 820, 810], "b": [400, 420, 410], "c": [0] * 3}, {"a"}),
        ({"a": [800, 820, 810], "b": [400, 420, 410], "c": [0]}, {"a"}),
        ({"a": [800, 820, 810], "b": [400, 420, 410], "c": [0, 0, 300], "d": [0, 5]}, {"a"}),
        ({"a": [800, 820, 810], "b": [400, 420, 410], "c": [900]}, set()),
        ({"a": [800, 820, 810], "b": [400, 420, 410], "c": [805]}, set()),
        ({"a": [800, 820], "b": [0, 5]}, set()),
        ({"a": [1] * 5, "b": [0] * 5}, {"a"}),
    ],
)
def test_bold_type_needs_evidence(methods, bold):
    scores = {name: [np.array(own, float)] for name, own in methods.items()}
    assert shown_to_be_best(statistics.mean, scores) == bold


def test_spreads_are_scipys():
    scores = np.array([1.0, 4, 9, 11])
    assert half_width(scores, "standard-error") == pytest.approx(stats.sem(scores))
    assert half_width(scores, "standard-deviation") == pytest.approx(stats.tstd(scores))
    assert difference_interval(statistics.mean, [scores], [scores[:1]]) is None


def swept(folder):
    groups = group_results(find_results([folder])[0])
    style = Style([g.label for g in groups], [g.task for g in groups])
    with printing(style):
        return {figure.name: figure for figure in swept_settings(Findings(groups, style))}


def test_a_swept_setting_gets_a_line_for_each_kind_of_method(tmp_path):
    for task in (WALKER, HOPPER):
        for aux in ("none", "simtpr"):
            for steps in (1, 3):
                options = {"aux": aux, "agent.n_step": steps, "frames": "1M"}
                score = 100 * steps + (aux == "simtpr")
                write_run(tmp_path / f"{task[4:]}{aux}{steps}", task, 0, [0, score], **options)
    figures = swept(tmp_path)
    assert list(figures) == ["setting-agent.n_step", "setting-agent.n_step-tasks"]
    assert [(r[1], r[3], round(r[5], 6)) for r in figures["setting-agent.n_step"].data.rows] == [
        ("drqv2", 1, 0.1),
        ("drqv2", 3, 0.3),
        ("drqv2+simtpr", 1, 0.101),
        ("drqv2+simtpr", 3, 0.301),
    ]


@pytest.mark.long
def test_a_report_on_fifty_methods_has_few_figures_and_its_preview_compiles(tmp_path):
    for task, method, seed in product((WALKER, HOPPER), range(50), range(2)):
        options = {"agent.learning_rate": (method % 10 + 1) / 1e4, "agent.n_step": method // 10 + 1}
        scores = [0, 10 * method + seed]
        write_run(tmp_path / f"{task[4:]}-{method}-{seed}", task, seed, scores, **options)
    for baseline in (None, "drqv2 agent.n_step=1 agent.learning_rate=0.0001"):
        built = paceline.report(tmp_path, out=tmp_path / "out", baseline=baseline)
        assert len(built.figures) < 40 and len(built.tables["improvement"].rows) == 49
        curves = (own.data for name, own in built.figures.items() if name.startswith("curves"))
        assert len({row[1] for data in curves for row in data.rows}) == 50
        assert "in 50 variants" in compiled_text(tmp_path / "out")


def test_methods_differ_in_grey_and_keep_their_looks_in_another_report(tmp_path):
    labels = [f"method{n:02}" for n in range(40)]
    looks = [*map(Style(labels, []).look, labels)]
    assert len({(look.dashes, look.marker) for look in looks}) == 40
    assert tuple(look.colour for look in looks[:7]) == COLOURS
    (file := tmp_path / "style.yaml").write_text("methods: [c, b, a]")
    fewer = Style(["a"], [], file)
    assert fewer.look("a") == Style("abc", [], file).look("a") and len(fewer.warnings) == 2


def test_every_method_and_published_score_has_a_citation_that_bibtex_takes(tmp_path):
    assert citations.AGENTS.keys() == set(AGENTS) - {"none"}
    assert citations.OBJECTIVES.keys() >= set(OBJECTIVES) - {"none"}
    credits = {method.credit.removeprefix("from ") for method in METHODS} | {*_PAPERS.values()}
    assert citations.CREDITS.keys() == credits
    works = (citations.AGENTS, citations.OBJECTIVES, citations.SUITES)
    keys = {key for own in works for work in own.values() for key in work.keys}
    assert keys | {*citations.CREDITS.values()} <= citations.entries().keys()
    (tmp_path / "references.bib").write_text(citations.bibliography(citations.entries()))
    every_character = "".join(map(chr, [*range(32, 0x500), 0x4E2D, 0x1F600]))
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{latex.escape(' '.join(every_character))}"
        r"\nocite{*}\bibliographystyle{plain}\bibliography{references}\end{document}"
    )
    text = compiled_text(tmp_path, "all")
    assert "(U+4E2D)" in text and f"[{len(citations.entries())}]" in text
