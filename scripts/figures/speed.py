"""The tables and figures of the benchmarks, the studies and the reliability runs."""

from typing import Any

from figures import studies
from figures.markers import RESULTS, Rows, each, span, table
from figures.runs import read_json
from paceline.bench.catalogue import BENCHMARKS
from paceline.studies.findings import points_of
from paceline.studies.record import Record
from paceline.studies.results import Point
from paceline.studies.wording import verdict

_ROWS = {row["name"]: row for row in read_json("bench/rows.json")[0]}
_MEASURED = [name for name in BENCHMARKS if name in _ROWS]
_STAGES = [name for name in _MEASURED if name.startswith("update")]
_STAGES += ["replay-raw", "replay-compressed", "replay-sequences", "actor-atari"]
_STAGES += [name for name in _MEASURED if name.startswith(("render", "end-to-end"))]


def _row(name: str) -> dict[str, Any]:
    return _ROWS[name]


def _three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def _processor(row: dict[str, Any]) -> str:
    return "EPYC" if "EPYC" in row["hardware"]["cpu"] else "Xeon"


def _judged(name: str, *cells: object) -> tuple[object, ...]:
    row = _row(name)
    judgement = {True: "met", False: "missed", None: ""}[row["met"]]
    return f"`{name}`", *cells, judgement, _processor(row)


@table
def feeds() -> Rows:
    for name in ("rehearsal-drqv2", "rehearsal-rainbow"):
        row = _row(name)
        cores = sum(row["runs"][0]["cores"].values())
        result = f"{row['ours']:,.0f} of {row['baseline']:,.0f} updates/s, on {cores:.2f} cores"
        yield _judged(name, result, f"{row['target']:.0%}")
    for name in ("feed-drqv2", "feed-rainbow"):
        row = _row(name)
        result = f"{row['batches_per_core_second']:,.0f} batches a core-second"
        yield _judged(name, result, f"{row['target']:,.0f}")
    row = _row("feed-bytes")
    cached, streamed = row["bytes_per_update"] / 1e3, row["baseline_bytes_per_update"] / 1e3
    yield _judged(
        "feed-bytes", f"{cached:,.0f} kB against {streamed:,.0f}", f"{1 / row['target']:.0%}"
    )
    row = _row("feed-torchrl")
    rates = f"{row['ours']:,.0f} batches/s against {row['baseline']:,.0f}"
    ratio = f"{row['ratio']:.2f}× ({span(row['ratio_range'], '.2f')})"
    yield _judged("feed-torchrl", f"{rates}: {ratio}", f"{row['target']:g}×")


@table
def stages() -> Rows:
    for name in _STAGES:
        row = _row(name)
        ours, baseline = (
            f"{_three_digits(row['ours'])} {row['unit']}",
            _three_digits(row["baseline"]),
        )
        if name == "replay-compressed":
            ours += f" in {row['bytes'] / 1e6:.0f} MB"
            baseline += f" in {row['baseline_bytes'] / 1e6:.0f} MB"
        elif name == "replay-sequences":
            ours += f"; {row['bytes'] / 1e9:.2f} GB for a million steps"
            baseline += f"; {row['baseline_bytes'] / 1e9:.0f} GB"
        elif name.startswith("render"):
            errors = [task["pixel_error"] for task in row.get("tasks", {}).values()]
            ours += f"; pixel error {max(errors or [row['largest_pixel_error']]):.2f} at most"
        ratio = f"{row['ratio']:.2f}×", span(row["ratio_range"], ".2f"), row["rounds"]
        yield _judged(name, ours, baseline, *ratio, f"{row['target']:g}×" if row["target"] else "")


@table
def overheads() -> Rows:
    for agent in ("rainbow", "drqv2"):
        row = _row(f"overhead-{agent}")
        shares = f"{row['waiting_share']:.1%}", f"{row['publishing_share']:.2%}"
        yield f"`overhead-{agent}`", *shares, f"{row['actor_cores']:.2f} cores", _processor(row)


