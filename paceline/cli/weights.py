"""The command that converts other projects' checkpoints."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import paceline
from paceline.cli.common import (
    Json,
    call_with_settings,
    stdout_to_stderr,
)


def import_weights(
    file: Annotated[str, Argument(metavar="FILE", help="A checkpoint, or its hf:// address.")],
    kind: Annotated[str, Option(help="drqv2, taco, premier-taco or simtpr.")],
    task: Annotated[str, Option("--task", metavar="TASK", help="The task it was trained on.")],
    out: Annotated[str, Option(metavar="DIR", help="A directory that holds no run or weights.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[env.key=value ...]")] = None,
    as_json: Json = False,
) -> None:
    """Convert a checkpoint of a method's authors, without executing it."""
    with stdout_to_stderr():
        options: dict[str, Any] = {"file": file, "kind": kind, "task": task, "out": out}
        found = call_with_settings(paceline.import_weights, overrides, **options)
    if as_json:
        print(json.dumps(found))
        return
    if found["has_policy"]:
        print(f"{found['path']}: a policy for {found['task']}, for eval, --init-from or --encoder")
    else:
        print(f"{found['path']}: an encoder, for --encoder or probe")
    if found["left_out"]:
        print(f"Left out, since acting needs none of it: {', '.join(found['left_out'])}")
