"""Overlapping boxes in space and time, each with about as many readings as the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crowdfield.arrays import Flags, Floats, Ints, number
from crowdfield.gp.space import Space

# Cuts in space keep each station's record whole, so they go on until tiles have this few places.
_FEWEST_PLACES = 400
_FEWEST_STEPS = 48  # in a tile that is cut in time
# A halo is so many spacings of the places, or so many steps, plus a share of the tile's extent.
_HALO_SPACINGS = 3.0
_HALO_STEPS = 12.0
_HALO_SHARE = 0.02


@dataclass(frozen=True)
class Tiling:
    """A row for each tile. The cores part all of space and time, and a halo surrounds each."""

    columns: tuple[int, ...]  # of the points: place, and then time
    low: Floats  # (tiles, columns): a corner of each core
    high: Floats  # the opposite corner
    halo: Floats  # its width along each column

    @classmethod
    def over(cls, sample: Floats, space: Space, share: float, tiles: int) -> "Tiling":
        """`sample` holds points of this `share` of the readings. The most typical tile is first."""
        columns = space.place + space.time
        edge = np.full(len(columns), np.inf)
        boxes = list(_split(sample[:, columns], -edge, edge, len(space.place), share, tiles))
        low, high, halo = (np.array(values) for values in zip(*boxes, strict=True))
        order = np.roll(np.argsort(halo[:, 0], kind="stable"), -(len(boxes) // 2))
        return cls(columns, low[order], high[order], halo[order])

    def __len__(self) -> int:
        return len(self.low)

    def depths(self, points: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Each tile that reaches some points, those points, and how many halos deep they lie."""
        points = points[:, self.columns]
        if not len(points):
            return
        near = (self.low - self.halo <= points.max(0)) & (self.high + self.halo >= points.min(0))
        for tile in np.flatnonzero(near.all(axis=1)).tolist():
            low = self.low[tile]
            high = self.high[tile]
            halo = self.halo[tile]
            rows = np.flatnonzero(((points > low - halo) & (points < high + halo)).all(axis=1))
            if len(rows):
                yield tile, rows, np.minimum(points[rows] - low, high - points[rows]) / halo

    def owns(self, tile: int, points: Floats) -> Flags:
        points = points[:, self.columns]
        return np.asarray(((points >= self.low[tile]) & (points < self.high[tile])).all(axis=1))

    def weights(self, points: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Each tile's weight in a blend. It fades to zero by mid-halo, so there are no seams."""
        for tile, rows, depth in self.depths(points):
            weight = np.clip(depth + 0.5, 0, 1).prod(axis=1)
            if weight.any():
                yield tile, rows[weight > 0], weight[weight > 0]


def _split(
    points: Floats, low: Floats, high: Floats, sides: int, share: float, tiles: int
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """The low corner, high corner and halo of each tile. The first `sides` columns are places."""
    extent = np.ptp(points, axis=0)
    places = _distinct(points[:, :sides], share)
    long = len(extent) > sides and extent[sides] >= 2 * _FEWEST_STEPS
    axis = sides if long and places < 2 * _FEWEST_PLACES else int(np.argmax(extent[:sides]))
    cut = np.quantile(points[:, axis], tiles // 2 / tiles, method="higher")
    before = points[:, axis] < cut
    if tiles < 2 or not before.any():
        width = extent[:sides].max() or 1.0
        halo = np.r_[np.full(sides, _HALO_SPACINGS * width / places**0.5), _HALO_STEPS]
        yield low, high, halo[: len(extent)] + _HALO_SHARE * np.r_[[width] * sides, extent[sides:]]
        return
    at_cut = np.arange(len(low)) == axis
    few = tiles // 2
    yield from _split(points[before], low, np.where(at_cut, cut, high), sides, share, few)
    yield from _split(points[~before], np.where(at_cut, cut, low), high, sides, share, tiles - few)


def _distinct(places: Floats, share: float) -> float:
    """How many places there are, judged by how many a sample saw only once (Good and Turing)."""
    seen = np.bincount(number(*places.T)[0])
    return float(len(seen) / (1 - np.sum(seen == 1) / len(places) * (1 - share)))
