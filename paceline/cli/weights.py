"""The command that converts other projects' checkpoints."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from paceline.cli.common import Json, exit_codes, settings_from, stdout_to_stderr


def import_weights(
    file: Annotated[str, Argument(metavar="FILE", help="A checkpoint, or its hf:// address.")],
    kind: Annotated[str, Option(help="drqv2, taco, premier-taco or simtpr.")],
    task: Annotated[str, Option("--task", metavar="TASK", help="The task it was trained on.")],
    out: Annotated[str, Option(metavar="DIR", help="A directory that holds no run or weights.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[env.key=value ...]")] = None,
    as_json: Json = False,
) -> None:
    """Convert a checkpoint of a method's authors, without executing it."""
    with exit_codes(), stdout_to_stderr():
        from paceline.foreign_weights import importing

        options: dict[str, Any] = {"file": file, "kind": kind, "task": task, "out": out}
        settings = settings_from({}, overrides or [], set(options))
        found = importing.import_weights(**options, **settings)
    if as_json:
        print(json.dumps(found))
        return
    if found["has_policy"]:
        print(f"{found['path']}: a policy for {found['task']}, for eval, --init-from or --encoder")
    else:
        print(f"{found['path']}: an encoder, for --encoder or probe")
    if found["left_out"]:
        print(f"Left out, since acting needs none of it: {', '.join(found['left_out'])}")
