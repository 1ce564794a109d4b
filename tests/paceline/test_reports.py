"""Reports on run directories whose scores the tests choose."""

import shutil

import pytest
from runs import Command
from written_runs import columns, report_on, write_run

import paceline
from paceline.reports.groups import group_results
from paceline.reports.runs import find_results, read_run
from paceline.reports.tables import Table

WALKER, HOPPER = "dmc:walker_run", "dmc:hopper_hop"
HOSTILE = '=<script>document.title="run"</script>$x_|&%'


def test_the_command_gives_last_scores_and_their_aggregates_in_every_form(tmp_path):
    for task, aux, finals in [
        (WALKER, "none", (100, 200)),
        (WALKER, "simtpr", (300, 500)),
        (HOPPER, "none", (10, 50)),
        (HOPPER, "simtpr", (20, 30)),
    ]:
        for seed, final in enumerate(finals):
            write_run(tmp_path / f"{task}-{aux}-{seed}", task, seed, [0, 900, final], aux=aux)
    with Command("report", tmp_path, "--out", tmp_path / "out") as command:
        assert "| drqv2+simtpr | return | 2 | 400.0 | 0.000 | 1,000 |" in command.finish().stdout
    assert r"dmc:walker\_run &" in (tmp_path / "out/tables/scores.tex").read_text()
    _, tables = report_on(tmp_path)
    assert columns(tables["scores"], "mean", "curve mean", "last 3 marks")[2:] == [
        ("150.0", "487.5", "525.0"),
        ("400.0", "550.0", "650.0"),
    ]
    found = {(r["method"], r["statistic"]): float(r["value"]) for r in tables["aggregates"]}
    assert found["drqv2", "IQM"] == pytest.approx(0.075)
    assert found["drqv2+simtpr", "optimality gap"] == pytest.approx(1 - 0.2125)
    assert columns(tables["improvement"], "method", "probability") == [("drqv2", "0.25")]
    assert ("aux.name", "simtpr", "drqv2+simtpr") in [(*r.values(),) for r in tables["settings"]]


def test_atari_is_human_normalised_and_metaworld_is_scored_by_success(tmp_path):
    write_run(tmp_path / "a", "atari:Pong", 1, [-21, -3.05])  # Random -20.7, human 14.6.
    write_run(tmp_path / "b", "metaworld:hammer", 1, [0, 700])
    scores = {row["method"]: row for row in report_on(tmp_path)[1]["scores"]}
    assert float(scores["rainbow"]["normalised"]) == pytest.approx(0.5)
    assert scores["rainbow"]["95% low"] == ""
    assert (scores["drqv2"]["measure"], scores["drqv2"]["mean"]) == ("success rate", "1.0")


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        ("atari:Pong", {}, {"DER (published: van Hasselt et al., 2019)": "-19.3"}),
        ("atari:Pong", {"frames": 800_000}, {}),
        ("atari:Pong", {"env.protocol": "sticky"}, {}),
        (HOPPER, {"frames": "1M"}, {"TACO (published: Zheng et al., TACO)": "261.0"}),
        (HOPPER, {"frames": "1M", "env.render": "draft"}, {}),
        (HOPPER, {}, {}),
    ],
)
def test_published_scores_need_the_same_protocol_and_budget(task, options, expected, tmp_path):
    write_run(tmp_path / "run", task, 1, [0, 5], **options)
    rows = report_on(tmp_path)[1]["scores"]
    published = {row["method"]: row["mean"] for row in rows if not row["seeds"]}
    assert expected.items() <= published.items() and bool(published) == bool(expected)


@pytest.mark.parametrize("change", [{"env.protocol": "sticky"}, {"frames": 800_000}])
def test_protocols_are_neither_pooled_nor_compared(change, tmp_path):
    write_run(tmp_path / "a", "atari:Pong", 1, [0, 1], frames=200_000)
    write_run(tmp_path / "b", "atari:Pong", 2, [0, 9], **{"frames": 200_000} | change)
    built, tables = report_on(tmp_path)
    assert sorted(columns(tables["scores"], "seeds", "mean")) == [("1", "1.0"), ("1", "9.0")]
    assert "neither pooled nor compared" in built.warnings[0]
    assert not {"aggregates", "improvement"} & tables.keys()


