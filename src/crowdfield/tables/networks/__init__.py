"""Sensor networks' exports, recognised by content and given common names and units.

To add a network, write a module whose function returns `export(...)` for its own files and None
for any other, and list that function here.
"""

import pandas as pd

from crowdfield.tables.networks import (
    bgeigie,
    epa,
    netatmo,
    openaq,
    purpleair,
    safecast,
    sensor_community,
)
from crowdfield.tables.sheet import Sheet
from crowdfield.tables.times import read_stamps, to_utc

LOGS = (bgeigie.from_log,)  # given a file's name and text
DOCUMENTS = (  # given its name and parsed JSON
    netatmo.from_json,
    openaq.from_json,
    purpleair.from_json,
    sensor_community.from_json,
)
TABLES = (  # given its sheet
    epa.from_table,
    openaq.from_table,
    purpleair.from_table,
    safecast.from_table,
    sensor_community.from_table,
)


def recognise(sheet: Sheet, dayfirst: bool | None) -> Sheet:
    """A network's export under the common names and with its times read, or the sheet as it is."""
    if not sheet.network:
        sheet = next(filter(None, (convert(sheet) for convert in TABLES)), sheet)
    if sheet.network and "time" in sheet.table:
        order = sheet.dayfirst if dayfirst is None else dayfirst
        times: pd.DatetimeIndex = to_utc(read_stamps(sheet.table["time"], order), "UTC")
        sheet.table["time"] = times.tz_localize(None) if sheet.local_dates else times
    return sheet
