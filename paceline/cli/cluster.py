"""`paceline cluster config`: prints a file for `ray up`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from paceline.cli.common import exit_codes

app = typer.Typer(help="Files for `ray up`.", no_args_is_help=True)
config = typer.Typer(help="Print a cluster file.", no_args_is_help=True)
app.add_typer(config, name="config")

Name = Annotated[str, Option(help="The cluster's name.")]
Source = Annotated[
    Path | None, Option(metavar="PATH", help="A checkout or wheel to install. Default: this one.")
]
Venv = Annotated[
    str | None, Option(metavar="DIR", help="An environment that the nodes have. Installs nothing.")
]
Bucket = Annotated[str, Option(metavar="URL", help="Where checkpoints outlive the cluster.")]
Workers = Annotated[int, Option(help="Pre-emptible CPU nodes. Also the cap.")]
Image = Annotated[str | None, Option(help="Default: Ubuntu 24.04 with NVIDIA's driver.")]
Machine = Annotated[str | None, Option(metavar="TYPE", help="A machine type.")]


def _print(provider: str, *arguments: Any, **options: Any) -> None:
    with exit_codes():
        from paceline.clusters import providers

        given = {name: value for name, value in options.items() if value is not None}
        print(getattr(providers, provider)(*arguments, **given), end="")


@config.command()
def local(
    head: Annotated[str, Option(metavar="IP", help="For the learner and the shards.")],
    ssh_user: Annotated[str, Option(metavar="USER")],
    ssh_key: Annotated[
        str, Option(metavar="FILE", help="A private key. Ray copies it to the head.")
    ],
    worker: Annotated[list[str] | None, Option(metavar="IP...", help="For actors.")] = None,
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
    head_type: Machine = None,
    worker_type: Machine = None,
    image: Image = None,
    venv: Venv = None,
    source: Source = None,
    name: Name = "paceline",
) -> None:
    """A GPU head and spot workers on Compute Engine."""
    _print("gcp", **locals())
