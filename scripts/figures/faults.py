"""The tables of the run whose processes were killed, and of the run that tested memory."""

from figures.markers import Rows, table
from figures.runs import read_json


@table
def chaos() -> Rows:
    (run,) = read_json("reliability/chaos.json")
    kills = ", ".join(f"{role} {count}" for role, count in run["kills"].items())
    steps = (f"{run[f'steps_{kind}']:,}" for kind in ("produced", "stored", "lost"))
    yield kills, f"{run['samples_per_insert']:g}", f"{run['eval_curve'][-1][1]:.0f}", *steps


@table
def soak() -> Rows:
    (run,) = read_json("reliability/soak.json")
    (summary,) = read_json("reliability/soak/summary.json")
    megabytes = "; ".join(f"{n:,}" for n in run["megabytes_by_quarter_after_two_wraps"]["total"])
    yield f"{summary['wall_seconds'] / 60:.0f}", int(run["wraps"]), megabytes


def figures() -> dict[str, object]:
    return {"kills": sum(read_json("reliability/chaos.json")[0]["kills"].values())}
