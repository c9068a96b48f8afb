"""Stations' records in NetCDF files and xarray objects, laid out as the CF conventions allow."""

import io
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.errors import InputError
from crowdfield.tables import columns, limits
from crowdfield.tables.formats.archives import File
from crowdfield.tables.messages import listing
from crowdfield.tables.readings import DURATION
from crowdfield.tables.sheet import Sheet, located

ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"\x89HDF": "h5netcdf"}
# The attributes by which a variable declares its role.
ROLES = {
    ("cf_role", "timeseries_id"): "observer",
    ("cf_role", "trajectory_id"): "observer",
    ("standard_name", "longitude"): "lon",
    ("standard_name", "latitude"): "lat",
    ("standard_name", "time"): "time",
}


def recognises(data: bytes) -> bool:
    return data[:4] in ENGINES


def in_memory(data: Any) -> bool:
    """Whether this is an xarray object that pandas' own conversion would fail on or spoil."""
    if not hasattr(type(data), "sizes") or len(data.sizes) < 2:
        return False
    return hasattr(data, "data_vars") or len(data.coords) > len(data.indexes)


def read(file: File) -> Sheet:
    import xarray

    try:
        with xarray.open_dataset(
            io.BytesIO(file.data), engine=ENGINES[file.data[:4]], decode_timedelta=False
        ) as dataset:
            table, units = as_table(dataset, file.name)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(
            f"{file.name} cannot be opened as NetCDF: {error}. Write it again, or save the "
            "readings as CSV."
        ) from None
    if "time" in table and table["time"].dtype.kind == "M":
        table["time"] = table["time"].dt.tz_localize("UTC")  # as the conventions define it
    return Sheet(file.name, located(table, file.name), units=units)


def as_table(data: Any, name: str = "The data set") -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each station and time, and the units of its columns."""
    dataset = data if hasattr(data, "data_vars") else data.to_dataset(name=data.name or "value")
    dataset = _unragged(_with_usual_names(dataset))
    axes = columns.usual_for([str(dim) for dim in dataset.dims], "lon", "lat", "x", "y")
    if len(axes) > 1:
        raise InputError(
            f"{name} is a grid over {listing(axes)}, not stations' records. Select the points "
            "that are readings."
        )
    units = {
        str(k): str(v.attrs["units"]) for k, v in dataset.variables.items() if "units" in v.attrs
    }
    if "time" in dataset and (bounds := dataset["time"].attrs.get("bounds")) in dataset.variables:
        ends = dataset[bounds].dims[-1]
        start = dataset[bounds].variable.min(ends)
        seconds = (dataset[bounds].variable.max(ends) - start) / np.timedelta64(1, "s")
        dataset = dataset.drop_dims(ends).assign({DURATION: seconds}).assign_coords(time=start)
        units[DURATION] = "s"
    if len(dataset.dims) > 2:
        raise InputError(
            f"{name} has the dimensions {listing(dataset.dims)}. Select from it, so that only "
            "stations and times are left."
        )
    limits.check("rows", np.prod(list(dataset.sizes.values()), dtype=float))
    table = dataset.to_dataframe().reset_index()
    named = "observer" in table
    table = table.drop(columns=[d for d in dataset.dims if d not in dataset.coords and named])
    for column in table.columns[table.dtypes == "object"]:
        table[column] = table[column].map(
            lambda c: c.decode(errors="replace") if isinstance(c, bytes) else c
        )
    # Stations that share an axis of time leave cells that were never readings.
    measured = [
        k for k, v in dataset.data_vars.items() if v.ndim == 2 and k not in ("time", DURATION)
    ]
    return table.dropna(how="all", subset=measured) if measured else table, units


def _with_usual_names(dataset: Any) -> Any:
    for (attribute, word), role in ROLES.items():
        found = [k for k, v in dataset.variables.items() if str(v.attrs.get(attribute)) == word]
        if found and role not in dataset.variables and role not in dataset.dims:
            dataset = dataset.rename({found[0]: role})
    return dataset


def _unragged(dataset: Any) -> Any:
    """Expand a ragged array of the CF conventions, so that each reading has its station's data."""
    for name, variable in dataset.variables.items():
        if readings := variable.attrs.get("sample_dimension"):
            stations = variable.dims[0]
            which = np.repeat(np.arange(variable.size), variable.values.astype(int))
        elif stations := variable.attrs.get("instance_dimension"):
            readings = variable.dims[0]
            which = variable.values.astype(int)
        else:
            continue
        import xarray

        numbered = (
            dataset.assign_coords({stations: dataset[stations]})
            if "observer" not in dataset.variables
            else dataset
        )
        return numbered.drop_vars(name).isel({stations: xarray.Variable(readings, which)})
    return dataset
