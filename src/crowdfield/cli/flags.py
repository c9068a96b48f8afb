"""Flags that several commands share, and how their text becomes the library's keywords."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from crowdfield.errors import InputError

Keywords = dict[str, Any]
Command = Callable[..., None]

_FEW_FLAGS = 16  # so many are read at a glance, and need no headings


@dataclass(frozen=True)
class Flag:
    """A flag that is named after its keyword, unless `spelling` says otherwise."""

    keyword: str
    metavar: str | None
    help: str
    kind: Any = str
    parse: Callable[[Any], Any] = lambda given: given
    spelling: str = ""
    section: str | None = None  # its heading in the help

    def parameter(self) -> inspect.Parameter:
        option = typer.Option(
            self.spelling or f"--{self.keyword}",
            metavar=self.metavar,
            help=self.help,
            show_default=False,
            rich_help_panel=self.section,
        )
        optional = self.kind | None
        annotation = Annotated[optional, option]  # type: ignore[valid-type]
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(self.name, kind, default=None, annotation=annotation)

    @property
    def name(self) -> str:
        return self.spelling.split("/")[0].lstrip("-").replace("-", "_") or self.keyword

    def value(self, given: Any) -> Any:
        try:
            return self.parse(given)
        except InputError:
            raise
        except ValueError:
            raise InputError(f"--{self.name} takes {self.metavar}, not {given!r}.") from None


class SectionedCommand(TyperCommand):
    """Lists a long help's flags under their headings, which Typer does only inside drawn boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in parameters:
            own = len(parameters) > _FEW_FLAGS and getattr(parameter, "rich_help_panel", None)
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(own or usual, []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def with_flags(**groups: tuple[Flag, ...]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command by a group of flags.

    The parameter then receives a dict of keywords, one for each of its flags that was given.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            keywords = {}
            for group, flags in groups.items():
                texts = ((flag, given.pop(flag.name)) for flag in flags)
                keywords[group] = {
                    flag.keyword: flag.value(text) for flag, text in texts if text not in (None, [])
                }
            command(**given, **keywords)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        every = own + [flag.parameter() for flags in groups.values() for flag in flags]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return run

    return decorate


def _column(name: str) -> str | None:
    return None if name.lower() == "none" else name


def names(given: list[str]) -> list[str] | str | None:
    """The names in a flag that is repeated or has commas: a list, one name, or None for "none"."""
    parts = [name.strip() for part in given for name in part.split(",")]
    return _column(parts[0]) if len(parts) == 1 else parts


def _numbers(text: str, separators: str = ",") -> tuple[float, ...]:
    return tuple(map(float, re.split(f"[{separators}]", text)))


def _limits(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if _column(end.strip()) else None for end in text.split(","))
    return low, high


def _resolution(text: str) -> float | tuple[float, ...]:
    return _numbers(text, "x,") if set(text) & set("x,") else float(text)


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _rasters(given: list[str]) -> dict[str, float | str]:
    return {name: _number_or_name(text) for name, text in (part.split("=", 1) for part in given)}


def _features(given: list[str]) -> Any:
    """Columns; or if any is NAME=FILE, the raster of each name, with None for a column."""
    if not any(re.search(r"=.*\.\w+$", part) for part in given):
        return names(given)
    parts = (each for part in given for each in ([part] if "=" in part else part.split(",")))
    return {name.strip(): file or None for name, _, file in (part.partition("=") for part in parts)}


def _labels(given: list[str]) -> list[str] | dict[str, float]:
    parts = given[0].split(",") if len(given) == 1 else given
    if not any("=" in part for part in parts):
        return parts
    return {word: float(number) for word, number in (part.rsplit("=", 1) for part in parts)}


def _keywords(given: list[str]) -> list[str]:
    """The keywords of the flags with these names, which must be flags that a folder keeps."""
    kept = {flag.name: flag.keyword for flag in KEPT}
    wanted = [name.strip() for part in given for name in part.split(",")]
    if unknown := [name for name in wanted if name not in kept]:
        raise InputError(f"--forget takes any of {', '.join(kept)}, not {unknown[0]!r}.")
    return [kept[name] for name in wanted]


def _section(heading: str, *flags: Flag) -> tuple[Flag, ...]:
    return tuple(replace(flag, section=heading) for flag in flags)


def _role(keyword: str, meaning: str) -> Flag:
    return Flag(keyword, "COLUMN", meaning, parse=_column)


def _roles(keyword: str, meaning: str) -> Flag:
    return Flag(keyword, "COLUMN,...", meaning, list[str], names)


def _label(keyword: str, meaning: str) -> Flag:
    def parse(given: list[str]) -> str | dict[str, str]:
        return given[0] if len(given) == 1 else dict(part.split("=", 1) for part in given)

    several = "For several outputs, repeat it as COLUMN=TEXT."
    return Flag(keyword, "TEXT", f"{meaning} {several}", list[str], parse)


_FILES = "Reading files"
_REPORT = "The report"
_COLUMNS = _section(
    "Columns",
    _roles("value", "The readings. Several columns are several outputs."),
    _roles("observer", "Who reported. Several columns make one id."),
    _role("group", "An observer's make or network."),
    _roles("item", "What was rated. Several columns make one id."),
    _role("first", "The first of two items that were compared."),
    _role("second", "The second."),
    _role("winner", "The id or the side that won, or a tie."),
    _role("criterion", "A column whose values name separate outputs."),
    Flag(
        "features",
        "COLUMN,...",
        "What the truth depends on, such as elevation. Wildcards work. NAME=FILE reads a raster.",
        list[str],
        _features,
    ),
    _roles("conditions", "What an observer's error depends on, such as humidity."),
    _role("sd", "The standard deviation that each reading claims."),
    _role("precision", "Or its precision."),
)
_PLACE_AND_TIME = _section(
    "Place and time",
    _role("lon", "Longitude."),
    _role("lat", "Latitude."),
    _role("x", "East, in the system of --crs or on a plain plane."),
    _role("y", "North, likewise."),
    Flag("crs", "CRS", "The system of --x and --y, such as EPSG:25833."),
    _role("time", "When. 'none' switches off this or any other role."),
    Flag("step", "LENGTH", "A time step, such as 10min, 1h or 1D. Inferred by default."),
    Flag("timezone", "ZONE", "Of days, and of times without a zone, such as Europe/Berlin."),
)
TRUST = _section(
    "What you know already",
    Flag("reference", "FILE", "Trusted readings, which set the scale.", list[str]),
    Flag(
        "retired",
        "ID,...",
        "Observers who have left, and need no visit. An update adds to them; none clears them.",
        list[str],
        lambda given: names(given) or [],
    ),
    Flag(
        "believe",
        "ID,...",
        "Observers whose unconfirmed readings are real. An update adds to them; none clears them.",
        list[str],
        lambda given: names(given) or [],
    ),
)
_MODEL = _section(
    "The model",
    Flag("model", "NAME", "crowd (the default), gp, hgp, trust, lob or nlob."),
    Flag("transform", "NAME", "auto (the default), linear, sqrt, log, ordinal or nominal."),
    Flag("limits", "LOW,HIGH", "The truth's range, such as 1,5 or 0,none.", parse=_limits),
    Flag(
        "tolerance",
        "AMOUNT,SHARE%",
        "The error that is no fault, such as 2, 15% or 2,15%. Chosen from the data by default.",
        parse=lambda text: text.split(",") if "," in text else text,
    ),
    Flag(
        "shared_error",
        "AMOUNT|SHARE%",
        "The sd of an error that all observers may share, such as 2, 30% or 0. By default, auto.",
        spelling="--shared-error",
    ),
    Flag("seed", "INTEGER", "Seeds random draws.", int),
)
_NAMES = _section(
    _REPORT,
    _label("unit", "The readings' unit, such as µg/m³."),
    _label("title", "What to call the values."),
)
FITTING = (*_COLUMNS, *_PLACE_AND_TIME, *TRUST, *_MODEL, *_NAMES)
SPELLING = _section(
    _FILES,
    Flag("sheet", "NAME", "The sheet of a workbook."),
    Flag("decimal", "MARK", "The decimal mark: . or ,"),
    Flag("dayfirst", None, "Whether 03/04 is in April.", bool, spelling="--dayfirst/--no-dayfirst"),
    Flag("encoding", "NAME", "The encoding of text files."),
)
SIDE_TABLES = _section(
    _FILES,
    Flag("stations", "FILE", "A table of observers, joined by id."),
    Flag("items", "FILE", "A table of items, joined by id."),
)
PARSING = _section(
    _FILES,
    Flag("missing", "CODE", "A code that means no reading. Repeat for more.", list[str]),
    Flag(
        "labels",
        "WORD=NUMBER,...",
        "Grades in words, or just the words from the lowest. Repeat it for words with commas.",
        list[str],
        _labels,
    ),
    Flag("where", "TEST", "Rows to keep, such as state=CA or 'rh<95'. Repeat for more.", list[str]),
    Flag("wide", None, "Whether each observer has a column.", bool, spelling="--wide/--no-wide"),
    *SPELLING,
)
READING = SIDE_TABLES + PARSING
RASTER = Flag(
    "features",
    "FEATURE=FILE",
    "A feature everywhere: a raster, or one number. Repeat for more.",
    list[str],
    _rasters,
    "--raster",
)
ABOVE = Flag(
    "above",
    "LIMIT",
    "A number; or for series, counts and maps, a name such as who-pm25-day.",
    parse=_number_or_name,
)
EVERY = Flag("every", "LENGTH", "Periods of the calendar: 1h, 1D, 1W, 1M, season or 1Y.")
STATISTIC = Flag("statistic", "NAME", "Of each period: mean, sum, max, or such as max8h.")
LEVEL = Flag("level", "SHARE", "What the intervals should hold. By default, 0.95.", float)
HOURS = Flag(
    "hours", "FROM-TO", "Local hours to keep, such as 22-5.", str, lambda t: _numbers(t, ",-")
)
TIME = Flag(
    "time",
    "TIME",
    "A moment, or a period START/END to average over. By default, all observed steps.",
    list[str],
    lambda given: given[0] if len(given) == 1 else given,
)
DRAWING = _section(
    "The map and limits",
    Flag(
        "resolution", "SIDE|COLUMNSxROWS", "A cell's side in metres, or 300x200.", str, _resolution
    ),
    Flag("bounds", "W,S,E,N", "The map's edges, in its own system.", parse=_numbers),
    HOURS,
    ABOVE,
    EVERY,
    RASTER,
)
CHANGE = _section(
    "A change",
    Flag("before", "PERIOD", "START/END, or such as 2024, 2024-03 or 'DJF 2024'."),
    Flag("after", "PERIOD", "The period to compare with it."),
    Flag("control", "FILE", "Places or areas whose change is taken off, or 'rest'."),
    Flag("weather", "FILE", "A table of the weather, whose effect is taken off."),
)
PLOT = Flag("plot", "FILE", "A .png to draw the answer in.")
PERIODS = (EVERY, HOURS, ABOVE, RASTER)  # what a series shares with a map
PAGE = _section(
    _REPORT,
    Flag("outline", "FILE", "GeoJSON of the area that the report is about."),
    Flag("background", "FILE", "A GeoTIFF to lie under the report's map."),
    Flag("credit", "TEXT", "Where the data came from, for the foot of the report."),
    Flag("tiles", "NAME", "The street map that the report offers, or none."),
    Flag(
        "anonymous",
        None,
        "Leave ids, readings and exact places out of the report.",
        bool,
        spelling="--anonymous/--no-anonymous",
    ),
)
CALIBRATION = Flag("calibration", None, "The keywords of `Fit.performance`, as calibrate set them.")
KEPT = (*DRAWING, *PAGE, *PARSING, CALIBRATION)  # what a folder of results keeps for later commands
FORGET = Flag(
    "forget", "FLAG,...", "Do without the folder's own flags, such as above.", list[str], _keywords
)
