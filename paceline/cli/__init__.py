"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from paceline.cli import bench, cluster, data, experiments, from_data, listings, operations, runs
from paceline.cli.diagnose import diagnose
from paceline.cli.monitor import monitor
from paceline.cli.streams import outliving_readers
from paceline.cli.weights import import_weights
from paceline_base.errors import EnvError, InputError, RunFailedError


class _Commands(TyperGroup):
    def invoke(self, context: Any) -> Any:
        """Runs a command, and turns the errors that users see into a message and an exit code."""
        with outliving_readers():
            try:
                return super().invoke(context)
            except (InputError, RunFailedError, EnvError, OSError) as error:
                print(f"Error: {error}", file=sys.stderr)
                raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
            except KeyboardInterrupt:
                raise typer.Exit(130) from None


app = typer.Typer(
    cls=_Commands,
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
def _take_version_flag(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    pass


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
