"""Safecast's bGeigie logs: sentences like a GPS's, each with a checksum."""

import functools
import operator
import re
from typing import Any

import pandas as pd

from crowdfield.tables.networks.common import export
from crowdfield.tables.sheet import Sheet, located
from crowdfield.tables.source import SET_ASIDE

RADIATION = re.compile(r"^\$[A-Z]{2,3}RDD,", re.MULTILINE)
OTHER_SENTENCE = re.compile(r"#|\$(?![A-Z]{2,3}RDD)[A-Z]+,.*\*\w\w$")
CHECKED = re.compile(r"\$(.*)\*([0-9A-Fa-f]{1,2})")
COLUMNS = ["observer", "time", "lon", "lat", "cpm", "counts_5s", "altitude", SET_ASIDE]
SAMPLE = 2**16


def from_log(name: str, text: str) -> Sheet | None:
    if not RADIATION.search(text[:SAMPLE]):
        return None
    lines = {
        number: line
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line and not OTHER_SENTENCE.match(line)
    }
    table = pd.DataFrame(list(map(_reading, lines.values())), columns=COLUMNS)
    table = located(table, name, list(lines))
    about = {column: table[column] for column in ("observer", "time", "lon", "lat")}
    return export(Sheet(name, table), "safecast", {"cpm": table["cpm"]}, **about)


def _reading(line: str) -> dict[str, Any]:
    sentence = CHECKED.fullmatch(line)
    if not sentence:
        return {SET_ASIDE: "line incomplete"}
    # Logs with a stray minus sign before a coordinate may have a checksum without it.
    if int(sentence[2], 16) not in (
        _checksum(sentence[1]),
        _checksum(sentence[1].replace(",-", ",")),
    ):
        return {SET_ASIDE: "checksum wrong"}
    try:
        _, device, time, cpm, counts, _, counted, *gps = sentence[1].split(",")
        lat, north_south, lon, east_west, altitude, fixed, *_ = gps
        reading = {"observer": device, "time": time, "cpm": float(cpm), "counts_5s": float(counts)}
        if fixed != "A":
            return reading | {SET_ASIDE: "no GPS fix"}
        reading |= {"lon": _degrees(lon, east_west), "lat": _degrees(lat, north_south)}
        reading["altitude"] = float(altitude)
    except ValueError:
        return {SET_ASIDE: "line garbled"}
    # The count is void until the counter has run for a whole minute.
    return reading | {SET_ASIDE: None if counted == "A" else "count void"}


def _checksum(body: str) -> int:
    return functools.reduce(operator.xor, body.encode(), 0)


def _degrees(packed: str, hemisphere: str) -> float:
    """From dddmm.mmmm. Some firmware writes a minus sign as well as the hemisphere."""
    degrees, minutes = divmod(abs(float(packed)), 100)
    return (degrees + minutes / 60) * (-1 if hemisphere in ("S", "W") else 1)
