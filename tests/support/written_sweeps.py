"""Sweep folders whose scores, ranks and probes a test chooses."""

import json

from paceline.settings.writing import dump_config
from paceline.sweeps.checks import resolve_run
from paceline.sweeps.grid import read_sweep
from paceline.sweeps.job import RUN_COMMANDS
from paceline.sweeps.ledger import Ledger


def write_sweep(file, folder, outcome):
    """`outcome(job)` gives a run's last score, the `feature_rank` and `loss/similarity` of a
    pretraining run, or what a probe found."""
    Ledger(folder, jobs := read_sweep(file, {})).save()
    for job in jobs:
        (path := folder / job.name).mkdir(parents=True)
        arguments = job.arguments(folder)
        if job.command == "probe":
            found = {"encoder": f"{arguments['run']}/encoder.safetensors", "task": job.task}
            found |= {"is_unseen_by_encoder": True, "random": {"action_f1": 0, "reward_f1": 0}}
            (path / "probe.json").write_text(json.dumps(found | outcome(job)))
        elif job.command in RUN_COMMANDS:
            config = resolve_run(job).model_copy(update={"encoder": arguments.get("encoder")})
            (path / "config.yaml").write_text(dump_config(config))
            summary = {"format": 1, "status": "finished", "task": config.task}
            if job.command == "pretrain":
                summary |= outcome(job) | {"updates": config.updates}
                summary["total_updates"] = config.updates
                rows = [{"loss/similarity": 2.0}, outcome(job), {"frame": config.updates}]
                (path / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
            else:
                mark = summary["eval_frame"] = config.updates if config.from_data else config.frames
                lines = f"frame,episode_return,success,wall_seconds\n{mark},{outcome(job)},,1\n"
                (path / "eval.csv").write_text(lines)
            (path / "summary.json").write_text(json.dumps(summary))
    return folder
