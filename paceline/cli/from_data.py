"""Commands that learn from datasets."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import (
    Aux,
    Config,
    Encoder,
    EncoderMode,
    Json,
    NewRun,
    Preset,
    Seed,
    Trust,
    Updates,
    drive,
    exit_codes,
    settings_from,
    showing_warnings,
    split_arguments,
)
from paceline_base.names import counted

Data = Annotated[
    list[str] | None, Argument(metavar="DATA... [section.key=value ...]", help="Datasets.")
]
Tasks = Annotated[
    list[str] | None,
    Option("--task", metavar="TASK", help="Use only this task, or set:NAME. May be repeated."),
]


def pretrain(
    arguments: Data = None,
    objective: Annotated[
        str | None, Option(metavar="NAME", help="Such as simtpr, premier-taco, or module:Class.")
    ] = None,
    task: Tasks = None,
    encoder: Encoder = None,
    preset: Preset = None,
    config: Config = None,
    updates: Updates = None,
    seed: Seed = None,
    out: NewRun = None,
    trust: Trust = False,
) -> None:
    """Train an encoder on datasets, with a representation objective alone."""
    data, overrides = split_arguments(arguments)
    flags = {
        "aux": objective,
        "encoder": encoder,
        "preset": preset,
        "updates": updates,
        "seed": seed,
    }
    with exit_codes():
        from paceline.runs.training_on_data import pretrain as start

        drive(start, overrides, flags, data=data, task=task, config=config, out=out, trust=trust)


def imitate(
    arguments: Data = None,
    demos: Annotated[
        str | None, Option(metavar="N", help="Episodes to clone. Default: all.")
    ] = None,
    task: Tasks = None,
    encoder: Encoder = None,
    encoder_mode: EncoderMode = None,
    preset: Preset = None,
    config: Config = None,
    updates: Updates = None,
    seed: Seed = None,
    out: NewRun = None,
    trust: Trust = False,
) -> None:
    """Clone a few demonstrations, and score the policy in the simulator.

    With several tasks, or a set of them, each gets a run of its own inside --out.
    """
    data, overrides = split_arguments(arguments)
    flags = {"data.demos": demos, "encoder": encoder, "agent.encoder_mode": encoder_mode}
    flags |= {"preset": preset, "updates": updates, "seed": seed}
    with exit_codes():
        from paceline.runs.training_on_data import imitate as start

        for own, run in _run_for_each(task, data, out):
            drive(start, overrides, flags, data=data, task=own, config=config, out=run, trust=trust)


def _run_for_each(
    tasks: list[str] | None, data: list[str], out: str | None
) -> list[tuple[Any, str | None]]:
    from actors.tasks import parse_tasks
    from paceline_base.names import slug
    from replay.datasets.mixture import Mixture
    from replay.datasets.store import Dataset

    if len(names := parse_tasks(tasks or [])) < 2 or not data:
        return [(tasks, out)]
    for name in names:  # Before the first run, not after it.
        Mixture([Dataset(path) for path in data], [name])
    return [(name, out and str(Path(out, slug(name)))) for name in names]


def offline(
    arguments: Data = None,
    agent: Annotated[
        str | None, Option(help="td3bc, cql, iql, bc or dt. Default: the first that fits.")
    ] = None,
    aux: Aux = None,
    task: Tasks = None,
    encoder: Encoder = None,
    encoder_mode: EncoderMode = None,
    preset: Preset = None,
    config: Config = None,
    updates: Updates = None,
    seed: Seed = None,
    out: NewRun = None,
    trust: Trust = False,
) -> None:
    """Learn a policy from a dataset alone, and score it in the simulator."""
    data, overrides = split_arguments(arguments)
    flags = {"agent": agent, "aux": aux, "encoder": encoder, "agent.encoder_mode": encoder_mode}
    flags |= {"preset": preset, "updates": updates, "seed": seed}
    with exit_codes():
        from paceline.runs.training_on_data import offline as start

        drive(start, overrides, flags, data=data, task=task, config=config, out=out, trust=trust)


def probe(
    run: Annotated[str, Argument(metavar="RUN", help="A run, or its encoder.safetensors.")],
    data: Annotated[list[str], Option(metavar="DIR", help="A dataset that it did not learn from.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[probe.key=value ...]")] = None,
    task: Tasks = None,
    preset: Preset = None,
    seed: Seed = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Default: RUN/probe.")] = None,
    as_json: Json = False,
) -> None:
    """Predict actions and rewards from a frozen encoder, and from a random one."""
    with exit_codes(), showing_warnings():
        from paceline.probes import probing

        options: dict[str, Any] = {"run": run, "data": data, "task": task}
        options |= {"preset": preset, "out": out}
        settings = settings_from({"probe.seed": seed}, overrides or [], set(options))
        result = probing.probe(**options | settings)
    if as_json:
        print(json.dumps(result))
        return
    print(
        f"{result['task']}: fitted on {result['fitted_steps']:,} steps, and scored on "
        f"{result['held_out_steps']:,} from {counted(result['held_out_episodes'], 'other episode')}"
    )
    notes = {"reward_f1": result["reward_label"], "feature_rank": f"of {result['max_rank']}"}
    print(f"{'':<14}{'trained':>8}{'random':>8}")
    for name, baseline in result["random"].items():
        cells = (
            "-" if value is None else f"{round(value, 3):g}" for value in (result[name], baseline)
        )
        print(
            f"{name:<14}{''.join(f'{cell:>8}' for cell in cells)}  {notes.get(name, '')}".rstrip()
        )
    print("\n".join(result["plots"].values()))
