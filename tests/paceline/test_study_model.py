"""The model that a study fits, against systems whose costs are known."""

from dataclasses import replace
from pathlib import Path

import pytest
from known_system import KnownSystem, simulate_shared_cores, stored_study

from paceline.studies.costs import Counts, fit_costs, steps_on_shared_cores
from paceline.studies.findings import findings_of
from paceline.studies.model import check_by_leaving_out, predict_at, provision, recommend
from paceline.studies.predicting import predict
from paceline.studies.record import Record
from paceline.studies.wording import check_line
from paceline_base.errors import InputError

TWO_AXES = Path(__file__).parents[2] / "results/studies/two-axes"


def samples_of(system, actors=(1, 2, 4, 8), shards=(1,), learners=(1,), repeats=1):
    return [
        system.sample(count, shard_count, learner_count, repeat)
        for count in actors
        for shard_count in shards
        for learner_count in learners
        for repeat in range(repeats)
    ]


@pytest.mark.parametrize(("actors", "cores"), [(1, 2), (4, 1), (8, 1.5), (30, 2)])
def test_the_formula_for_shared_cores_agrees_with_a_simulation(actors, cores):
    simulated = simulate_shared_cores(actors, cores, 0.002, 0.008)
    assert steps_on_shared_cores(actors, cores, 0.002, 0.008) == pytest.approx(simulated, rel=0.03)


def test_actors_that_only_compute_get_no_more_than_the_cores():
    rates = [steps_on_shared_cores(actors, 2.5, 0.01, 0) for actors in (1, 2, 3, 10_000)]
    assert rates == pytest.approx([100, 200, 250, 250])


def test_the_fit_finds_the_known_costs():
    costs = fit_costs(samples_of(KnownSystem()))
    assert (costs.compute_seconds, costs.asleep_seconds) == pytest.approx((0.002, 0.008))
    assert costs.cpu_cores["shard"].prices == pytest.approx({"steps": 1e-4, "updates": 2e-3})
    assert costs.update_seconds.prices == pytest.approx({"batch_share": 0.02})
    assert costs.network_bytes_per_second.prices["steps"] == pytest.approx(600)


@pytest.mark.parametrize(
    ("ratio", "counts", "stage"),
    [
        (None, (50, 1, 1), "actors"),
        (None, (1000, 1, 1), "replay"),
        (None, (1000, 4, 1), "replay"),
        (None, (1000, 16, 1), "actors"),
        (0.02, (16, 1, 1), "actors"),
        (0.02, (64, 1, 1), "learner"),
        (0.02, (64, 1, 2), "learner"),
        (0.02, (1000, 4, 8), "learner"),
        (0.02, (1000, 1, 8), "replay"),
    ],
)
@pytest.mark.parametrize(("noise", "error"), [(0, 1e-6), (0.03, 0.1)])
def test_it_predicts_limits_that_no_measured_point_met(ratio, counts, stage, noise, error):
    system = KnownSystem(ratio, noise=noise)
    samples = samples_of(system, learners=(1, 2) if ratio else (1,), repeats=3)
    assert {sample.bottleneck for sample in samples} == {"actors"}
    steps, updates, limit = system.rates(*counts)
    found = predict_at(fit_costs(samples), Counts(*counts), system.cores)
    assert found.bottleneck == limit == stage
    assert (found.frames_per_second, found.updates_per_second) == pytest.approx(
        (4 * steps, updates), rel=error
    )


def test_it_predicts_where_the_cores_fill():
    system = KnownSystem(cores=2)
    costs = fit_costs(samples_of(system, actors=(1, 2)))
    for actors, stage in [(4, "actors"), (8, None), (32, "cores")]:
        found = predict_at(costs, Counts(actors, 1, 1), cores=2)
        assert found.frames_per_second == pytest.approx(4 * system.rates(actors)[0], rel=0.06)
        assert stage in (None, found.bottleneck)


def test_a_point_that_is_left_out_has_no_part_in_its_prediction():
    samples = samples_of(KnownSystem(), repeats=2)
    assert [check.error for check in check_by_leaving_out(samples)] == pytest.approx(
        [0] * 4, abs=1e-6
    )
    halved = [
        replace(s, frames_per_second=200, steps_taken_per_second=50) if s.actors == 1 else s
        for s in samples
    ]
    checks = check_by_leaving_out(halved)
    assert (checks[0].prediction.frames_per_second, checks[0].error) == pytest.approx((400, 1))
    assert "100.0% at most. 4 of them miss the target of 15%" in check_line(checks)
    assert "unchecked" in check_line(check_by_leaving_out(samples[:2]))


def test_it_recommends_the_fewest_processes_that_are_nearly_best():
    system = KnownSystem(0.02)
    costs = fit_costs(samples_of(system, learners=(1, 2)))
    # One learner takes 2,500 steps a second, four take 6,250, and an actor makes 100.
    for gpus, learners, fewest_actors in [(1, 1, 24), (3, 2, 40), (4, 4, 60)]:
        found = recommend(costs, cores=64, gpus=gpus)
        assert found.learners == learners
        assert fewest_actors <= found.actors <= 1.08 * fewest_actors
        steps, *_ = system.rates(found.actors, found.shards, learners)
        assert steps >= 0.95 * system.rates(64, 8, learners)[0]
    assert recommend(costs, cores=2, gpus=4).frames_per_second < 4 * 2 / system.compute


