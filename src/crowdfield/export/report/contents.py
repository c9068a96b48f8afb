"""What the report is told of where, when and how often, beyond a fit's own tables."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import xarray as xr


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
class Peaks:
    """Local events and other high points, by falling `lower`; `sunlit` events come last."""

    # x, y and time, and there the columns of `predict`. An event also has since, until,
    # background and witnesses, and is `sunlit` if most of those stand in the sun.
    table: pd.DataFrame
    step: str | None  # the length of time that a value is for
    close_ups: "dict[int, xr.Dataset]" = field(default_factory=dict)  # by position in the table
    # x, y and value of higher readings still, from neighbours who were too few to be believed.
    unconfirmed: pd.DataFrame = field(default_factory=pd.DataFrame)
