"""The commands that ask a saved fit a question."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import crowdfield
from crowdfield.cli import flags
from crowdfield.cli.arguments import Json, Output, Places, Saved, Table
from crowdfield.cli.flags import Flag, Keywords, with_flags
from crowdfield.cli.screen import answer, show_visits, show_written
from crowdfield.progress import shown

_SAVED = (flags.FORGET,)


def check(model: Saved, out: Table = None, as_json: Json = False) -> None:
    """List the observers that need a visit, and why.

    Those that are faulty now come first, then the silent ones, then those that have recovered.
    A pipe or a file gets every column, as CSV.

    \b
    Example:
      crowdfield check results -o visits.csv
    """
    if out is None and not as_json and sys.stdout.isatty():
        show_visits(crowdfield.Folder(model).ask("check"))
    else:
        answer(model, "check", out, as_json)


@with_flags(
    keywords=(flags.LEVEL, flags.ABOVE, Flag("observer", "ID", "What this observer would report.")),
    spelling=flags.SPELLING,
    saved=_SAVED,
)
def predict(
    model: Saved,
    saved: Keywords,
    points: Annotated[
        str, typer.Argument(metavar="POINTS", help="A table of places, times, items or features.")
    ],
    keywords: Keywords,
    spelling: Keywords,
    out: Table = None,
    as_json: Json = False,
) -> None:
    """Estimate the truth at given points.

    \b
    Example:
      crowdfield predict results schools.csv --above 25
    """
    answer(model, "predict", out, as_json, points=points, **keywords, **spelling, **saved)


@with_flags(
    keywords=(
        flags.TIME,
        *flags.DRAWING,
        flags.STATISTIC,
        *flags.CHANGE,
        flags.LEVEL,
        Flag("crs", "CRS", "The map's system."),
    ),
    saved=_SAVED,
)
def map_(
    model: Saved,
    saved: Keywords,
    keywords: Keywords,
    out: Annotated[
        Path,
        typer.Option(
            "--out", "-o", metavar="FILE", help="A .tif, .nc, .png, .csv, .parquet or .geojson."
        ),
    ],
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write a map. Repeat --time for several moments.

    \b
    Examples:
      crowdfield map results --time '2025-01-08 18:00' -o evening.png
      crowdfield map results --before 2025-01 --after 2025-02 -o change.png
      crowdfield map results --time 2025-01-06/2025-01-13 --hours 22-5 -o nights.tif
    """
    with shown("Mapping"):
        crowdfield.Folder(model).map(out=out, output=output, **keywords, **saved)
    show_written(out, as_json)


@with_flags(
    keywords=(flags.TIME, flags.HOURS, flags.ABOVE, flags.RASTER, flags.LEVEL), saved=_SAVED
)
def average(
    model: Saved,
    saved: Keywords,
    areas: Annotated[Path, typer.Argument(metavar="AREAS", help="GeoJSON polygons or points.")],
    keywords: Keywords,
    out: Table = None,
    as_json: Json = False,
) -> None:
    """Estimate means over areas and a period.

    \b
    Example:
      crowdfield average results districts.geojson --time 2025-01-06/2025-01-07 --above 15
    """
    answer(model, "average", out, as_json, areas=areas, **keywords, **saved)


@with_flags(
    keywords=(flags.TIME, *flags.PERIODS, flags.STATISTIC, flags.LEVEL, flags.PLOT),
    spelling=flags.SPELLING,
    saved=_SAVED,
)
def series(
    model: Saved,
    saved: Keywords,
    keywords: Keywords,
    spelling: Keywords,
    places: Places = None,
    out: Table = None,
    as_json: Json = False,
) -> None:
    """Estimate the mean, total or maximum of each hour, day or month.

    \b
    Examples:
      crowdfield series results --every 1D
      crowdfield series rain --every 1D --statistic sum
      crowdfield series results schools.csv --above who-pm25-day -o days.csv
    """
    answer(model, "series", out, as_json, places=places, **keywords, **spelling, **saved)


@with_flags(
    keywords=(flags.TIME, *flags.PERIODS, flags.STATISTIC, flags.LEVEL),
    spelling=flags.SPELLING,
    saved=_SAVED,
)
def exceedances(
    model: Saved,
    saved: Keywords,
    keywords: Keywords,
    spelling: Keywords,
    places: Places = None,
    out: Table = None,
    as_json: Json = False,
) -> None:
    """Count the periods whose mean is over a limit.

    \b
    Examples:
      crowdfield exceedances results schools.csv --above who-pm25-day
      crowdfield exceedances results observers --above 25 --every 1D
    """
    answer(model, "exceedances", out, as_json, places=places, **keywords, **spelling, **saved)


@with_flags(
    keywords=(
        flags.TIME,
        *flags.DRAWING,
        *flags.PAGE,
        *flags.CHANGE,
        Flag("wind", "FILE", "A table of the wind, to show the mean under each direction."),
        Flag("places", "FILE", "Places or areas, for a change and for the wind."),
        Flag("by", "COLUMN", "A column that describes the items, for a leaderboard."),
    ),
    saved=_SAVED,
)
def report(
    model: Saved,
    saved: Keywords,
    keywords: Keywords,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="An .html file.")],
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write a report that opens offline.

    \b
    Examples:
      crowdfield report results --anonymous --above 25 -o council.html
      crowdfield report results --before 2025-03 --after 2025-04 --wind wind.csv -o street.html
    """
    with shown("Writing the report"):
        crowdfield.Folder(model).report(out, output=output, **keywords, **saved)
    show_written(out, as_json)


@with_flags(
    keywords=(
        Flag(
            "candidates",
            "FILE",
            "What to choose from; 'observers' for sensors to check; 'gold' for items.",
        ),
        flags.RASTER,
    ),
    saved=_SAVED,
)
def suggest(
    model: Saved,
    saved: Keywords,
    keywords: Keywords,
    n: Annotated[int, typer.Option("-n", help="How many.")] = 10,
    out: Table = None,
    as_json: Json = False,
) -> None:
    """Choose where to measure, or what to rate, next.

    \b
    Examples:
      crowdfield suggest results -n 5
      crowdfield suggest results --candidates observers
      crowdfield suggest scores --candidates gold
    """
    if answer(model, "suggest", out, as_json, n=n, **keywords, **saved).empty:
        print("Nothing is left to suggest: every candidate has been rated.", file=sys.stderr)
