"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

from typing import Annotated

import typer

from paceline.cli import bench, cluster, data, experiments, from_data, listings, operations, runs
from paceline.cli.diagnose import diagnose
from paceline.cli.monitor import monitor
from paceline.cli.streams import outliving_readers
from paceline.cli.weights import import_weights

app = typer.Typer(
    help="Distributed reinforcement learning from pixels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"paceline {version('paceline')}")
        raise typer.Exit


@app.callback()
def _around_every_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    context.with_resource(outliving_readers())


app.command()(runs.train)
app.command()(runs.resume)
app.command()(runs.status)
app.command()(diagnose)
app.command("eval")(runs.evaluate)
app.command()(runs.export)
app.command()(import_weights)
app.command()(from_data.pretrain)
app.command()(from_data.probe)
app.command()(from_data.imitate)
app.command()(from_data.offline)
app.command()(experiments.sweep)
app.command()(experiments.report)
app.command()(operations.scale)
app.command()(operations.study)
app.command()(operations.predict)
app.command()(monitor)
app.command()(bench.bench)
app.command()(listings.tasks)
app.command()(listings.presets)
app.command()(listings.doctor)
app.add_typer(data.app, name="data")
app.add_typer(cluster.app, name="cluster")
