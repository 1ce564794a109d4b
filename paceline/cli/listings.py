"""Commands that say what is available."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from paceline.cli.common import Json


def tasks(
    search: Annotated[str, Argument(help="List only names that contain this, such as dmc.")] = "",
    sets: Annotated[bool, Option("--sets", help="The named sets of tasks instead.")] = False,
    as_json: Json = False,
) -> None:
    """List the built-in tasks, or those of envpool: or maniskill:. Your own is gym:module:Id."""
    from paceline_actors.tasks import SUITES, TASK_SETS, VECTOR_SUITES, load_vector_suite
    from paceline_base.names import fold_name

    if sets:
        groups = {
            f"{s}:{g}": [f"{s}:{n}" for n in names]
            for s in SUITES
            for g, names in SUITES[s].groups.items()
        }
        found = {
            name: members
            for name, members in (TASK_SETS | groups).items()
            if fold_name(search) in fold_name(name)
        }
        lines = (f"{name}\n  {' '.join(members)}" for name, members in found.items())
        print(json.dumps(found) if as_json else "\n".join(lines))
        return
    names = [f"{suite}:{name}" for suite in SUITES for name in SUITES[suite].tasks]
    if (suite := fold_name(search).partition(":")[0]) in VECTOR_SUITES:
        # Their packages take seconds to load, so they are listed on request.
        names = [f"{suite}:{name}" for name in load_vector_suite(suite).task_ids()]
    names = [name for name in names if fold_name(search) in fold_name(name)]
    print(json.dumps(names) if as_json else "\n".join(names))


def presets(as_json: Json = False) -> None:
    """List the presets."""
    from paceline.settings.presets import load_preset, preset_names

    found = {name: load_preset(name)["description"] for name in preset_names()}
    print(
        json.dumps(found) if as_json else "\n".join(f"{n:<17}{text}" for n, text in found.items())
    )


def doctor(as_json: Json = False) -> None:
    """Check this machine: versions, GPU, Redis, rendering and each simulator."""
    from paceline.cli.doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            print(f"{finding.state:<8}{finding.name:<11}{finding.detail}", flush=True)
    if as_json:
        print(json.dumps([vars(finding) for finding in findings]))
    raise typer.Exit(int(any(finding.state == "broken" for finding in findings)))
