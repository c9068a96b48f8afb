"""Readings of fixed stations as the cells of a table, cut into blocks that dense algebra can take.

A station is an observer at a place. There are n rows, S stations and T steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crowdfield.arrays import Floats, Ints, chunks, evenly, pairs, spaced
from crowdfield.gp.numerics import untied

MOST_STATIONS = 400  # that are factorised as one
_CORE = 128  # the stations that a block answers for, if there are more than that in all
_AROUND = 24  # a block also holds so many of the nearest to each, at a typical step
_MOST_CELLS = 2**20  # of a block
_WORTH_HALVING = 0.8  # a period is halved if that leaves no more than this share of its cells
_SHORTEST = 32  # steps, in such a half
_SAMPLED_BLOCKS = 3
_SAMPLED_STEPS = 256
_STATIONS_PER_STEP = 5  # the next step is as far away as this many stations
_USUAL_STEP = 1 / 3  # or as this share of the network's radius, if that is further
_LISTED = 8  # candidates for a station, for each neighbour that is wanted


class Block(NamedTuple):
    """Some stations over some steps."""

    stations: Ints
    steps: Ints
    cells: Ints  # (steps, stations): each one's number, or -1 for a gap
    core: int  # the first so many stations have all their near neighbours in the block

    def of(self, values: Floats, gap: float) -> Floats:
        """The table of `values`, which have an entry for each cell."""
        return np.where(self.cells < 0, gap, values[self.cells])


@dataclass(frozen=True)
class Table:
    cell: Ints  # of each row. Cells are numbered by station, and then by step.
    station: Ints  # of each cell
    step: Ints  # of each cell
    points: Floats  # (S, d)
    columns: tuple[int, ...]  # by which stations are near each other
    times: Floats  # (T,)

    @classmethod
    def of(
        cls, station: Ints, step: Ints, points: Floats, columns: tuple[int, ...], times: Floats
    ) -> "Table":
        cell, first = pairs(station, step)
        return cls(cell, station[first], step[first], points, columns, times)

    @cached_property
    def blocks(self) -> list[Block]:
        """Every cell is in the core of one."""
        return list(self._over(np.arange(len(self.step))))

    @cached_property
    def samples(self) -> list[Block]:
        """Some steps of a few blocks, from which a kernel is learned.

        Where blocks are districts, stations from all over the network show the longer distances.
        """
        found = [self.blocks[k] for k in evenly(len(self.blocks), _SAMPLED_BLOCKS)]
        if len(self.points) > MOST_STATIONS:
            scattered = np.isin(self.station, spaced(len(self.points), _CORE))
            found.append(self.block(np.flatnonzero(scattered)))
        some = (each.cells[spaced(len(each.steps), _SAMPLED_STEPS)] for each in found)
        return [self.block(cells[cells >= 0]) for cells in some]

    def block(self, cells: Ints, core: Ints | None = None) -> Block:
        """The table of some cells, with the `core` stations first."""
        stations = np.flatnonzero(np.bincount(self.station[cells]))
        if core is not None:
            stations = np.r_[core, np.setdiff1d(stations, core)]
        column = np.zeros(len(self.points), int)
        column[stations] = np.arange(len(stations))
        used = np.bincount(self.step[cells]) > 0
        table = np.full((used.sum(), len(stations)), -1, np.int32)
        table[np.cumsum(used)[self.step[cells]] - 1, column[self.station[cells]]] = cells
        return Block(stations, np.flatnonzero(used), table, len(stations if core is None else core))

    @cached_property
    def least_step(self) -> float:
        """The least distance that a step counts as, when the nearest readings are chosen."""
        places = np.unique(self._places, axis=0)
        rank = min(_STATIONS_PER_STEP + 1, len(places))
        return float(np.median(KDTree(places).query(places, [rank])[0]))

    def neighbours(self, observer: Ints, count: int) -> Ints:
        """For each row, the nearest rows of other observers; -1 where there are too few.

        A station's nearest pairs of station and lag are the same at every step, so they are listed
        once. Each cell takes the first of them that have a reading.
        """
        row = np.empty(len(self.step), np.int32)
        row[self.cell] = np.arange(len(self.cell))
        owner = np.empty(len(self.points), int)
        owner[self.station] = observer[row]
        lags = np.arange(-count // 2, count // 2 + 1)
        places = np.column_stack([self._places, np.zeros(len(owner))])
        listed = np.repeat(places, len(lags), axis=0)
        listed[:, -1] = np.tile(lags, len(owner)) * max(self.least_step, _USUAL_STEP)
        fill = len(row) / len(owner) / len(self.times)
        length = min(int(_LISTED * count / np.sqrt(fill)), len(listed))
        nearest = KDTree(listed).query(untied(places), np.arange(length) + 1)[1]
        whose, lag = np.divmod(nearest.T, len(lags))

        width = len(self.times) + len(lags)
        rows = np.full(len(owner) * width, -1, np.int32)
        rows[self.station * width + self.step - lags[0]] = row
        # An observer's own candidates point before the table's start, where there are no readings.
        start = np.where(owner[whose] == owner, -width, whose * width + lag)
        found = np.full((len(row), count), -1, np.int32)
        for part in chunks(len(row), _MOST_CELLS // count):
            short = np.arange(part.start, part.stop)
            taken = np.zeros(len(short), int)
            for candidate in start:
                at = candidate[self.station[short]] + self.step[short]
                found[short, taken] = near = rows.take(at, mode="clip")
                taken += near >= 0
                if not (room := taken < count).all():
                    short, taken = short[room], taken[room]
                if not len(short):
                    break
        return found[self.cell]

    @property
    def _places(self) -> Floats:
        return self.points[:, self.columns]

    def _over(self, cells: Ints) -> Iterator[Block]:
        """Blocks for the cells of a period, which is halved while stations come and go."""
        steps = np.flatnonzero(np.bincount(self.step[cells]))
        stations = np.flatnonzero(np.bincount(self.station[cells]))
        early = self.step[cells] < steps[len(steps) // 2]
        halves = cells[early], cells[~early]
        present = np.mean([np.count_nonzero(np.bincount(self.station[half])) for half in halves])
        large = len(steps) * min(len(stations), MOST_STATIONS) > _MOST_CELLS
        if large or (len(steps) >= 2 * _SHORTEST and present < _WORTH_HALVING * len(stations)):
            for half in halves:
                yield from self._over(half)
        elif len(stations) <= MOST_STATIONS:
            yield self.block(cells)
        else:
            around = min(_AROUND * len(steps) * len(stations) // len(cells), _CORE)
            tree = KDTree(self._places[stations])
            runs = np.split(cells, np.flatnonzero(np.diff(self.station[cells])) + 1)
            for core in _compact(tree.data, np.arange(len(stations))):
                near = np.union1d(core, tree.query(untied(tree.data[core]), around)[1])
                yield self.block(np.concatenate([runs[k] for k in near]), stations[core])


def _compact(places: Floats, members: Ints) -> list[Ints]:
    """Groups of at most `_CORE` neighbouring places, by halving along the widest column."""
    if len(members) <= _CORE:
        return [members]
    along = places[members, places[members].var(axis=0).argmax()]
    halves = np.array_split(members[np.argsort(along, kind="stable")], 2)
    return [group for half in halves for group in _compact(places, half)]