@table
def many_processes() -> Rows:
    row = _row("actors-64")
    result = f"{_three_digits(row['ours'])} {row['unit']}: {row['ratio']:.0%} of linear"
    yield _judged("actors-64", result, f"{row['target']:.0%}")
    row = _row("control-plane")
    result = f"{1 / row['ratio']:.2f} cores; the ratio within {abs(row['ratio_error']):.2%}"
    yield _judged("control-plane", result, "1 core; 1%")
    served, local = (1000 / _row("inference-server")[side] for side in ("ours", "baseline"))
    yield _judged(
        "inference-server", f"{served:.1f} ms, against {local:.1f} with local inference", "level"
    )
    for name in ("shard-chunk", "shard-draw"):
        row = _row(name)
        direct, by_ray = (_three_digits(1000 / row[side]) for side in ("ours", "baseline"))
        result = f"{direct} ms, against {by_ray} through Ray: {row['ratio']:.1f}×"
        yield _judged(name, result, f"{row['target']:g}×" if row["target"] else "")


def _points(study: str) -> list[Point]:
    return points_of(Record.open(RESULTS / "studies" / study))


@table
def simulated_study() -> Rows:
    for point in _points("simulated"):
        yield point.actors, f"{point.frames_per_second:,.0f}", f"{point.efficiency:.0%}"


@table
def traffic() -> Rows:
    (costs,) = read_json("bench/costs.json")
    chunk = f"A chunk of {costs['chunk_steps']} steps, {costs['chunk_bytes'] / 1e3:.0f} kB"
    yield chunk, f"its shard {costs['chunk_ms']['shard']:.3g} ms"
    shard, learner = costs["batch_ms"]["shard"], costs["batch_ms"]["caller"]
    yield "A batch of 512", f"its shard {shard:.1f} ms, the learner {learner:.1f} ms"
    pull = f"A relay's pull of the weights, {costs['weights_bytes'] / 1e6:.0f} MB"
    yield pull, f"Redis {costs['pull_ms']['redis']:.3g} ms"
    read = "An actor's read of its allowance and the weights' version, once a chunk"
    yield read, f"Redis {costs['sync_ms_1000']['redis']:.3g} ms"
    yield "A pacing round", f"the learner {costs['pacing_round_ms_1000']['caller']:g} µs an actor"
    yield "A poll of one worker", f"the driver {costs['poll_ms']['caller']:.1f} ms"


@table
def chaos() -> Rows:
    (run,) = read_json("reliability/chaos.json")
    kills = ", ".join(f"{role} {count}" for role, count in run["kills"].items())
    steps = (f"{run[f'steps_{kind}']:,}" for kind in ("produced", "stored", "lost"))
    yield (
        kills,
        run["restarts"],
        f"{run['samples_per_insert']:g}",
        f"{run['eval_curve'][-1][1]:.0f}",
        *steps,
    )


@table
def soak() -> Rows:
    (run,), (summary,) = (
        read_json("reliability/soak.json"),
        read_json("reliability/soak/summary.json"),
    )
    megabytes = run["megabytes_by_quarter_after_two_wraps"]["total"]
    minutes = f"{summary['wall_seconds'] / 60:.0f}"
    yield minutes, f"{run['capacity']:,}", int(run["wraps"]), each(megabytes).replace(", ", "; ")


def figures() -> dict[str, object]:
    rehearsal, replay, first = map(_row, ("rehearsal-drqv2", "replay-compressed", "first-update"))
    (costs,) = read_json("bench/costs.json")
    missed = sum(not _row(name)["met"] for name in _STAGES)
    return {
        **{name.replace("-", "_"): f"{_row(name)['ratio']:.1f}×" for name in _MEASURED},
        "rehearsal": f"{rehearsal['ours']:.0f} of a possible {rehearsal['baseline']:.0f}",
        "replay_memory": f"{replay['bytes'] / replay['baseline_bytes']:.0%}",
        "stages_missed": f"{missed} of these {len(_STAGES)}",
        "growth": _row("replay-growth")["note"],
        "first_update_seconds": "{:.0f} s with a warm cache, and {:.0f} s with a cold one".format(
            first["warm"]["seconds"], first["cold"]["seconds"]
        ),
        "help_seconds": f"{1 / _row('help')['ours']:.2f} s",
        **studies.figures(),
        "study_verdict": " ".join(verdict(_points("cartpole")).split()),
        "poll_round": f"{10 * costs['poll_ms']['caller']:.0f} s",
        "kills": sum(read_json("reliability/chaos.json")[0]["kills"].values()),
    }
