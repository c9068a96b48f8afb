"""The part of a map that the report is about, and the part that its headlines may name."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from crowdfield.arrays import Flags, Floats
from crowdfield.queries.geometry import geography
from crowdfield.queries.geometry.areas import read_areas
from crowdfield.queries.geometry.grids import Grid


class Study:
    """The inside of the outline's polygons, or everywhere if no reading lies in any.

    An outline with none may be a lake or a works, which is there only to be drawn.
    """

    def __init__(self, outline: Any, used: pd.DataFrame, data_crs: str) -> None:
        self._shape = None
        if outline is not None:
            shapes, self._crs = read_areas(outline, data_crs)
            areas = shapely.make_valid(shapes.to_numpy())
            self._shape = shapely.union_all(areas[shapely.area(areas) > 0])
            if not self.holds(used["x"].to_numpy(), used["y"].to_numpy(), data_crs).any():
                self._shape = None

    def holds(self, x: Floats, y: Floats, crs: str) -> Flags:
        if self._shape is None:
            return np.ones(len(x), bool)
        return shapely.intersects_xy(self._shape, *geography.transform(x, y, crs, self._crs))

    def of(self, dataset: xr.Dataset) -> xr.Dataset:
        """The map, blank outside."""
        grid = Grid.of(dataset)
        return _blanked(dataset, self.holds(*grid.centres(), grid.crs).reshape(grid.shape))


def where_measured(dataset: xr.Dataset, x: Floats, y: Floats) -> xr.Dataset:
    """The north-up map, blank but for the cells of these places.

    Elsewhere its extremes are guesses, and may lie out at sea.
    """
    grid = Grid.of(dataset)
    west, _, _, north = grid.bounds
    inside = grid.covers(x, y)
    cells = np.array([(north - y[inside]) // grid.cell[1], (x[inside] - west) // grid.cell[0]])
    measured = np.zeros(grid.shape, bool)
    measured.flat[np.ravel_multi_index(tuple(cells.astype(int)), grid.shape, mode="clip")] = True
    return _blanked(dataset, measured) if measured.any() else dataset


def _blanked(dataset: xr.Dataset, shown: Flags) -> xr.Dataset:
    if shown.all():
        return dataset
    support = dataset["support"] if "support" in dataset else xr.ones_like(dataset["mean"])
    return dataset.assign(support=support.where(xr.DataArray(shown, dims=("y", "x")), 0))
