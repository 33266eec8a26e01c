"""The ``subspan`` command.

Commands import the numerical libraries when they run, so that the help appears at once.
"""

from collections.abc import Sequence
from typing import Annotated

import typer

from subspan import __version__
from subspan.cli.anomalies import anomalies
from subspan.cli.calibrating import calibrate
from subspan.cli.clustering import cluster
from subspan.cli.completing import complete
from subspan.cli.help import Command
from subspan.cli.models import fit, predict, recommend
from subspan.cli.pca import pca
from subspan.cli.regressing import regress
from subspan.cli.reporting import report
from subspan.cli.running import command
from subspan.cli.scoring import demo, evaluate
from subspan.cli.tracking import track

__all__ = ["app", "main"]

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    demo, report, complete, evaluate, fit, predict, recommend,
    anomalies, track, calibrate, pca, regress, cluster,
)  # fmt: skip
for _function in _COMMANDS:
    _summary = str(_function.__doc__).splitlines()[0]
    app.command(cls=Command, short_help=_summary)(command(_function))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"subspan {__version__}")
        raise typer.Exit


@app.callback()
def _subspan(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    """Fill the gaps in a table or ratings file, with no tuning."""


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    app(args, prog_name="subspan")
