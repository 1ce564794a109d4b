"""Commands that make and read a run."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import paceline
from paceline.cli.common import (
    Best,
    Json,
    RunPath,
    Trust,
    call_with_settings,
    stdout_to_stderr,
)
from paceline.cli.run_options import run_in_terminal, task_and_overrides, with_flags
from paceline_base.names import counted


@with_flags(
    "preset config agent aux encoder encoder_mode init_from data demos actors shards frames seed "
    "learners out or_resume serial address trust"
)
def train(
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="TASK [section.key=value ...]", help="Such as dmc:walker_run env.size=64."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Train an agent. Later wins: preset, config file, flags, section.key=value."""
    task, overrides = task_and_overrides(arguments)
    run_in_terminal(paceline.train, overrides, flags | {"task": task})


@with_flags("frames updates actors shards learners address trust")
def resume(
    run: RunPath,
    overrides: Annotated[list[str] | None, Argument(metavar="[section.key=value ...]")] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="RUN is a checkpoint.url: rebuild its run in DIR.")
    ] = None,
    **flags: Any,
) -> None:
    """Carry on from the last checkpoint, or extend a finished run with --frames or --updates."""
    run_in_terminal(paceline.resume, overrides or [], flags, run=run, out=out)


def evaluate(
    run: RunPath,
    overrides: Annotated[
        list[str] | None,
        Argument(metavar="[env.key=value ...]", help="Such as env.distractors=colours."),
    ] = None,
    task: Annotated[
        str | None, Option("--task", metavar="TASK", help="Another task. Default: the run's.")
    ] = None,
    episodes: Annotated[int | None, Option(metavar="N", help="Default: as in the run.")] = None,
    video: Annotated[bool, Option("--video", help="Record the first episode.")] = False,
    best: Best = False,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Store the result there, for reports.")
    ] = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score the weights that a run last evaluated, also on another task or other env settings."""
    with stdout_to_stderr():
        arguments: dict[str, Any] = {"run": run, "task": task, "episodes": episodes, "out": out}
        arguments |= {"video": video, "best": best, "trust": trust}
        result = call_with_settings(paceline.evaluate, overrides, **arguments)
    if as_json:
        print(json.dumps(result))
        return
    place = f"{result['curve_unit'][:-1]} {result['frame']:,}"
    print(f"{result['task']} at {place}, over {counted(result['episodes'], 'episode')}")
    for key, values in result["changes"].items():
        print(f"Changed: {key}={values['evaluated']}, trained with {values['trained']}")
    if result["episodes_chose_the_policy"]:
        print(
            f"Loss on the episodes that chose it, and so biased low: {result['held_out_loss']:.4g}"
        )
    elif "held_out_loss" in result:
        print(f"Held-out loss: {result['held_out_loss']:.4g}")
    else:
        print(f"Mean return: {_beside_training(result, 'eval_return', ',.1f')}")
    if result["eval_success"] is not None:
        print(f"Success rate: {_beside_training(result, 'eval_success', '.0%')}")
    from paceline.cli.status_text import task_lines

    for line in task_lines(result):
        print(line)
    if result["video"]:
        print(f"Video: {result['video']}")


def _beside_training(result: dict[str, Any], score: str, style: str) -> str:
    """Returns an evaluation's score, and if anything was changed, the score without the changes."""
    own, as_trained = result[score], result["as_trained"][score]
    if not result["changes"] or as_trained is None:
        return f"{own:{style}}"
    return (
        f"{own:{style}} (as trained {as_trained:{style}}, difference {own - as_trained:+{style}})"
    )


def export(
    run: RunPath,
    out: Annotated[str, Option(metavar="FILE", help="Such as policy.onnx or policy.pt2.")],
    format: Annotated[str | None, Option(help="onnx or torch. Default: by the suffix.")] = None,
    best: Best = False,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Write a run's policy as a file that runs without Paceline."""
    with stdout_to_stderr():
        file = paceline.export(run, out=out, format=format, best=best, trust=trust)
    if as_json:
        print(json.dumps(file))
        return
    print(
        f"{file['path']}: frame stack {file['frame_stack']}, action repeat {file['action_repeat']}"
    )
    for name, field in file["inputs"].items():
        print(f"  input {name}: {field.get('dtype', field['kind'])}, a batch of {field['shape']}")
    print(f"  output action: from {file['action_low']} to {file['action_high']}")
    for name in file["outputs"][1:]:
        print(f"  output {name}: the next step's {name.removeprefix('next_')}")


def status(run: RunPath, as_json: Json = False) -> None:
    """Show how a run or a study is doing, or how it ended."""
    from paceline.cli.status_text import describe
    from paceline.studies.record import is_study
    from paceline_services.records.directory import RunDirectory

    if is_study(run) and not RunDirectory(run).config.exists():
        from paceline.studies.progress import describe_study, study_status

        found, in_words = study_status(run), describe_study
    else:
        found, in_words = RunDirectory(run).read_status(), describe
    print(json.dumps(found) if as_json else "\n".join(in_words(found)))
