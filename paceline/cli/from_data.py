"""Commands that learn from datasets."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import paceline
from paceline.cli.common import (
    Json,
    Preset,
    Seed,
    Trust,
    settings_from,
    showing_warnings,
    split_arguments,
)
from paceline.cli.run_options import run_in_terminal, with_flags
from paceline_base.names import counted, slug

Data = Annotated[
    list[str] | None, Argument(metavar="DATA... [section.key=value ...]", help="Datasets.")
]
Tasks = Annotated[
    list[str] | None,
    Option("--task", metavar="TASK", help="Use only this task, or set:NAME. May be repeated."),
]


_SHARED_FLAGS = "encoder preset config updates learners seed out or_resume address trust"


@with_flags(f"objective agent {_SHARED_FLAGS}")
def pretrain(arguments: Data = None, task: Tasks = None, **flags: Any) -> None:
    """Train an encoder on datasets with objectives alone, or with --agent prise, learn skills."""
    data, overrides = split_arguments(arguments)
    run_in_terminal(paceline.pretrain, overrides, flags, data=data, task=task)


@with_flags(f"demos agent init_from encoder_mode {_SHARED_FLAGS}")
def imitate(arguments: Data = None, task: Tasks = None, **flags: Any) -> None:
    """Clone a few demonstrations, and score the policy in the simulator.

    The built-in agents are bc, bc-transformer, prise, flare and tracevla. With several tasks,
    or a set of them, each gets a run of its own inside --out.
    """
    data, overrides = split_arguments(arguments)
    for one_task, out in _run_for_each(task, data, flags["out"]):
        run_in_terminal(paceline.imitate, overrides, flags, data=data, task=one_task, out=out)


def _run_for_each(
    tasks: list[str] | None, data: list[str], out: str | None
) -> list[tuple[Any, str | None]]:
    from paceline_actors.tasks import parse_tasks
    from paceline_replay.datasets.mixture import Mixture
    from paceline_replay.datasets.store import Dataset

    if len(names := parse_tasks(tasks or [])) < 2 or not data:
        return [(tasks, out)]
    for name in names:  # Before the first run, not after it.
        Mixture([Dataset(path) for path in data], [name])
    return [(name, out and str(Path(out, slug(name)))) for name in names]


@with_flags(f"agent aux init_from encoder_mode {_SHARED_FLAGS}")
def offline(arguments: Data = None, task: Tasks = None, **flags: Any) -> None:
    """Learn a policy from a dataset alone, and score it in the simulator.

    The built-in agents are td3bc, cql, iql, bc and dt.
    """
    data, overrides = split_arguments(arguments)
    run_in_terminal(paceline.offline, overrides, flags, data=data, task=task)


def probe(
    run: Annotated[str, Argument(metavar="RUN", help="A run, a file of weights, or hf://.")],
    data: Annotated[list[str], Option(metavar="DIR", help="A dataset that it did not learn from.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[probe.key=value ...]")] = None,
    task: Tasks = None,
    preset: Preset = None,
    seed: Seed = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Default: RUN/probe.")] = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Predict actions and rewards from a frozen encoder, and from a random one."""
    with showing_warnings():
        options: dict[str, Any] = {"run": run, "data": data, "task": task}
        options |= {"preset": preset, "out": out, "trust": trust}
        settings = settings_from({"probe.seed": seed}, overrides or [], set(options))
        result = paceline.probe(**options | settings)
    if as_json:
        print(json.dumps(result))
        return
    print(
        f"{result['task']}: fitted on {result['fitted_steps']:,} steps, and scored on "
        f"{result['held_out_steps']:,} from {counted(result['held_out_episodes'], 'other episode')}"
    )
    if not result["is_unseen_by_encoder"]:
        print(
            "These are not held-out scores of the encoder, which may have learned from every "
            "episode of this data. For such scores, probe on other episodes."
        )
    notes = {"reward_f1": result["reward_label"], "feature_rank": f"of {result['max_rank']}"}
    print(f"{'':<14}{'trained':>8}{'random':>8}")
    for name, baseline in result["random"].items():
        cells = ("-" if own is None else f"{round(own, 3):g}" for own in (result[name], baseline))
        row = "".join(f"{cell:>8}" for cell in cells)
        print(f"{name:<14}{row}  {notes.get(name, '')}".rstrip())
    print("\n".join(result["plots"].values()))
