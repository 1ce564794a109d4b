"""What a report's methods paragraph, captions and settings table say of the runs."""

import re

import pytest
from written_runs import write_run

from paceline.reports.caveats import caveats
from paceline.reports.findings import Findings
from paceline.reports.groups import group_results
from paceline.reports.marks import scheduled_marks
from paceline.reports.methods_paragraph import methods_paragraph
from paceline.reports.print_tables.hyperparameters import hyperparameters
from paceline.reports.runs import find_results
from paceline.reports.style import Style
from paceline.reports.task_words import STICKY_CHANCES
from paceline_actors.envs.atari import PROTOCOLS
from paceline_replay.fields import Fields, Image, Vector

WALKER, PONG, HAMMER = "dmc:walker_run", "atari:Pong", "metaworld:hammer"
STATES = {"agent": "sac", "env.pixels": False}


def findings_in(folder):
    groups = group_results(find_results([folder])[0])
    return Findings(groups, Style([g.label for g in groups], [g.task for g in groups]))


@pytest.mark.parametrize(
    ("frames", "changes", "marks"),
    [
        ([0, 10_000, 20_002, 30_064], {}, [0, 10_000, 20_000, 30_000]),
        ([0, 10_002, 20_004, 30_000], {"actor.envs": 3}, [0, 10_000, 20_000, 30_000]),
        ([0, 10_240, 20_480, 30_208], {"actor.envs": 256}, [0, 10_240, 20_480, 30_000]),
        ([0, 10_000, 10_020, 30_000], {}, [0, 10_000, 10_020, 30_000]),  # It once ended at 10,020.
        ([0, 3000, 12_000, 30_000], {}, [0, 3000, 12_000, 30_000]),  # Its schedule was changed.
        ([40, 30_000], {"eval.at_start": False}, [40, 30_000]),
        ([0, 10_000, 25_900], {"frames": 25_000}, [0, 10_000, 25_000]),
    ],
)
def test_a_mark_is_its_scheduled_frame(frames, changes, marks):
    settings = {"frames": 30_000, "eval.every_frames": 10_000, "eval.at_start": True}
    settings |= {"env.action_repeat": 2, "actor.envs": 1, "replay.chunk_steps": 32}
    assert scheduled_marks(frames, settings | changes, is_finished=True) == marks


@pytest.mark.parametrize(
    ("task", "options", "said", "unsaid"),
    [
        (WALKER, STATES, ["trained SAC~", "the state and no image"], ["DrQ", "shown as"]),
        (WALKER, {"agent": "sac"}, ["yarats2021drq", r"84$\times$84"], []),
        (PONG, {"preset": "apex"}, ["Ape-X", "horgan2018apex", "no sticky"], ["machado"]),
        (PONG, {"preset": "canonical"}, ["trained Rainbow~"], ["is Rainbow", "shown as"]),
        (PONG, {"preset": "dopamine-der"}, ["vanhasselt2019der"], []),
        (PONG, {"agent": "btr"}, [r"sticky actions~\cite{machado2018revisiting}"], []),
        (HAMMER, {}, ["Meta-World+", "mclean2025metaworld", "at any step"], []),
        (HAMMER, {"env.success": "last"}, ["at its last step"], ["at any step"]),
        (
            WALKER,
            {"preset": "cpu"},
            [r"grey images of 48$\times$48", "reduced quality"],
            ["success"],
        ),
    ],
)
def test_the_paragraph_names_and_cites_what_ran(task, options, said, unsaid, tmp_path):
    write_run(tmp_path / "run", task, 0, [0, 5], **options)
    text = methods_paragraph(findings_in(tmp_path), "").latex()
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_the_paragraph_knows_every_protocol_with_sticky_actions():
    chances = {name: own.sticky_probability for name, own in PROTOCOLS.items()}
    assert {name: chance for name, chance in chances.items() if chance} == STICKY_CHANCES


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"state": Vector(3)}, ["trained SAC.", "and no image"]),
        (
            {"image": Image(3, 48, 64), "goal": Vector(2)},
            ["DrQ", "64×48 pixels and a state vector"],
        ),
    ],
)
def test_a_users_task_is_described_by_what_it_observed(fields, words, tmp_path):
    run = write_run(
        tmp_path / "run",
        WALKER,
        0,
        [0, 5],
        summary={"observation": Fields(fields).to_json()},
        agent="sac",
    )
    for file in (run / "config.yaml", run / "summary.json"):
        file.write_text(file.read_text().replace(WALKER, "gym:Mine-v0"))
    text = methods_paragraph(findings_in(tmp_path), "").text
    assert [own for own in words if own not in text] == []


