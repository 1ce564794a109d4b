"""The figures of speed and reliability in the docs, computed again from the files in results/."""

import json
from functools import cache, partial

import numpy as np
import pytest
from documented import RESULTS, assert_row, assert_stated, each

from paceline.bench.catalogue import BENCHMARKS
from paceline.studies.measuring import Sample
from paceline.studies.results import summarise, verdict

PERFORMANCE, SCALING = "docs/performance.md", "docs/scaling.md"
STAGES = [n for n in BENCHMARKS if n.startswith(("update", "render", "end-to-end"))]
STAGES += ["replay-raw", "replay-compressed", "actor-atari"]
ON_THE_EPYC = ("rehearsal-drqv2", "rehearsal-rainbow", "render-tiles", "first-update")
ON_THE_EPYC += ("feed-drqv2", "feed-rainbow")
assert_performance_row = partial(assert_row, page=PERFORMANCE)
assert_scaling_row = partial(assert_row, page=SCALING)


@cache
def read(name):
    return json.loads((RESULTS / name).read_text())


def row_of(name):
    (row,) = [row for row in read("bench/rows.json") if row["name"] == name]
    return row


def rounded(number):
    """To three significant digits."""
    return f"{float(f'{number:.3g}'):,g}"


def judgement(row):
    return "met" if row["met"] else "missed"


def ratio_range(row):
    return " to ".join(f"{edge:.2f}" for edge in row["ratio_range"])


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_kept_row_follows_from_its_rounds_and_todays_target(name):
    row = row_of(name)
    ours, baseline = np.array(row["ours_by_round"]), np.array(row["baseline_by_round"])
    assert [row["ours"], row["baseline"]] == pytest.approx([np.median(ours), np.median(baseline)])
    assert row["ratio"] == pytest.approx(np.median(ours) / np.median(baseline))
    assert row["ratio_range"] == pytest.approx([min(ours / baseline), max(ours / baseline)])
    assert (row["target"], row["quick"]) == (BENCHMARKS[name].target, False)
    processor = "EPYC" if name in ON_THE_EPYC else "Xeon"
    assert row["hardware"]["cores"] == 2 and processor in row["hardware"]["cpu"]


@pytest.mark.parametrize("name", STAGES)
def test_a_stage(name):
    row = row_of(name)
    ours, baseline = f"{rounded(row['ours'])} {row['unit']}", rounded(row["baseline"])
    if name == "replay-compressed":
        ours += f" in {row['bytes'] / 1e6:.0f} MB"
        baseline += f" in {row['baseline_bytes'] / 1e6:.0f} MB"
    if name == "render-tiles":
        ours += f"; pixel error {row['largest_pixel_error']:.2f} at most"
    elif name.startswith("render"):
        worst = max(task["pixel_error"] for task in row["tasks"].values())
        ours += f"; pixel error {worst:.2f} at most"
    ratio = [f"{row['ratio']:.2f}×", ratio_range(row), str(row["rounds"])]
    assert_performance_row(
        f"`{name}`", ours, baseline, *ratio, f"{row['target']:g}×", judgement(row)
    )


def test_how_many_stages_miss_their_target():
    missed = sum(not row_of(name)["met"] for name in STAGES)
    assert_stated(f"Of these {len(STAGES)} targets, {missed} are missed", PERFORMANCE)


@pytest.mark.parametrize("name", ["rehearsal-drqv2", "rehearsal-rainbow"])
def test_a_rehearsal(name):
    row = row_of(name)
    cores = sum(row["runs"][0]["cores"].values())
    result = f"{row['ours']:,.0f} of {row['baseline']:,.0f}, on {cores:.2f} cores"
    assert_performance_row(result, f"{row['target']:.0%}", judgement(row))


def test_the_first_update():
    cold, warm = (row_of("first-update")[cache] for cache in ("cold", "warm"))
    assert warm["graphs_compiled"] == 0 < cold["graphs_compiled"]
    assert_performance_row(f"{warm['seconds']:.1f} s warm against {cold['seconds']:.1f} s cold")


