"""The table that every network's export becomes.

Its columns are `observer`, `network`, `time`, `lon`, `lat`, one for each quantity, and `measures`,
which lists the quantities that the row itself reports. Particles are in µg/m³, temperature in °C,
humidity in %, pressure in hPa; a gas by volume is in ppb, and named like `no2_ppb`.
"""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats
from crowdfield.tables import columns
from crowdfield.tables.cells import as_text
from crowdfield.tables.numbers import as_numbers
from crowdfield.tables.sheet import Sheet, located

NETWORK, MEASURES, LOCATION = "network", "measures", "location"
FIRST = ["observer", NETWORK, "time", "lon", "lat"]
# The ending of a quantity's name, and the gain and offset that give the common unit.
UNITS = {
    "ppm": ("_ppb", 1000, 0),
    "partspermillion": ("_ppb", 1000, 0),
    "ppb": ("_ppb", 1, 0),
    "partsperbillion": ("_ppb", 1, 0),
    "mgm3": ("", 1000, 0),
    "f": ("", 1 / 1.8, -32 / 1.8),
    "degreesfahrenheit": ("", 1 / 1.8, -32 / 1.8),
    "pa": ("", 0.01, 0),
}


class Columns:
    """A sheet's columns by key, so that their case and punctuation do not matter."""

    def __init__(self, sheet: Sheet) -> None:
        self.table = sheet.table
        self.names = {columns.key(name): name for name in sheet.table}

    def has(self, *keys: str) -> bool:
        return all(key in self.names for key in keys)

    def first(self, *keys: str) -> pd.Series | None:
        return next((self[key] for key in keys if key in self.names), None)

    def __getitem__(self, key: str) -> pd.Series:
        return self.table[self.names[key]]


def from_records(name: str, records: list[dict[str, Any]]) -> Sheet:
    return Sheet(name, located(pd.DataFrame(records, dtype=object), name))


def file_stem(name: str) -> str:
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", PurePath(name).name)


def converted(column: pd.Series, unit: str) -> Floats:
    _, gain, offset = UNITS[unit]
    return as_numbers(column) * gain + offset


def by_quantity(
    names: pd.Series, values: pd.Series, units: pd.Series
) -> tuple[dict[str, Floats], pd.Series]:
    """Spread a column of mixed quantities over a column each. Also gives each row's quantity."""
    numbers = as_numbers(values)
    kinds = pd.DataFrame({"name": as_text(names).array, "unit": as_text(units).array}).fillna("")
    quantities: dict[str, Floats] = {}
    measures = np.empty(len(numbers), object)
    for (name, unit), rows in kinds.groupby(["name", "unit"]).indices.items():
        ending, gain, offset = UNITS.get(columns.key(unit), ("", 1, 0))
        quantity = (columns.key(name) or "unnamed") + ending
        column = quantities.setdefault(quantity, np.full(len(numbers), np.nan))
        column[rows], measures[rows] = numbers[rows] * gain + offset, quantity
    return quantities, pd.Series(measures)


def export(sheet: Sheet, network: str, quantities: Mapping[str, Any], **about: Any) -> Sheet:
    """The sheet under the common names. `about` gives the observer, time, lon, lat and the like.

    The export's other columns follow, but for those that could be taken for one of these.
    """
    given = {NETWORK: network, MEASURES: " ".join(quantities) or None} | about | dict(quantities)
    cells = {
        name: column.array if isinstance(column, pd.Series) else column
        for name, column in given.items()
        if column is not None
    }
    table = pd.DataFrame(cells, sheet.table.index)
    for name in table.columns.intersection(["observer", NETWORK, MEASURES, LOCATION]):
        table[name] = as_text(table[name]).array
    for name in table.columns.intersection(["lon", "lat", *quantities]):
        table[name] = as_numbers(table[name])
    if {"lon", "lat"} <= set(table) and table["lon"].isna().all():
        table = table.drop(columns=["lon", "lat"])
    order = dict.fromkeys(name for name in [*FIRST, *quantities, *table] if name in table)

    taken = {columns.key(name) for name in table}
    misleading = columns.usual_for(list(sheet.table), "value", "time", "lon", "lat")
    others = [n for n in sheet.table if n not in misleading and columns.key(n) not in taken]
    sheet.table = pd.concat([table[list(order)], sheet.table[others].infer_objects()], axis=1)
    sheet.network, sheet.quantities = network, list(quantities)
    return sheet