def test_the_paragraph_says_what_each_suites_scores_were_normalised_by(tmp_path):
    scale = {"eval.random_score": 5, "eval.expert_score": 50}
    for number, task in enumerate(
        [WALKER, "dmc:reach_duplo", "dmc:cup_catch", PONG, "atari:Qbert"]
    ):
        write_run(
            tmp_path / str(number), task, 0, [0, 5], frames="1M", **scale if number == 2 else {}
        )
    text = methods_paragraph(findings_in(tmp_path), "").text
    for words in (
        "On Walker Run, returns are normalised by dividing them by 1,000",
        "On Reach Duplo, returns are normalised by dividing them by 250",
        "On Cup Catch, scores are normalised so that 5 becomes 0 and 50 becomes 1",
        "Environment, scores are normalised so that random play gets 0 and a human's score is 1",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("summary", "words", "is_in_captions"),
    [
        ({"steps_lost": 12}, "lost 12 steps", True),
        ({"steps_evicted_for_bytes": 9, "steps_held": 143}, "143 steps of a capacity of 1M", True),
        ({"steps_evicted_for_bytes": 857, "steps_stored": 1000}, "at most 143 steps", True),
        ({"restarts": 2}, "had 2 restarts", False),
        ({"actors_by_frame": [[0, 2], [500, 4]]}, "1 change in the number of actors", False),
    ],
)
def test_what_made_a_run_differ_from_its_settings_reaches_the_paper(
    summary, words, is_in_captions, tmp_path
):
    write_run(tmp_path / "a", WALKER, 0, [0, 5])
    write_run(tmp_path / "b", WALKER, 0, [0, 5], summary=summary, aux="curl")
    findings = findings_in(tmp_path)
    text = methods_paragraph(findings, "").text
    assert words in text and "1 run (of drqv2+curl)" in text
    assert (words in caveats(findings, findings.scored)) == is_in_captions


def test_a_caption_counts_the_failures_of_its_own_suite_even_under_another_budget(tmp_path):
    write_run(tmp_path / "a", WALKER, 0, [0, 5])
    write_run(tmp_path / "b", WALKER, 0, [0, 5], "failed", aux="curl", frames="2M")
    write_run(tmp_path / "c", PONG, 0, [0, 5], "failed")
    findings = findings_in(tmp_path)
    assert "Not counted: 1 run that failed or did not finish (of drqv2+curl)" in caveats(
        findings, findings.scored
    )
    assert "Of 3 runs, 2 failed" in methods_paragraph(findings, "").text


@pytest.mark.parametrize(
    ("task", "options", "listed", "unlisted"),
    [
        (
            WALKER,
            {},
            "env.size agent.noise_clip",
            "agent.text_encoder agent.field_size aux.weight",
        ),
        (WALKER, STATES, "agent.vector_encoder", "env.size agent.encoder agent.views env.render"),
        (PONG, {}, "env.protocol agent.shift_pixels", "env.render actor.count eval.every_updates"),
        (PONG, {"preset": "apex"}, "actor.count", "agent.reset_every_updates"),
        (WALKER, {"aux": "taco", "aux.curl": False}, "aux.curl", "aux.fused"),
    ],
)
def test_the_settings_table_has_only_what_applies(task, options, listed, unlisted, tmp_path):
    write_run(tmp_path / "run", task, 0, [0, 5], **options)
    keys = {row[0] for row in hyperparameters(findings_in(tmp_path)).rows}
    assert keys >= {*listed.split()} and not keys & {*unlisted.split()} and len(keys) < 45


@pytest.mark.parametrize("aux", ["curl", "curl,vae"])
def test_a_run_from_before_a_setting_existed_is_a_seed_of_the_same_method(aux, tmp_path):
    write_run(tmp_path / "new", WALKER, 0, [0, 5], aux=aux)
    config = write_run(tmp_path / "old", WALKER, 1, [0, 5], aux=aux) / "config.yaml"
    text, removed = re.subn(r"\n +weight: .*", "", config.read_text())
    config.write_text(text)
    assert removed and len(findings_in(tmp_path).groups) == 1