@pytest.mark.parametrize("name", ["feed-drqv2", "feed-rainbow"])
def test_a_feed(name):
    row = row_of(name)
    figures = (f"{row[key]:,.0f}" for key in ("batches_per_core_second", "target"))
    assert_performance_row(*figures, judgement(row))


def test_the_feeds_bytes():
    row = row_of("feed-bytes")
    cached, streamed = row["bytes_per_update"] / 1e3, row["baseline_bytes_per_update"] / 1e3
    result = f"{cached:,.0f} kB against {streamed:,.0f}"
    assert_performance_row(result, f"{1 / row['target']:.0%}", judgement(row))


def test_the_feed_against_torchrl():
    row = row_of("feed-torchrl")
    rates = f"{row['ours']:,.0f} against {row['baseline']:,.0f}"
    result = f"{rates}: {row['ratio']:.2f}× ({ratio_range(row)})"
    assert_performance_row(result, f"{row['target']:g}×", judgement(row))


@pytest.mark.parametrize(
    ("key", "form", "unit"),
    [
        ("waiting_share", ".1%", ""),
        ("publishing_share", ".2%", ""),
        ("actor_cores", ".2f", " cores"),
    ],
)
def test_overheads(key, form, unit):
    both = (format(row_of(f"overhead-{agent}")[key], form) for agent in ("rainbow", "drqv2"))
    assert_performance_row(" and ".join(both) + unit)


def test_the_allocator_growth_and_help():
    assert_performance_row(f"{row_of('allocator')['ratio']:.2f}×, on top of the update rows")
    assert_performance_row(row_of("replay-growth")["note"])
    assert_performance_row("`paceline --help`", f"{1 / row_of('help')['ours']:.2f} s")


def test_the_readmes_headlines():
    rehearsal = row_of("rehearsal-drqv2")
    stated = partial(assert_stated, page="README.md")
    stated(f"{rehearsal['ours']:.0f} of a possible {rehearsal['baseline']:.0f} updates")
    stated(f"{row_of('feed-torchrl')['ratio']:.1f}× as fast as from TorchRL's")
    stated(f"{row_of('end-to-end-rllib')['ratio']:.1f}× as fast as in RLlib")
    drqv2, taco = (row_of(f"update-{name}")["ratio"] for name in ("drqv2", "taco"))
    stated(f"are {drqv2:.1f}× and {taco:.1f}× as fast as textbook ones")
    stated(f"draft rendering {row_of('render-draft')['ratio']:.0f}× as fast")
    replay = row_of("replay-compressed")
    memory_share = replay["bytes"] / replay["baseline_bytes"]
    stated(f"at {replay['ratio']:.1f}× cpprb's rate, in {memory_share:.0%} of its memory")


@pytest.mark.parametrize("name", ["learners-2", "learners-4", "actors-64"])
def test_many_processes(name):
    row = row_of(name)
    result = f"{rounded(row['ours'])} {row['unit']}: {row['ratio']:.0%} of linear"
    assert_scaling_row(result, f"{row['target']:.0%}", judgement(row))


def test_the_control_plane():
    row = row_of("control-plane")
    result = f"{1 / row['ratio']:.2f} cores; the ratio within {abs(row['ratio_error']):.2%}"
    assert_scaling_row(result, "1 core; 1%", judgement(row))


def test_the_inference_server():
    served, local = (1000 / row_of("inference-server")[side] for side in ("ours", "baseline"))
    assert_scaling_row(f"{served:.1f} ms, against {local:.1f} with local inference")


def points_of(study):
    samples = [Sample(**sample) for sample in read(f"studies/{study}/samples.json")["samples"]]
    return summarise(samples, simulated=study == "simulated")


