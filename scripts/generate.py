"""Writes what follows from the code and from `results/`. A test checks that it is current."""

import json
from collections.abc import Iterator
from pathlib import Path

from grafana_dashboards import dashboard_json

import paceline
from figures import from_data, markers, online, speed, strongest
from paceline.clusters import providers, schedulers
from paceline.settings.resolve import FIXED_SECTIONS
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig, ProbeConfig
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_services.dashboards.panels import DASHBOARDS
from paceline_services.planning.config import RunConfig

ROOT = Path(__file__).resolve().parent.parent
_RETURNED_CLASSES = [
    "paceline.trained.loading.TrainedPolicy",
    "paceline.standalone.writer.Writer",
    "paceline.standalone.samples.Sample",
    "paceline.standalone.samples.SampleWithColumns",
    "paceline.standalone.samples.Sequences",
]


def _table(
    title: str, prefix: str, kind: type[Section], base: type[Section] = Section
) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    for name, field in kind.model_fields.items():
        if field.description and name not in base.model_fields:
            default = (
                "" if field.is_required() else f"`{json.dumps(field.default)}`".replace('"', "")
            )
            yield f"| `{prefix}{name}` | {default} | {field.description} |"


def settings_reference() -> str:
    lines = [
        "# Settings\n\nEvery key, with the default that applies where the "
        "[preset](configuration.md#presets) sets none.\n`make generated` writes this page."
    ]
    lines += _table("The run", "", RunConfig)
    for name, kind in FIXED_SECTIONS.items():
        lines += _table(name, f"{name}.", kind)
    lines += _table("agent: any", "agent.", AgentConfig)
    for name in list(AGENTS)[1:]:
        base = (agent := AGENTS.config_class(name)).__mro__[1]
        title = name if base is AgentConfig else f"{name}, beside {base().name}'s"
        lines += _table(f"agent: {title}", "agent.", agent, base)
    lines += _table("aux: any objective", "aux.", ObjectiveConfig)
    for name in list(OBJECTIVES)[1:]:
        lines += _table(f"aux: {name}", "aux.", OBJECTIVES.config_class(name), ObjectiveConfig)
    lines += _table("probe", "probe.", ProbeConfig)
    return "\n".join(lines) + "\n"


def api_reference() -> str:
    """The site's build replaces each `:::` line by that name's signature and docstring."""
    names = sorted(paceline.__all__, key=lambda name: (name[0].isupper(), name))
    entries = [f"paceline.{name}" for name in names] + _RETURNED_CLASSES
    return (
        "# API reference\n\nThis page lists every public name. `make docs` builds it with their "
        "descriptions.\n[Python API](python.md) shows how to use them.\n"
    ) + "".join(f"\n::: {entry}\n" for entry in entries)


def pages_with_figures() -> dict[str, str]:
    figures = online.figures() | from_data.figures() | speed.figures() | strongest.figures()
    pages = ["README.md", "docs/results.md", "docs/performance.md", "docs/scaling.md"]
    return {page: markers.filled((ROOT / page).read_text(), figures) for page in pages}


def generated_files() -> dict[str, str]:
    clusters = {
        "local": providers.local(
            "HEAD-IP", ["WORKER-IP"], "ubuntu", "~/.ssh/id_ed25519", source=ROOT
        ),
        "aws": providers.aws("s3://CHANGE-ME/paceline", source=ROOT),
        "gcp": providers.gcp("gs://CHANGE-ME/paceline", "CHANGE-ME", source=ROOT),
    }
    files = {"docs/settings.md": settings_reference(), "docs/api.md": api_reference()}
    files |= pages_with_figures()
    for name, text in clusters.items():  # For `ray up` from the checkout's root.
        files[f"deploy/{name}.yaml"] = text.replace(f": {ROOT}\n", ": .\n")
    files["deploy/slurm.sh"] = schedulers.slurm()
    files["deploy/kubernetes.yaml"] = schedulers.kubernetes(
        ["dmc:walker_run", "--actors", "32"], "CHANGE-ME/paceline"
    )
    for name in DASHBOARDS:
        files[f"deploy/grafana/dashboards/{name}.json"] = dashboard_json(name)
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text)
