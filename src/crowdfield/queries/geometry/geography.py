"""Coordinate systems, longitudes that cross 180°, and distances on the ground.

A CRS is a string that pyproj takes, or "" for a plain plane.
"""

import math
from functools import cache

import numpy as np
import pyproj
from numpy.typing import ArrayLike

from crowdfield.arrays import Floats
from crowdfield.errors import InputError

LON_LAT = "EPSG:4326"
METRES_PER_DEGREE = 111_195.0  # along a great circle of the mean Earth

Bounds = tuple[float, float, float, float]  # west, south, east, north


@cache
def parse_crs(crs: str) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"{crs!r} is not a known coordinate system. Give a code such as 'EPSG:32633'."
        ) from error


def in_degrees(crs: str) -> bool:
    return bool(crs) and parse_crs(crs).is_geographic


def transform(
    x: ArrayLike, y: ArrayLike, source: str, target: str, *, around: float = 0.0
) -> tuple[Floats, Floats]:
    """Places in another CRS; NaN where it has none. Longitudes come within 180° of `around`."""
    east = np.asarray(x, dtype=float)
    north = np.asarray(y, dtype=float)
    if bool(source) != bool(target):
        raise InputError(
            f"Places on a plain plane cannot be matched with {source or target!r}. "
            "Say what x and y are with crs."
        )
    if source != target:
        moved = np.array(_transformer(source, target).transform(east.tolist(), north.tolist()))
        east, north = np.where(np.isfinite(moved), moved, np.nan)
    if in_degrees(target):
        east = east - 360 * np.round((east - around) / 360)
    return east, north


@cache
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"No conversion from {source!r} to {target!r}. Check crs.") from error


def without_seam(lon: Floats) -> Floats:
    """Longitudes as one run, cut at their widest gap, that starts within -180..180."""
    ordered = np.sort(lon % 360)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    middle = ordered[gaps.argmax()] + gaps.max() / 2 + 180
    run = lon - 360 * np.round((lon - middle) / 360)
    return run - 360 * math.floor((run.min() + 180) / 360)


def aspect(crs: str, y: float) -> float:
    """How many times longer on the ground a unit of y is than a unit of x."""
    closest_to_pole = 89.9  # a degree of longitude has no length at the pole itself
    return 1 / math.cos(math.radians(min(abs(y), closest_to_pole))) if in_degrees(crs) else 1.0


def metres_per_x(crs: str, x: float, y: float) -> float | None:
    """The length on the ground of a unit of x at a place, or None on a plain plane."""
    if not crs:
        return None
    if in_degrees(crs):
        return METRES_PER_DEGREE / aspect(crs, y)
    lon, lat = transform([x, x + 1], [y, y], crs, LON_LAT)
    metres = pyproj.Geod(ellps="WGS84").line_length(lon, lat)
    return metres if math.isfinite(metres) else None


def round_length(length: float) -> float:
    """The longest of 1, 2, 5, 10, 20... (or 0.5, 0.2...) that is no longer than `length`."""
    power = 10.0 ** math.floor(math.log10(length))
    return next((digit * power for digit in (5, 2) if digit * power <= length), power)


def usual_gap(places: Floats) -> float:
    """The median distance from each of some distinct places, (n, d), to its nearest neighbour."""
    from scipy.spatial import KDTree

    return float(np.median(KDTree(places).query(places, [2])[0]))
