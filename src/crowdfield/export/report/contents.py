"""What the report is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from crowdfield.export.atomic import PathLike
from crowdfield.export.findings import Summary
from crowdfield.tables import Roles

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class CrowdTables:
    """One output's observers and readings, which every report has."""

    summary: Summary
    roles: Roles
    observers: pd.DataFrame
    faults: pd.DataFrame
    readings: pd.DataFrame  # those that were used, with what the fit made of each
    references: pd.DataFrame | None = None
    curves: pd.DataFrame | None = None  # observers' responses to the truth
    unconfirmed: pd.DataFrame | None = None  # as in `Result`
    decibels: bool = False


@dataclass(frozen=True)
class RatedItems:
    items: pd.DataFrame
    grades: pd.DataFrame | None = None
    confusion: Callable[[Any], pd.DataFrame] | None = None  # of an observer, if there are grades
    # Means of groups of items from the highest down, with the chance that each `beats` the next.
    board: pd.DataFrame | None = None


@dataclass(frozen=True)
class PageOptions:
    """The user's choices, as for `Fit.report`."""

    outline: Any = None
    background: PathLike | None = None
    tiles: str | Mapping[str, Any] | None = None
    anonymous: bool = False
    credit: str | None = None
    change: pd.DataFrame | None = None
    wind: pd.DataFrame | None = None


@dataclass(frozen=True)
class Limit:
    value: float
    text: str  # with its unit, and its name if it has one
    every: str | None = None  # the period whose mean it is for, if one was stated
    bands: dict[str, float] = field(default_factory=dict)  # of an index, and where each begins

    @classmethod
    def of(cls, dataset: "xr.Dataset | None") -> "Limit | None":
        """The limit that a map was made with."""
        if dataset is None:
            return None
        if "exceedances" in dataset:
            stated = dataset["exceedances"].attrs
            edges = [float("-inf"), *map(float, stated.get("breakpoints", []))]
            names = stated["bands"].split(", ") if "bands" in stated else []
            bands = dict(zip(names, edges, strict=False))
            return cls(float(stated["above"]), stated["limit"], stated["every"], bands)
        if "above" not in dataset.attrs:
            return None
        value = float(dataset.attrs["above"])
        return cls(value, f"{value:g} {dataset['mean'].attrs.get('units', '')}".rstrip())


@dataclass(frozen=True)
class Count:
    """How often the limit was passed at one place, in the main map's system."""

    x: float
    y: float
    why: str  # why this place was chosen, such as "where it happened most"
    every: str  # the period, such as "day"
    mean: float
    lower: int
    upper: int
    periods: int


@dataclass(frozen=True)
class Timeline:
    """Means over an area. Each table has the columns of `predict`."""

    area: str  # such as "the whole map"
    every: str  # the length of the periods of `series`
    series: pd.DataFrame  # by start; with `until`, and `highest` at any observer's place
    days: pd.DataFrame | None  # by start; with `whole`, whether the day has enough readings
    hours: pd.DataFrame | None  # by local hour of the day


@dataclass(frozen=True)
class PeriodMaps:
    maps: "xr.Dataset"  # by each period's start
    every: str  # such as "day"
    whole: pd.Series  # whether each period has enough readings to count


@dataclass(frozen=True)
class Peaks:
    """Local events and other high points, by falling `lower`; `sunlit` events come last."""

    # x, y and time, and there the columns of `predict`. An event also has since, until,
    # background and witnesses, and is `sunlit` if most of those stand in the sun.
    table: pd.DataFrame
    step: str | None  # the length of time that a value is for
    close_ups: "dict[int, xr.Dataset]" = field(default_factory=dict)  # by position in the table
    # x, y and value of higher readings still, from neighbours who were too few to be believed.
    unconfirmed: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class Overview:
    """Where, when and how often. Each part of the page appears if its data are given."""

    grid: "xr.Dataset | None" = None  # the main map
    frames: "xr.Dataset | None" = None  # the maps of the time slider
    timeline: Timeline | None = None
    peaks: Peaks | None = None
    count: Count | None = None
    periods: PeriodMaps | None = None
    measured: "xr.Dataset | None" = None  # the main map, blank where nobody measured
    complete: bool = False  # whether every step has a frame