@pytest.mark.parametrize(
    ("change", "seeds"), [({"agent.discount": 0.9}, ["1", "1"]), ({"learner.threads": 7}, ["2"])]
)
def test_seeds_are_pooled_only_if_all_that_matters_is_the_same(change, seeds, tmp_path):
    write_run(tmp_path / "a", WALKER, 1, [0, 1])
    write_run(tmp_path / "b", WALKER, 2, [0, 9], **change)
    assert [row["seeds"] for row in report_on(tmp_path)[1]["scores"]] == seeds


def test_runs_on_other_data_are_not_pooled(tmp_path):
    for seed, data in enumerate(["medium", "expert"]):
        with (write_run(tmp_path / data, WALKER, seed, [0, 1]) / "config.yaml").open("a") as file:
            file.write(f"data:\n  paths: [{data}]\n")
    assert [row["seeds"] for row in report_on(tmp_path)[1]["scores"]] == ["1", "1"]


def test_a_copy_of_a_run_is_not_a_second_seed(tmp_path):
    run = write_run(tmp_path / "a", WALKER, 1, [0, 1])
    assert len(paceline.report(run, run, tmp_path, out=tmp_path / "out").tables["runs"].rows) == 1
    shutil.copytree(run, tmp_path / "b")
    with pytest.raises(paceline.InputError, match="not two samples"):
        report_on(tmp_path)


def test_unfinished_seeds_are_shown_and_not_counted(tmp_path):
    write_run(tmp_path / "a", WALKER, 1, [0, 10], summary={"steps_lost": 12})
    write_run(tmp_path / "b", WALKER, 2, [0, 900], "failed", {"error": "NaN loss\nTraceback"})
    write_run(tmp_path / "c", WALKER, 3, [0, 900], "running")  # With no driver: it was killed.
    write_run(tmp_path / "d", HOPPER, 1, [0, 1])
    write_run(tmp_path / "e", HOPPER, 1, [0, 2], aux="simtpr")
    built, tables = report_on(tmp_path)
    walker = columns(tables["scores"], "seeds", "mean", "seeds not counted")[-1]
    assert walker == ("1", "10.0", "2 failed, 3 interrupted")
    for words in ("lost 12 steps", "(failed: NaN loss)", f"some method's score: {WALKER}"):
        assert words in " ".join(built.warnings)
    assert {row["tasks"] for row in tables["aggregates"]} == {"1"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("11,", "nan,"), "not finite"),
        (lambda text: text.replace("11,", "x,"), "damaged"),
        (lambda text: "".join(text.splitlines(True)[:3]), "lacks the last scores"),
        (lambda text: text.replace("11,", "13,"), "mean return 11.0 at .*summary has 10"),
        (lambda text: text.replace("0,-1,0,0.0\n0,1,0,0.0\n", ""), "None at 0"),
        (lambda text: text.replace("11,", "11,5,"), "line 5 has more cells"),
        (lambda text: text.replace("\n0,1,", '\n"1,000",1,'), "line 3, frame is '1,000'"),
        (lambda text: text.partition("\n")[2], "header"),
    ],
)
def test_damaged_scores_are_refused(damage, message, tmp_path):
    scores = write_run(tmp_path / "a", WALKER, 1, [0, 10]) / "eval.csv"
    scores.write_text(damage(scores.read_text()))
    with pytest.raises(paceline.InputError, match=message):
        report_on(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";") + ";;;\n",
        lambda text: "Scores\n\n" + text.replace(",", "\t").replace("frame", "Frame"),
    ],
)
def test_scores_that_a_spreadsheet_saved_read_the_same(saved, tmp_path):
    scores = write_run(tmp_path, WALKER, 1, [0.5, 10.25]) / "eval.csv"
    clean = read_run(tmp_path).curve.tolist()
    scores.write_text(saved(scores.read_text()))
    assert read_run(tmp_path).curve.tolist() == clean
    assert [score for *_, score in clean] == [0.5, 10.25]


def test_scores_that_are_not_utf8_are_refused_by_name(tmp_path):
    scores = write_run(tmp_path, WALKER, 1, [0, 10]) / "eval.csv"
    scores.write_bytes(("Résultats\n" + scores.read_text()).encode("cp1252"))
    with pytest.raises(paceline.InputError, match=r"eval\.csv is not text in UTF-8"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\nframes: 400", "\nframes: 4000", "frames=4000, but the run finished at 400"),
        ("\nframes: 400", "\nframes: 300", "frames=300, but the run finished at 400"),
        (WALKER, HOPPER, f"task={HOPPER}, but the run was made with {WALKER}"),
    ],
)
def test_settings_that_the_summary_contradicts_are_refused(old, new, message, tmp_path):
    config = write_run(tmp_path, WALKER, 1, [0, 10], frames=400) / "config.yaml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(paceline.InputError, match=message):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("priority_exponent", "end_step", "groups"), [(0, 100, 1), (0.5, 100, 2), (0.5, 200, 1)]
)
def test_an_extended_seed_stands_apart_only_if_its_annealing_mattered(
    priority_exponent, end_step, groups, tmp_path
):
    options = {"frames": 400, "replay.priority_exponent": priority_exponent}
    write_run(tmp_path / "a", WALKER, 1, [0, 1], **options)
    write_run(
        tmp_path / "b", WALKER, 2, [0, 1], **options, replay={"importance_end_step": end_step}
    )
    assert len(group_results(find_results([tmp_path])[0])) == groups


