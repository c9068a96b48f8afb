"""OpenAQ: the archive's CSV, the older download's CSV and the JSON of API version 3."""

from typing import Any

from crowdfield.tables.cells import as_text
from crowdfield.tables.networks.common import Columns, by_quantity, export, file_stem, from_records
from crowdfield.tables.sheet import Sheet

NAMES = {"relativehumidity": "humidity"}


def from_table(sheet: Sheet) -> Sheet | None:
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
    return from_table(from_records(name, records))
