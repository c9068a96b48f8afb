"""What an anonymous report may show: a list of the summary's parts, and coarse squares."""

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.export.findings import Summary
from crowdfield.queries.geometry import geography
from crowdfield.queries.geometry.geography import usual_gap
from crowdfield.queries.geometry.grids import Grid

_SMALLEST_SQUARE_METRES = 500.0
_SMALLEST_SQUARE_GAPS = 5.0  # between neighbouring places, on a plane whose unit is unknown
_SQUARES_ON_LONG_SIDE = 50
# No sentence is among these, since any may name an observer, a group or a file, or quote a reading.
_PUBLIC = ("model", "value", "title", "unit", "intervals")
_PUBLIC_COUNTS = ("rows", "used", "observers", "references")


def public(summary: Summary) -> Summary:
    """The parts of a summary that are about no observer."""
    shown = {name: summary[name] for name in _PUBLIC if name in summary}
    read = {name: summary["read"][name] for name in _PUBLIC_COUNTS if name in summary["read"]}
    if aside := read["rows"] - read["used"]:
        read["set_aside"] = {"could not be used": aside}
    warnings = ["The fit came with warnings, which only the full report shows."]
    return shown | {"read": read, "warnings": warnings if summary.get("warnings") else []}


def squares(grid: Grid, places: Floats) -> Grid:
    """Coarse cells over the same ground, on a lattice that points at none of the (n, 2) places."""
    west, south, east, north = grid.bounds
    x, y = grid.middle
    stretch = geography.aspect(grid.crs, round(y))
    metres = geography.metres_per_x(grid.crs, round(x), round(y))
    unit = (metres or 1.0) * stretch  # the length of a unit of y
    longest = max((east - west) / stretch, north - south) * unit
    side = geography.round_length(longest / _SQUARES_ON_LONG_SIDE)
    side = max(side, _SMALLEST_SQUARE_METRES if metres else _by_gaps(places, longest)) / unit
    if not geography.in_degrees(grid.crs):
        side = float(f"{side:.2g}")  # a projection's exact scale would tell where it was taken
    cell = side * stretch, side
    columns = np.arange(west // cell[0], east // cell[0] + 1)
    rows = np.arange(north // side, south // side - 1, -1)
    return Grid((columns + 0.5) * cell[0], (rows + 0.5) * side, cell, grid.crs, grid.data_crs)


def _by_gaps(places: Floats, longest: float) -> float:
    distinct = np.unique(places, axis=0)
    gap = usual_gap(distinct)
    return geography.round_length(min(_SMALLEST_SQUARE_GAPS * gap, longest))


def centres(x: Floats, y: Floats, lattice: Grid) -> tuple[Floats, Floats]:
    """The middle of each place's square."""
    width, height = lattice.cell
    return (x // width + 0.5) * width, (y // height + 0.5) * height


def blur(x: Floats, y: Floats, lattice: Grid) -> tuple[Floats, Floats]:
    """A spot in each place's square, in an order that tells nothing but the squares."""
    width, height = lattice.cell
    column, row = x // width, y // height
    order = np.lexsort((column, row))
    spot = np.random.default_rng(0).uniform(0.15, 0.85, (2, len(x)))
    return (column[order] + spot[0]) * width, (row[order] + spot[1]) * height