def test_the_study_of_a_real_simulator():
    points = points_of("cartpole")
    assert_stated(" ".join(verdict(points).split()), SCALING)
    (rate,) = [p.frames_per_second for p in points if (p.mode, p.actors) == ("fixed", 2)]
    minutes = 80_000 / rate / 60
    assert_stated(
        f"{rate:.0f} frames a second, so the demo's 80,000 take about {minutes:.0f}", SCALING
    )


def test_the_study_of_a_simulated_one():
    points = points_of("simulated")
    assert_scaling_row("Actors", *(str(point.actors) for point in points))
    rates = (f"{point.frames_per_second:,.0f}" for point in points)
    assert_scaling_row("Frames a second, simulated", *rates)
    assert_scaling_row("Efficiency", *(f"{point.efficiency:.0%}" for point in points))


def test_the_costs_of_traffic_and_what_they_come_to():
    costs = read("bench/costs.json")

    def at_scale(cpu_ms, per_actor_second, size_bytes=None):
        for actors in (1000, 10_000):
            per_second = actors * per_actor_second
            cores = per_second * cpu_ms / 1000
            link = f"; {rounded(per_second * size_bytes / 1e6)} MB/s" if size_bytes else ""
            yield f"{cores:{'.0f' if cores >= 10 else '.2g'}} cores{link}"

    chunks, pulls = 1000 / costs["chunk_steps"], 20 / 50 / 64
    ms, size = costs["chunk_ms"]["shard"], costs["chunk_bytes"]
    assert_scaling_row(
        f"{size / 1e3:.0f} kB", f"its shard {ms:.3g} ms", *at_scale(ms, chunks, size)
    )
    ms, size = costs["pull_ms"]["redis"], costs["weights_bytes"]
    assert_scaling_row(f"{size / 1e6:.0f} MB", f"Redis {ms:.3g} ms", *at_scale(ms, pulls, size))
    ms = costs["orders_ms_1000"]["redis"]
    assert_scaling_row(f"Redis {ms:.3g} ms", *at_scale(ms, chunks))
    shard, learner = costs["batch_ms"]["shard"], costs["batch_ms"]["caller"]
    assert_scaling_row(
        f"its shard {shard:.0f} ms, the learner {learner:.0f} ms",
        f"{20 * shard / 1000:.1f} and {20 * learner / 1000:.1f} cores",
    )
    ms = costs["pacing_round_ms_1000"]["caller"]
    assert_scaling_row(f"the learner {ms:g} µs an actor", f"{ms:g} ms", f"{10 * ms:g} ms")
    ms = costs["poll_ms"]["caller"]
    assert_scaling_row(f"the driver {ms:.1f} ms")
    assert_stated(f"in one round of {10_000 * ms / 1000:.0f} s", SCALING)


def test_chaos():
    run = read("reliability/chaos.json")
    assert all(run["checks"].values())
    kills = run["kills"]
    assert_stated(
        f"{sum(kills.values())} kills: {kills['actor']} of an actor, {kills['shard']} of a shard, "
        f"{kills['redis']} of Redis and {kills['learner']} of the learner"
    )
    assert_stated(
        f"{run['restarts']} restarts, at exactly its ratio of {run['samples_per_insert']:g}, "
        f"and with a return of {run['eval_curve'][-1][1]:.0f}"
    )
    assert_stated(
        f"Of {run['steps_produced']:,} steps produced, {run['steps_stored']:,} were stored "
        f"and {run['steps_lost']:,} lost"
    )
    assert_stated(f"had {sum(kills.values())} of its processes killed", "README.md")


def test_soak():
    run = read("reliability/soak.json")
    assert all(run["checks"].values())
    *first, last = run["megabytes_by_quarter_after_two_wraps"]["total"]
    assert_stated(
        f"In {read('reliability/soak/summary.json')['wall_seconds'] / 60:.0f} minutes a replay"
    )
    assert_stated(f"replay of {run['capacity']:,} steps wrapped {int(run['wraps'])} times")
    assert_stated(f"was {each(first)} and {last:,} MB, by quarter")
