"""`paceline cluster`: files for `ray up`, `kubectl apply` or `sbatch`, and a cluster's graphs."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from paceline.cli.monitor import graphs, monitor_head

app = typer.Typer(
    help="Files for `ray up`, Kubernetes and Slurm, and graphs.", no_args_is_help=True
)
config = typer.Typer(help="Print a cluster file.", no_args_is_help=True)
app.add_typer(config, name="config")
app.command()(graphs)
app.command(hidden=True)(monitor_head)

Name = Annotated[str, Option(help="The cluster's name.")]
Source = Annotated[
    Path | None, Option(metavar="PATH", help="A checkout or wheel to install. Default: this one.")
]
Venv = Annotated[
    str | None, Option(metavar="DIR", help="An environment that the nodes have. Installs nothing.")
]
Bucket = Annotated[
    str, Option(metavar="URL", help="The bucket in which checkpoints outlive the cluster.")
]
Workers = Annotated[int, Option(help="CPU nodes for actors, kept even when idle.")]
MaxWorkers = Annotated[int | None, Option(help="The most, as actors ask for more cores.")]
Image = Annotated[str | None, Option(help="Default: Ubuntu 24.04 with NVIDIA's driver.")]
Machine = Annotated[str | None, Option(metavar="TYPE", help="A machine type.")]


def _print(provider: str, *arguments: Any, **options: Any) -> None:
    from paceline.clusters import providers, schedulers

    given = {name: value for name, value in options.items() if value is not None}
    module = providers if hasattr(providers, provider) else schedulers
    text = getattr(module, provider)(*arguments, **given)
    if provider == "kubernetes":  # Its file holds the run's arguments.
        from paceline.cli.train_arguments import check_train_arguments

        check_train_arguments(options["arguments"], has_gpu=options["gpus"] > 0)
    print(text, end="")


@config.command()
def local(
    head: Annotated[str, Option(metavar="IP", help="The machine for the learner and the shards.")],
    ssh_user: Annotated[str, Option(metavar="USER")],
    ssh_key: Annotated[
        str, Option(metavar="FILE", help="A private key. Ray copies it to the head.")
    ],
    worker: Annotated[
        list[str] | None, Option(metavar="IP...", help="The machines for actors.")
    ] = None,
    more_workers: Annotated[list[str] | None, Argument(hidden=True)] = None,
    venv: Venv = None,
    source: Source = None,
    name: Name = "paceline",
) -> None:
    """Your own machines, reached by ssh."""
    workers = [ip for word in [*(worker or []), *(more_workers or [])] for ip in word.split(",")]
    _print("local", head, workers, ssh_user, ssh_key, name=name, source=source, venv=venv)


@config.command()
def aws(
    bucket: Bucket = "s3://CHANGE-ME/paceline",
    region: str = "us-west-2",
    workers: Workers = 2,
    max_workers: MaxWorkers = None,
    head_type: Machine = None,
    worker_type: Machine = None,
    image: Image = None,
    venv: Venv = None,
    source: Source = None,
    name: Name = "paceline",
) -> None:
    """A GPU head and spot workers on EC2."""
    _print("aws", **locals())


@config.command()
def gcp(
    project: Annotated[str, Option(help="The project's id.")] = "CHANGE-ME",
    bucket: Bucket = "gs://CHANGE-ME/paceline",
    zone: str = "us-central1-a",
    workers: Workers = 2,
    max_workers: MaxWorkers = None,
    head_type: Machine = None,
    worker_type: Machine = None,
    image: Image = None,
    venv: Venv = None,
    source: Source = None,
    name: Name = "paceline",
) -> None:
    """A GPU head and spot workers on Compute Engine."""
    _print("gcp", **locals())


@config.command()
def kubernetes(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="-- TASK [ARGUMENT...]", help="The task and arguments of `paceline train`."
        ),
    ],
    image: Annotated[str, Option(help="Built from deploy/Dockerfile.")],
    gpus: Annotated[int, Option(help="GPUs of the head pod.")] = 1,
    cpus: Annotated[int, Option(help="CPUs of each pod.")] = 16,
    memory: Annotated[str, Option(help="Memory of the head pod.")] = "64Gi",
    workers: Workers = 0,
    max_workers: MaxWorkers = 8,
    storage: Annotated[str, Option(help="Size of the volume for the run.")] = "200Gi",
    storage_class: Annotated[str | None, Option(help="Default: the cluster's.")] = None,
    pod_monitor: Annotated[
        bool, Option("--pod-monitor", help="Add a PodMonitor for Prometheus's operator.")
    ] = False,
    name: Name = "paceline",
) -> None:
    """A KubeRay RayJob that resumes by itself, with a volume and a Prometheus scrape."""
    _print("kubernetes", **locals())


@config.command()
def slurm(
    nodes: int = 2,
    cpus: Annotated[int, Option(help="CPUs of each node.")] = 16,
    memory_per_cpu: Annotated[str, Option(help="Memory to ask for, for each core.")] = "4G",
    gpus: Annotated[int, Option(help="GPUs of each node.")] = 1,
    time: Annotated[str, Option(help="The job's limit. It requeues itself.")] = "24:00:00",
    name: Name = "paceline",
) -> None:
    """A script for `sbatch FILE RUN TASK [ARGUMENT...]`."""
    _print("slurm", **locals())
