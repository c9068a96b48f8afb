"""Sensor.Community: the archive's CSV and the API's JSON. Times are UTC."""

from typing import Any

from crowdfield.tables.networks.common import Columns, converted, export, from_records
from crowdfield.tables.sheet import Sheet

FIELDS = {"p2": "pm25", "p1": "pm10", "p0": "pm1", "noiselaeq": "noise"}
FIELDS |= {name: name for name in ("temperature", "humidity", "pressure")}


def from_table(sheet: Sheet) -> Sheet | None:
    cells = Columns(sheet)
    if not cells.has("sensorid", "sensortype", "location", "lat", "lon", "timestamp"):
        return None
    quantities: dict[str, Any] = {
        name: cells[key] for key, name in FIELDS.items() if cells.has(key)
    }
    if not quantities:
        return None
    if "pressure" in quantities:
        quantities["pressure"] = converted(cells["pressure"], "pa")
    about = {name: cells[name] for name in ("lon", "lat", "location")}
    if cells.has("measures"):
        about["measures"] = cells["measures"]
    return export(
        sheet,
        "sensor.community",
        quantities,
        observer=cells["sensorid"],
        time=cells["timestamp"],
        **about,
    )


def from_json(name: str, document: Any) -> Sheet | None:
    first = document[0] if isinstance(document, list) and document else None
    if not (isinstance(first, dict) and {"sensordatavalues", "sensor", "location"} <= set(first)):
        return None
    return from_table(from_records(name, list(map(_record, document))))


def _record(entry: dict[str, Any]) -> dict[str, Any]:
    values = {part["value_type"]: part["value"] for part in entry["sensordatavalues"]}
    keys = [field.lower().replace("_", "") for field in values]
    return values | {
        "sensor_id": entry["sensor"]["id"],
        "sensor_type": entry["sensor"]["sensor_type"]["name"],
        "location": entry["location"]["id"],
        "lon": entry["location"]["longitude"],
        "lat": entry["location"]["latitude"],
        "indoor": entry["location"].get("indoor"),
        "timestamp": entry["timestamp"],
        "measures": " ".join(FIELDS[key] for key in keys if key in FIELDS),
    }
