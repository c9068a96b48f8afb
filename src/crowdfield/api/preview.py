"""`preview`: what `fit` would make of some files, without the wait for a fit."""

import inspect
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.api.fetched_folder import with_downloads
from crowdfield.api.fit import fit
from crowdfield.api.raster_features import with_rasters_read
from crowdfield.arrays import spaced
from crowdfield.errors import InputError
from crowdfield.inference.inputs import gather
from crowdfield.tables import USED, Readings, Roles
from crowdfield.tables.loading.loader import open_table
from crowdfield.tables.source import Options

_ROWS = 8
_MOST_PLACES = 2000
_MOST_TOWNS = 8
_SPELLING = ("sheet", "decimal", "dayfirst", "encoding")
_OF_A_CLUSTER = ("client", "folder")


def preview(data: Any, **keywords: Any) -> dict[str, Any]:
    """Read and check the arguments of `fit`, and say what was understood, in the types of JSON.

    The answer has the table's `columns` and first `rows`, if it can be opened. If it cannot be
    fitted, `problem` is the error, and `settings` are the keywords that it names. Otherwise there
    are `roles`, `counts`, `set_aside`, `period`, `notes`, `warnings` and, with places, a `map`.
    """
    given = inspect.signature(fit).bind(data, **keywords)
    given.apply_defaults()
    arguments = {name: each for name, each in given.arguments.items() if name not in _OF_A_CLUSTER}
    try:
        inputs, _ = gather(**with_rasters_read(with_downloads(arguments)))
    except InputError as error:
        named = re.findall(r"\b([a-z_]+)=|--(?:no-)?([a-z]+)", str(error))
        settings = [name for pair in named for name in pair if name in arguments]
        found = {"problem": str(error), "settings": list(dict.fromkeys(settings))}
        with suppress(InputError):
            spelling = Options(**{name: arguments[name] for name in _SPELLING})
            found |= _head(open_table(data, spelling).table)
        return found
    readings, reference = inputs[0]
    used = readings.used
    aside = readings.status[readings.status != USED].astype(str).value_counts()
    times = used["time"].dt.tz_convert(readings.roles.timezone) if "time" in used else None
    return _head(readings.table) | {
        "roles": _roles(readings.roles),
        "counts": {
            "rows": len(readings.table),
            "used": len(used),
            "observers": used["observer"].nunique(),
            "items": used["item"].nunique() if "item" in used else 0,
            "references": 0 if reference is None else len(reference.used),
        },
        "set_aside": {str(reason): int(count) for reason, count in aside.items()},
        "period": None
        if times is None
        else [f"{times.agg(e):%Y-%m-%d %H:%M}" for e in ("min", "max")],
        "notes": readings.notes + (reference.notes if reference else []),
        "warnings": readings.warnings + (reference.warnings if reference else []),
        "map": _map(readings) if readings.roles.place else None,
    }


def _head(table: pd.DataFrame) -> dict[str, Any]:
    rows = table.head(_ROWS).astype(object)
    cells = rows.where(rows.notna(), "").map(str).to_numpy().tolist()
    return {"columns": list(map(str, table.columns)), "rows": cells}


def _roles(roles: Roles) -> dict[str, Any]:
    """By the keywords of `fit`."""
    found = {name: getattr(roles, name) for name in ("time", "timezone", "group", "unit", "crs")}
    found["observer"] = list(roles.observer)
    found |= dict(
        zip(("lon", "lat") if roles.geographic else "xy", roles.place or (), strict=False)
    )
    if roles.second:
        return found | {"first": roles.item, "second": roles.second, "winner": roles.value}
    item = list(roles.item_parts or filter(None, [roles.item]))
    return found | {"value": roles.value_column, "item": item}


def _map(readings: Readings) -> dict[str, Any]:
    """The places, with coasts and towns by which to see whether they are where they should be."""
    from crowdfield.export.gazetteer import Gazetteer
    from crowdfield.export.outlines import coast
    from crowdfield.queries.geometry import geography
    from crowdfield.queries.geometry.grids import make_grid

    places = readings.used[["x", "y"]].drop_duplicates()
    places = places.iloc[spaced(len(places), _MOST_PLACES)]
    crs = readings.roles.crs or ""
    grid = make_grid(places["x"], places["y"], crs)
    x, y = grid.locate(places["x"], places["y"], crs)
    gazetteer = Gazetteer(grid)
    towns = gazetteer.places
    towns = towns[grid.covers(towns["x"].to_numpy(), towns["y"].to_numpy())].head(_MOST_TOWNS)
    shore = coast(grid)
    lines = np.split(shore, np.flatnonzero(np.isnan(shore[:, 0])))
    return {
        "bounds": list(grid.bounds),
        "aspect": geography.aspect(grid.crs, grid.middle[1]),
        "places": np.column_stack([x, y])[grid.covers(x, y)].tolist(),
        "lines": [line[~np.isnan(line[:, 0])].tolist() for line in lines],
        "towns": towns[["name", "x", "y"]].to_numpy().tolist(),
        "middle": gazetteer.describe(float(np.median(x)), float(np.median(y))),
    }
