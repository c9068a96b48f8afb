"""OpenAQ: the archive's CSV, the older download's CSV and the JSON of API version 3."""

from typing import Any

import pandas as pd

from crowdfield.tables.cells import as_text
from crowdfield.tables.networks.common import Columns, by_quantity, export, file_stem, from_records
from crowdfield.tables.sheet import Sheet
from crowdfield.tables.times import read_stamps, to_utc

NAMES = {"relativehumidity": "humidity"}
HOUR = pd.Timedelta(hours=1)


def from_table(sheet: Sheet) -> Sheet | None:
    archived = Columns(sheet).has("locationid")
    if (converted := _convert(sheet)) and archived:
        sheet.table["time"] = _starts(sheet.table).array
        sheet.notes.append("OpenAQ stamps the end of each interval; times were moved to its start.")
    return converted


def _starts(table: pd.DataFrame) -> pd.Series:
    """An interval is a series' least spacing if that is a day or under an hour, or else an hour."""
    ends = pd.Series(to_utc(read_stamps(table["time"], None), "UTC"))
    series = [pd.Series(table[name].fillna("").array) for name in ("observer", "measures")]
    gaps = ends.sort_values().groupby(series).diff().sort_index()
    least = gaps.where(gaps > pd.Timedelta(0)).groupby(series).transform("min")
    return ends - least.where((least < HOUR) | (least == 24 * HOUR), HOUR)


def _convert(sheet: Sheet) -> Sheet | None:
    cells = Columns(sheet)
    unit, time = cells.first("unit", "units"), cells.first("utc", "datetimeutc", "datetime")
    own = cells.has("locationid") or cells.has("location", "utc", "local")
    if not (own and cells.has("parameter", "value")) or unit is None or time is None:
        return None
    parameter = as_text(cells["parameter"]).replace(NAMES)
    quantities, measures = by_quantity(parameter, cells["value"], unit)
    station = cells.first("locationid", "location")
    return export(
        sheet,
        "openaq",
        quantities,
        observer=station,
        time=time,
        lon=cells.first("lon", "longitude"),
        lat=cells.first("lat", "latitude"),
        location=station,
        measures=measures,
    )


def from_json(name: str, document: Any) -> Sheet | None:
    """One sensor's measurements. They do not say which sensor, so the file's name does."""
    meta = document.get("meta") if isinstance(document, dict) else None
    if not (isinstance(meta, dict) and meta.get("name") == "openaq-api"):
        return None
    if not all("period" in result for result in document["results"]):
        return None
    records = [
        {
            "location_id": file_stem(name),
            "datetime": result["period"]["datetimeFrom"]["utc"],
            "lon": (result.get("coordinates") or {}).get("longitude"),
            "lat": (result.get("coordinates") or {}).get("latitude"),
            "parameter": result["parameter"]["name"],
            "unit": result["parameter"]["units"],
            "value": result["value"],
        }
        for result in document["results"]
    ]
    return _convert(from_records(name, records))
