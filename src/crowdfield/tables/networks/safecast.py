"""Safecast: the CSV of all measurements. Times are UTC, and each unit is a quantity."""

import numpy as np

from crowdfield.tables.cells import as_text
from crowdfield.tables.networks.common import Columns, by_quantity, export
from crowdfield.tables.numbers import as_numbers
from crowdfield.tables.sheet import Sheet


def from_table(sheet: Sheet) -> Sheet | None:
    cells = Columns(sheet)
    if not cells.has(
        "capturedtime", "latitude", "longitude", "value", "unit", "deviceid", "loaderid"
    ):
        return None
    quantities, measures = by_quantity(cells["unit"], cells["value"], cells["unit"])
    counts = (measures == "cpm").to_numpy()
    # Rows from a drive's log name no device, but the upload that they came in.
    upload = "upload " + as_text(cells["loaderid"])
    return export(
        sheet,
        "safecast",
        quantities,
        observer=as_text(cells["deviceid"]).fillna(upload),
        time=cells["capturedtime"],
        lon=cells["longitude"],
        lat=cells["latitude"],
        measures=measures,
        set_aside=np.where(counts & (as_numbers(cells["value"]) < 0), "negative count", ""),
    )