def test_a_dataset_that_has_moved_is_the_same_data(tmp_path):
    for seed, (path, checksum) in enumerate([("here", "aa"), ("there", "aa"), ("here", "bb")]):
        run = write_run(tmp_path / str(seed), WALKER, seed, [0, 1])
        with (run / "config.yaml").open("a") as file:
            file.write(f"data: {{paths: [{path}], sha256: {checksum}}}\n")
    groups = group_results(find_results([tmp_path])[0])
    assert [[result.seed for result in group.results] for group in groups] == [[0, 1], [2]]


def test_a_report_replaces_only_its_own_files(tmp_path):
    with pytest.raises(paceline.InputError, match="no run in"):
        report_on(tmp_path)
    write_run(tmp_path / "a", WALKER, 1, [0, 10])
    (tmp_path / "theirs/tables").mkdir(parents=True)
    (tmp_path / "theirs/tables/scores.csv").write_text("mine")
    with pytest.raises(paceline.InputError, match="would overwrite"):
        paceline.report(tmp_path, out=tmp_path / "theirs")
    (tmp_path / "theirs/tables/scores.csv").rename(tmp_path / "theirs/report.html")
    with pytest.raises(paceline.InputError, match="would overwrite"):
        paceline.report(tmp_path, out=tmp_path / "theirs")
    other = write_run(tmp_path / "b", HOPPER, 1, [0, 10])
    assert "aggregates" in report_on(tmp_path)[1]
    (tmp_path / "out/tables/notes.md").write_text("mine")
    shutil.rmtree(other)
    assert "aggregates" not in report_on(tmp_path)[1]
    assert (tmp_path / "out/tables/notes.md").exists()


def test_text_stays_text_in_every_table():
    table = Table(["name", "score"], [["=1+1|*a_b*$\\%\nc", -2.5]])
    assert table.csv() == 'name,score\n"\'=1+1|*a_b*$\\%\nc",-2.5\n'
    assert table.markdown().splitlines()[2] == r"| =1+1\|\*a\_b\*\$\\% c | -2.500 |"
    assert r"=1+1\textbar{}{*}a\_b{*}\$\textbackslash{}\% c & -2.500 \\" in table.latex()


def test_text_stays_text_in_the_page_and_its_plots(tmp_path):
    for seed, name in enumerate([HOSTILE, r"$\frac$"]):
        run = write_run(tmp_path / str(seed), WALKER, seed, [0, 1], summary={"error": HOSTILE})
        with (run / "config.yaml").open("a") as file:
            file.write(f"env.kwargs.name: '{name}'\n")
    built, _ = report_on(tmp_path)
    assert "<script" not in built.page and "&lt;script&gt;" in built.page


@pytest.mark.long
def test_a_browser_shows_the_page_and_fetches_nothing(tmp_path):
    from playwright.sync_api import sync_playwright

    run = paceline.train(WALKER, preset="smoke", serial=True, out=tmp_path / "real")
    write_run(tmp_path / "broken", HOPPER, 1, [0, 1], "failed", {"error": HOSTILE})
    report_on(tmp_path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        for path, title in [(run.path, "real"), (tmp_path / "out", tmp_path.name)]:
            page, seen = browser.new_page(viewport={"width": 400, "height": 800}), []
            page.on("request", lambda request, seen=seen: seen.append(request.url))
            page.on("console", lambda message, seen=seen: seen.append(message.text))
            page.goto(address := (path / "report.html").as_uri())
            page.evaluate("document.querySelector('video').play()")
            assert page.evaluate("document.querySelector('video').videoWidth") > 0
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert widths and all(widths) and page.title() == title
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
            assert [own for own in seen if not own.startswith("data:")] == [address]
        assert HOSTILE in page.inner_text("#warnings")
