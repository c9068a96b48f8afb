"""Netatmo: the JSON of `getpublicdata`. Each module of a station has its own time."""

from collections.abc import Iterator
from typing import Any

from crowdfield.tables.networks.common import export, from_records
from crowdfield.tables.sheet import Sheet

ABOUT = ("observer", "time", "lon", "lat", "measures")


def from_json(name: str, document: Any) -> Sheet | None:
    body = document.get("body") if isinstance(document, dict) else None
    first = body[0] if isinstance(body, list) and body else None
    if not (isinstance(first, dict) and {"_id", "place", "measures"} <= set(first)):
        return None
    sheet = from_records(name, [record for station in body or () for record in _records(station)])
    table = sheet.table
    quantities = {column: table[column] for column in table if column not in (*ABOUT, "altitude")}
    about = {column: table[column] for column in ABOUT}
    return export(sheet, "netatmo", quantities, location=table["observer"], **about)


def _records(station: dict[str, Any]) -> Iterator[dict[str, Any]]:
    lon, lat = station["place"]["location"]
    about = {"observer": station["_id"], "lon": lon, "lat": lat}
    about["altitude"] = station["place"].get("altitude")
    for module in station["measures"].values():
        if "res" in module:
            stamped = [
                (time, dict(zip(module["type"], values, strict=True)))
                for time, values in module["res"].items()
            ]
        else:  # a rain or wind gauge
            values = {field: x for field, x in module.items() if not field.endswith("_timeutc")}
            stamped = [(module[field], values) for field in module if field not in values]
        for time, values in stamped:
            yield values | about | {"time": int(time), "measures": " ".join(values)}
