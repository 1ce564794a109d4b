"""Writes what follows from the code and from `results/`. A test checks that it is current."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml
from grafana_dashboards import dashboard_json

import paceline
from figures import faults, from_data, markers, online, speed, studies
from paceline.clusters import providers, schedulers
from paceline.probes.probing import PROBE_FORMAT
from paceline.settings.resolve import FIXED_SECTIONS
from paceline.studies.record import STUDY_FORMAT
from paceline.trained.exporting import EXPORT_FORMAT
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig, ProbeConfig
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.datasets.store import DATASET_FORMAT
from paceline_services.checkpoints.owner import OWNER_FORMAT
from paceline_services.checkpoints.store import CHECKPOINT_FORMAT
from paceline_services.dashboards.panels import DASHBOARDS
from paceline_services.planning.config import CONFIG_FORMAT, RunConfig
from paceline_services.records.directory import SUMMARY_FORMAT
from paceline_services.records.encoder_file import ENCODER_FORMAT
from paceline_services.records.evaluation_file import EVALUATION_FORMAT
from paceline_services.records.metrics_log import METRICS_FORMAT
from paceline_services.records.policy_file import POLICY_FORMAT
from paceline_services.records.sweep_file import SWEEP_FORMAT
from paceline_services.records.trackers import TRACKER_IDS_FORMAT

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
    names = {AGENTS.config_class(name): name for name in list(AGENTS)[1:]}
    for agent, name in names.items():
        base = next((parent for parent in agent.__mro__[1:] if parent in names), AgentConfig)
        title = f"{name}, which also has the settings of {names[base]}" if base in names else name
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


@markers.table
def stored_formats() -> markers.Rows:
    return [
        ("A run's settings", "`config.yaml`", CONFIG_FORMAT),
        ("A run's status and scores", "`summary.json`, `status.json`, `eval.csv`", SUMMARY_FORMAT),
        ("A run's metrics", "`metrics.jsonl`", METRICS_FORMAT),
        ("A run's tracker ids", "`trackers.json`", TRACKER_IDS_FORMAT),
        ("Checkpoints", "`checkpoints/`", CHECKPOINT_FORMAT),
        ("The run that owns a `checkpoint.url`", "`owner.json`", OWNER_FORMAT),
        ("Policies", "`policy.safetensors`, `best-policy.safetensors`", POLICY_FORMAT),
        ("Encoders", "`encoder.safetensors`", ENCODER_FORMAT),
        ("Exported policies", "`.onnx`, `.pt2`", EXPORT_FORMAT),
        ("Datasets", "`dataset.json`, `episodes.bin`", DATASET_FORMAT),
        ("Evaluations", "`evaluation.json`", EVALUATION_FORMAT),
        ("Probes", "`probe.json`", PROBE_FORMAT),
        ("Sweeps", "`sweep.json`", SWEEP_FORMAT),
        ("Studies", "`samples.json`", STUDY_FORMAT),
    ]


def guides_index() -> str:
    navigation = yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"]
    (pages,) = [part["Guides"] for part in navigation if "Guides" in part]
    titles = {page: (ROOT / "docs" / page).read_text().partition("\n")[0] for page in pages[1:]}
    links = (f"- [{title.removeprefix('# ')}]({page})\n" for page, title in titles.items())
    return "# All guides\n\n" + "".join(links)


def pages_with_figures() -> dict[str, str]:
    sources = (online, from_data, speed, studies, faults)
    figures = {name: value for source in sources for name, value in source.figures().items()}
    pages = ["README.md", "docs/results.md", "docs/performance.md", "docs/files.md"]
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
    files |= {"docs/guides.md": guides_index(), **pages_with_figures()}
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
