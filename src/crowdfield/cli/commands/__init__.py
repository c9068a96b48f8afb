"""The commands. Each imports the library only when it runs, so that --help is quick."""

from functools import partial
from typing import Annotated

import typer

import crowdfield
from crowdfield.cli.commands import (
    apps,
    calibrations,
    causes,
    downloads,
    experiments,
    fits,
    judgements,
    queries,
)
from crowdfield.cli.flags import SectionedCommand

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_command = partial(app.command, cls=SectionedCommand)
_command()(apps.app)
_command()(fits.demo)
_command()(downloads.fetch)
_command()(downloads.refresh)
_command()(fits.fit)
_command()(fits.update)
_command()(queries.check)
_command()(calibrations.calibrate)
_command()(calibrations.correct)
_command()(queries.predict)
_command("map")(queries.map_)
_command()(queries.average)
_command()(queries.series)
_command()(queries.exceedances)
_command()(causes.change)
_command()(causes.wind)
_command()(judgements.means)
_command()(judgements.compare)
_command()(judgements.explain)
_command()(queries.report)
_command()(queries.suggest)
_command()(experiments.evaluate)
_command()(experiments.reproduce)


def _version(asked: bool) -> None:
    if asked:
        print(f"crowdfield {crowdfield.__version__}")
        raise typer.Exit


@app.callback()
def _crowdfield(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """True maps and ratings from many observers of unknown quality.

    \b
    Examples:
      crowdfield app
      crowdfield demo
      crowdfield fit readings.csv --reference official.csv -o results
      crowdfield predict results places.csv
    """
