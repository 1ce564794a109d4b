"""The table and figures of the benchmarks, all from one output of `paceline bench --json`."""

from typing import Any

from figures.markers import Rows, table
from figures.runs import read_json
from paceline.bench.catalogue import BENCHMARKS


def _measured() -> list[dict[str, Any]]:
    by_name = {row["name"]: row for row in read_json("bench/rows.json")[0]}
    return [by_name[name] for name in BENCHMARKS if name in by_name]


def _three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"


def _target(row: dict[str, Any]) -> str:
    if row["target"] is None:
        return ""
    unit = "×" if row["judged_by"] == "ratio" else " a core"
    return f"{row['target']:,g}{unit}, {'met' if row['met'] else 'missed'}"


@table
def benchmarks() -> Rows:
    for row in _measured():
        ours = f"{_three_digits(row['ours'])} {row['unit']}"
        baseline = f"{_three_digits(row['baseline'])} ({row['against']})"
        ratio = f"{row['ratio']:.2f}×"
        if row["rounds"] > 1:
            ratio += " ({:.2f}–{:.2f})".format(*row["ratio_range"])  # noqa: RUF001
        yield f"`{row['name']}`", ours, baseline, ratio, _target(row), row.get("note", "")


def figures() -> dict[str, object]:
    rows = _measured()
    machines = {"{cores} cores of an {cpu}".format_map(row["hardware"]) for row in rows}
    sources = {f"`{row['versions']['paceline_source']}`" for row in rows}
    return {
        **{row["name"].replace("-", "_"): f"{row['ratio']:.1f}×" for row in rows},
        "bench_machine": " and ".join(sorted(machines)),
        "bench_source": ", ".join(sorted(sources)),
    }
