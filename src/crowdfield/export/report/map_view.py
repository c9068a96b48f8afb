"""The report's map: its layers, its lines and the observers' places."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from plotly.colors import get_colorscale
from scipy.spatial.distance import cdist

from crowdfield.arrays import Floats, Ints
from crowdfield.export import outlines
from crowdfield.export.atomic import PathLike
from crowdfield.export.colours import AQI, COLOUR_MAPS, bands_around, colour_power, colour_range
from crowdfield.export.findings import label
from crowdfield.export.gazetteer import Gazetteer
from crowdfield.export.report import backdrop, privacy
from crowdfield.export.report.answers import map_period
from crowdfield.export.report.contents import Limit, Peaks, PeriodMaps
from crowdfield.export.report.payload import evenly, numbers, stamps
from crowdfield.queries.geometry import geography
from crowdfield.queries.geometry.grids import Grid, make_grid, masked, north_up
from crowdfield.queries.time_label import TimeLabel
from crowdfield.tables.messages import count as counted

_MOST_CELLS = 160_000  # in the main map
_MOST_FRAME_CELLS = 500_000  # in all the frames together
_MOST_FRAMES = 96
_MOST_NAMES = 5000
_MOST_REFERENCES = 1000
# The map opens on this share of the places, with a margin, if they lie in a small part of it.
_CLUSTERED = 0.6
_MARGIN = 1.3
_LEAST_VIEW, _SMALL_VIEW = 0.01, 0.25  # half of a side, as a share of the map's
_FEWEST_CLUSTERED = 20
_MOST_MIDDLES = 500  # that are tried
_MOVING = 0.01  # an observer moves if its places span this share of the map's width


class MapView:
    """The ground that the report shows, and everything that is drawn on it."""

    def __init__(
        self,
        readings: pd.DataFrame,
        dataset: xr.Dataset | None,
        crs: str,
        anonymous: bool,
        thinned: list[str],
    ) -> None:
        x = readings["x"]
        y = readings["y"]
        grid = make_grid(x, y, crs) if dataset is None else Grid.of(north_up(dataset))
        self._x, self._y = grid.locate(x, y, crs)
        places = np.column_stack([self._x, self._y])
        self.grid = privacy.squares(grid, places) if anonymous else grid
        self._gazetteer = Gazetteer(self.grid)
        self._crs = crs
        self._anonymous = anonymous
        self._thinned = thinned

    def ground(self, outline: Any, background: PathLike | None) -> dict[str, Any]:
        """The map's extent and scale, and what lies under the data: lines, towns and a picture."""
        grid = self.grid
        own = outline is not None
        lines = outlines.own_outline(outline, grid, self._crs) if own else outlines.coast(grid)
        if own and not len(lines):
            self._thinned.append("The outline lies off the map, so it is not drawn.")
        picture = None if background is None else backdrop.picture(background, grid)
        if background is not None and picture is None:
            self._thinned.append("The background lies off the map, so it is not drawn.")
        towns = self._gazetteer.places.head(_MOST_NAMES)
        return {
            "bounds": grid.bounds,
            "opening": self._opening(),
            "aspect": geography.aspect(grid.crs, grid.middle[1]),
            "metresPerX": geography.metres_per_x(grid.crs, *grid.middle),
            "degrees": geography.in_degrees(grid.crs),
            "lines": self._coordinates(*lines.T),
            "towns": {"name": towns["name"].tolist(), **self._coordinates(towns["x"], towns["y"])},
            "picture": picture,
            "colours": {layer: get_colorscale(name) for layer, name in COLOUR_MAPS.items()},
        }

    def _opening(self) -> list[float]:
        """The first view: where most readings are, if that is a small part of the map."""
        whole = np.reshape(self.grid.bounds, (2, 2))
        places = np.unique(np.column_stack([self._x, self._y]), axis=0)
        places = places[self.grid.covers(*places.T)]
        if self._anonymous or len(places) < _FEWEST_CLUSTERED:
            return list(self.grid.bounds)
        shares = (places - whole[0]) / (whole[1] - whole[0])
        tried = shares[evenly(len(shares), _MOST_MIDDLES)]
        reach = np.quantile(cdist(tried, tried, "chebyshev"), _CLUSTERED, axis=1)
        side = _MARGIN * reach.min()
        if not _LEAST_VIEW < side < _SMALL_VIEW:
            return list(self.grid.bounds)
        corners = np.clip(tried[reach.argmin()], side, 1 - side) + np.array([[-side], [side]])
        return (whole[0] + corners * (whole[1] - whole[0])).ravel().tolist()

    def periods(self, found: PeriodMaps) -> dict[str, Any]:
        whole = found.whole.tolist()
        return self.layers(found.maps) | {"every": found.every, "whole": whole, "label": ""}

    def doubts(self, table: pd.DataFrame) -> dict[str, Any]:
        return self._coordinates(*self.grid.locate(table["x"], table["y"], self._crs))

    def layers(self, dataset: xr.Dataset) -> dict[str, Any]:
        """A map's layers as rows of numbers: one frame, or one for each of its times."""
        dataset = north_up(dataset)
        timed = "time" in dataset.dims
        dataset = self._fit_on_page(dataset if timed else dataset.expand_dims("time"), timed)
        if how := TimeLabel.of(dataset.attrs).sampled:
            self._thinned.append(f"The mean over the period is approximate: it was sampled {how}.")
        return _cells(dataset) | {
            "times": stamps(dataset["time"].values) if timed else None,
            "label": map_period(dataset),
            "counted": dataset.attrs.get("counted"),
            "periods": int(dataset["exceedances"].periods) if "exceedances" in dataset else None,
        }

    def describe(self, x: float, y: float) -> str:
        """Words for a place on the map, which are as vague as the map if it is anonymous."""
        if self._anonymous:
            x, y = (axis[0] for axis in privacy.centres(np.array([x]), np.array([y]), self.grid))
        return self._gazetteer.describe(x, y)

    def peaks(self, peaks: Peaks) -> tuple[list[str], dict[str, Any]]:
        """Words for each peak's place, and what the map needs to show it."""
        x, y = self.grid.locate(peaks.table["x"], peaks.table["y"], self._crs)
        close_ups = {k: _cells(each.expand_dims("time")) for k, each in peaks.close_ups.items()}
        if self._anonymous:
            x, y = privacy.centres(x, y, self.grid)
            close_ups = {}
        if 0 < len(close_ups) < len(x):
            self._thinned.append(f"Only the highest {len(close_ups)} events have a close-up.")
        words = [self._gazetteer.describe(*place) for place in zip(x, y, strict=True)]
        return words, {
            "closeUp": [close_ups.get(k) for k in range(len(x))],
            **self._coordinates(x, y),
        }

    def references(self, readings: pd.DataFrame) -> dict[str, Any]:
        """Where the trusted readings were taken."""
        sites = readings.reindex(columns=["observer", "x", "y"]).drop_duplicates(["x", "y"])
        x, y = self.grid.locate(sites["x"], sites["y"], self._crs)
        shown = np.flatnonzero(self.grid.covers(x, y))
        shown = shown[evenly(len(shown), _MOST_REFERENCES)]
        x = x[shown]
        y = y[shown]
        names = [label(name) for name in sites["observer"].iloc[shown].astype(object).fillna("")]
        if self._anonymous:
            x, y = privacy.centres(x, y, self.grid)
            names = [""] * len(names)
        return {"name": names, **self._coordinates(x, y)}

    def _fit_on_page(self, dataset: xr.Dataset, timed: bool) -> xr.Dataset:
        steps = dataset.sizes["time"]
        dataset = dataset.isel(time=evenly(steps, _MOST_FRAMES))
        if steps > _MOST_FRAMES:
            self._thinned.append(f"The time slider has {_MOST_FRAMES} of {steps:,} frames.")
        if self._anonymous:  # on a fine map, the dips in uncertainty would point at homes
            picked = dataset.sel(x=self.grid.x, y=self.grid.y, method="nearest")
            dataset = picked.assign_coords(self.grid.dataset({}, value="").coords)
        cells = math.prod(dataset.sizes[axis] for axis in ("time", "y", "x"))
        stride = math.ceil(math.sqrt(cells / (_MOST_FRAME_CELLS if timed else _MOST_CELLS)))
        if stride > 1:
            what = "The time slider's maps show" if timed else "The map shows"
            self._thinned.append(f"{what} one cell in every {stride} along each side.")
        return dataset.thin(x=stride, y=stride)

    def places(self, rows: list[Ints], noun: str) -> dict[str, Any]:
        """Where each observer was, halfway through its readings."""
        halfway = np.array([own[len(own) // 2] if len(own) else -1 for own in rows])
        x, y = (np.where(halfway < 0, np.nan, axis[halfway]) for axis in (self._x, self._y))
        off = ~self.grid.covers(x, y)
        if strays := int((off & (halfway >= 0)).sum()):
            self._thinned.append(f"The map leaves out {counted(strays, noun)} beyond its edges.")
        if self._anonymous:
            return self._coordinates(*privacy.blur(x[~off], y[~off], self.grid))
        return self._coordinates(np.where(off, np.nan, x), np.where(off, np.nan, y))

    def track(self, rows: list[Ints]) -> dict[str, Floats]:
        """Where every reading was taken, if observers move and that may be shown."""
        west, _, east, _ = self.grid.bounds
        spans = (np.ptp(self._x[own]) + np.ptp(self._y[own]) for own in rows if len(own))
        moving = any(span > _MOVING * (east - west) for span in spans)
        return {"x": self._x, "y": self._y} if moving and not self._anonymous else {}

    def _coordinates(self, x: Floats, y: Floats) -> dict[str, Any]:
        # A tenth of the map's height as the spread leaves room for zooming in.
        spread = (self.grid.bounds[3] - self.grid.bounds[1]) / 10
        return {"x": numbers(x, spread), "y": numbers(y, spread)}


def bands(limit: Limit, maps: list[xr.Dataset]) -> dict[str, Any]:
    """The colours of values against a limit: its index's own, or bands on both sides of it."""
    if limit.bands:
        return {"edges": list(limit.bands.values())[1:], "colours": AQI, "names": list(limit.bands)}
    values = np.concatenate([masked(each, "mean").values.ravel() for each in maps])
    edges, shades = bands_around(limit.value, values)
    return {"edges": edges, "colours": shades}


def _cells(dataset: xr.Dataset) -> dict[str, Any]:
    """Where a map's cells lie, and each layer's frames with the ends of its colour bar."""
    grid = Grid.of(dataset)
    layers: dict[str, dict[str, Any]] = {}
    blank = np.isnan(masked(dataset, "mean").values)
    for name in (*COLOUR_MAPS, "lower", "upper", "exceedances_lower", "exceedances_upper"):
        if name in dataset:
            values = np.where(blank, np.nan, dataset[name].values)
            fixed = {"p_above": (0, 1), "exceedances": (0, np.nanmax(values, initial=1))}.get(name)
            # Chances and counts have a fixed range, and a spread of 10 rounds them to two places.
            layers[name] = {"frames": numbers(values, fixed and 10.0)}
            if name in COLOUR_MAPS:
                layers[name] |= {
                    "range": fixed or colour_range(values),
                    "power": 1 if fixed else colour_power(values),
                    "ranges": [fixed or colour_range(frame) for frame in values],
                }
    return {"corner": [float(grid.x[0]), float(grid.y[0])], "cell": grid.cell, "layers": layers}