def test_it_says_what_a_thousand_actors_need():
    found = provision(fit_costs(samples_of(KnownSystem())), 1000, 1)
    assert (found.frames_per_second, found.shard_cpu_cores) == pytest.approx((400_000, 10.1))
    assert (found.shards, found.cores, found.times_measured_actors) == (13, 222, 125)


def test_predictions_from_a_stored_study_are_marked_and_keep_to_what_it_knows(tmp_path):
    stored_study(tmp_path, samples_of(KnownSystem(0.02, cores=16)))
    found = predict(tmp_path, actors=[1000], cores=512, gpus=4)
    assert [(p.bottleneck, round(p.frames_per_second)) for p in found.predictions] == [
        ("learner", 10_000)
    ]
    assert all(line.startswith("Predicted") for line in found.text.split("\n") if "/s" in line)
    assert "125.0 times the most actors measured" in found.text
    assert found.recommendations[0].learners == 1
    assert "--vary learner.count=1,2" in found.text
    for arguments, words in [
        ({"learners": [2]}, "has not measured what learners exchange"),
        ({"gpus": 0}, "says nothing of a machine without one"),
        ({"actors": [1, 0]}, "--actors takes whole numbers"),
        ({"cores": 0}, "--cores takes whole numbers"),
        ({"actors": range(1, 600)}, "the limit is 500"),
    ]:
        with pytest.raises(InputError, match=words):
            predict(tmp_path, **arguments)
    with pytest.raises(InputError, match="is not a study"):
        predict(tmp_path / "elsewhere")


def test_a_model_that_misses_its_own_points_gives_no_number_anywhere(tmp_path):
    samples = samples_of(KnownSystem(0.02))
    samples[0] = replace(samples[0], frames_per_second=240)  # The model gives two thirds more.
    found = findings_of(stored_study(tmp_path, samples))
    forecast = predict(tmp_path, cores=4096)
    assert found.predictions == found.recommendations == forecast.recommendations == []
    assert len(forecast.checks) == 4 and "/s" not in forecast.text
    assert "No recommendation" in found.verdict and "by up to 67%" in found.verdict
    with pytest.raises(InputError, match="misses its own measurements by 17% on average"):
        predict(tmp_path, actors=[4])


@pytest.mark.parametrize(
    ("measured", "asked", "words"),
    [
        ({}, {"shards": [256]}, "measured only 1 shard"),
        ({"shards": (2,)}, {"shards": [1]}, "measured only 2 shards"),
        ({"shards": (1, 2)}, {"shards": [256]}, "over 4 times the 2 shards"),
        ({"learners": (1, 2)}, {"learners": [64]}, "learners exchange at or near 64"),
        ({"actors": (4,), "shards": (1, 2)}, {"actors": [8]}, "measured only 4 actors"),
        ({"actors": (4,)}, {"actors": [4]}, "cannot be checked"),
        ({}, {"actors": [5000]}, "at most 4,096 actors"),
    ],
)
def test_counts_that_a_study_did_not_explore_get_no_number(measured, asked, words, tmp_path):
    stored_study(tmp_path, samples_of(KnownSystem(0.02), **measured))
    with pytest.raises(InputError, match=words):
        predict(tmp_path, **asked)


@pytest.mark.parametrize(("shards", "most"), [((1,), 1), ((2,), 2), ((1, 2), 8)])
def test_no_advice_names_more_shards_than_a_study_knows_of(shards, most, tmp_path):
    stored_study(tmp_path, samples_of(KnownSystem(), shards=shards))
    found = predict(tmp_path, actors=[1000], cores=4096)
    assert [best.shards for best in found.recommendations] == [most]
    assert found.provisioned == []  # A thousand actors need 13.
    assert "No prediction for 1,000 actors (" in found.text


def test_a_cost_that_was_too_small_to_measure_is_not_taken_for_none(tmp_path):
    samples = samples_of(KnownSystem(shard_per_step=1e-9))
    samples[0].usage["shard"]["cpu_cores"] += 0.001
    stored_study(tmp_path, samples)
    found = predict(tmp_path, actors=[16, 4000])
    assert [prediction.actors for prediction in found.predictions] == [16]
    assert "costs the shard was too small to measure" in found.text


def test_a_real_study_supports_less_far_from_its_points():
    found = predict(TWO_AXES, actors=[64, 1000], cores=512)
    assert [prediction.actors for prediction in found.predictions] == [64, 64]
    assert found.text.count("when a part of the study is left out") >= 2


def test_steps_that_cost_more_on_crowded_cores_predict_no_collapse():
    samples = Record.open(TWO_AXES).samples
    own = [sample for sample in samples if sample.setup.workload.endswith("actor.envs=1")]
    at_8, at_64 = (
        predict_at(fit_costs(own), Counts(n, 1, 1), 2).frames_per_second for n in (8, 64)
    )
    assert at_64 > 0.8 * at_8 > 2400
