"""PurpleAir: the download tool's CSV, the API's JSON and a unit's SD card."""

import re
from typing import Any

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.tables.networks.common import Columns, converted, export, file_stem, from_records
from crowdfield.tables.numbers import as_numbers
from crowdfield.tables.sheet import Sheet

SIZES = {"pm25": "pm25", "pm10": "pm100", "pm1": "pm10"}  # the keys of pm2.5, pm10.0 and pm1.0
VARIANTS = ("atm", "cf1", "", "alt")  # the maker's conversions to mass, by our preference
OWN_FIELD = re.compile(r"pm(10|25|100)(atm|cf1|alt)[ab]?|sensorindex")
DOWNLOAD_NAME = re.compile(r"(\d+) \d{4}-\d\d-\d\d ")


def from_table(sheet: Sheet) -> Sheet | None:
    cells = Columns(sheet)
    if cells.has("utcdatetime", "macaddress"):
        return _convert(sheet, cells["macaddress"], cells["utcdatetime"])
    stem = file_stem(sheet.name)
    own = any(map(OWN_FIELD.fullmatch, cells.names)) or DOWNLOAD_NAME.match(stem)
    if not own or cells.names.get("timestamp", "").lower() != "time_stamp" or cells.has("observer"):
        return None
    observer: Any = cells.first("sensorindex", "sensorid")
    if observer is None:
        index = re.match(r"\d+(?=$|[ _])", stem)
        observer = index[0] if index else stem
    return _convert(sheet, observer, cells["timestamp"])


def from_json(name: str, document: Any) -> Sheet | None:
    if not (isinstance(document, dict) and {"api_version", "fields", "data"} <= set(document)):
        return None
    fields = document["fields"]
    sheet = from_records(name, [dict(zip(fields, row, strict=True)) for row in document["data"]])
    cells = Columns(sheet)
    observer = cells["sensorindex"] if cells.has("sensorindex") else document["sensor_index"]
    time = cells.first("timestamp", "lastseen")
    return _convert(sheet, observer, document.get("data_time_stamp") if time is None else time)


def _convert(sheet: Sheet, observer: Any, time: Any) -> Sheet:
    cells = Columns(sheet)
    quantities: dict[str, Any] = {}
    for quantity, size in SIZES.items():
        if found := _particles(cells, size):
            quantities[quantity], origin = found
            if quantity == "pm25":
                sheet.notes.append(f"PurpleAir's pm25 is its {origin}, with no correction.")
    if (fahrenheit := cells.first("temperature", "temperaturea", "currenttempf")) is not None:
        quantities["temperature"] = converted(fahrenheit, "f")
    for quantity in ("humidity", "pressure"):
        if (column := cells.first(quantity, f"{quantity}a", f"current{quantity}")) is not None:
            quantities[quantity] = column
    lon, lat = cells.first("longitude", "lon"), cells.first("latitude", "lat")
    if cells.has(SIZES["pm1"]):  # "pm1.0" would answer to the name pm10
        sheet.table = sheet.table.drop(columns=cells.names[SIZES["pm1"]])
    time = time if quantities else None  # a list of sensors is for `stations`
    return export(sheet, "purpleair", quantities, observer=observer, time=time, lon=lon, lat=lat)


def _particles(cells: Columns, size: str) -> tuple[Floats, str] | None:
    """One size's readings, from a single field or as the mean of the two lasers' fields."""
    for variant in VARIANTS:
        field = size + variant
        keys = (
            [field] if cells.has(field) else [k for k in (f"{field}a", f"{field}b") if cells.has(k)]
        )
        if keys:
            mean = np.mean([as_numbers(cells[key]) for key in keys], axis=0)
            return mean, " averaged with ".join(cells.names[key] for key in keys)
    return None
