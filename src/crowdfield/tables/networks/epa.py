"""The US EPA's Air Quality System: "Download Daily Data", and the hourly and daily bulk files."""

import pandas as pd

from crowdfield.tables.cells import as_text
from crowdfield.tables.networks.common import Columns, by_quantity, export
from crowdfield.tables.sheet import Sheet

PARAMETERS = {
    "88101": "pm25",
    "88502": "pm25",
    "81102": "pm10",
    "44201": "o3",
    "42602": "no2",
    "42401": "so2",
    "42101": "co",
    "62101": "temperature",
    "62201": "humidity",
    "64101": "pressure",
}
SITE_DIGITS = {"statecode": 2, "countycode": 3, "sitenum": 4}


def from_table(sheet: Sheet) -> Sheet | None:
    cells = Columns(sheet)
    daily = [key for key in cells.names if key.startswith("daily") and "concentration" in key]
    value = cells.first(*daily, "samplemeasurement", "arithmeticmean")
    code = cells.first("aqsparametercode", "parametercode")
    unit = cells.first("units", "unitsofmeasure")
    time = cells.first("date", "datelocal")
    if value is None or code is None or unit is None or time is None or not cells.has("poc"):
        return None
    # A spreadsheet drops the zeros with which these codes begin.
    if cells.has("siteid"):
        site = as_text(cells["siteid"]).str.zfill(sum(SITE_DIGITS.values()))
    elif cells.has(*SITE_DIGITS):
        state, county, number = (as_text(cells[k]).str.zfill(n) for k, n in SITE_DIGITS.items())
        site = state + county + number.array
    else:
        return None
    if cells.has("dategmt", "timegmt"):
        time = as_text(cells["dategmt"]) + " " + as_text(cells["timegmt"])
    else:
        sheet.local_dates = True
    names: pd.Series = as_text(code).replace(PARAMETERS)
    quantities, measures = by_quantity(names, value, unit)
    sheet.dayfirst = False
    return export(
        sheet,
        "epa",
        quantities,
        observer=site + "-" + as_text(cells["poc"]),  # a site numbers its monitors by POC
        time=time,
        lon=cells.first("sitelongitude", "longitude"),
        lat=cells.first("sitelatitude", "latitude"),
        location=site,
        measures=measures,
    )
