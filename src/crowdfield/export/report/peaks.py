"""Where and when the truth was highest, and fine maps around those places.

A map's cells and frames can miss a peak. But the truth stands out only where readings say so, and
so peaks are sought at the readings' own places and times. They are ranked by their medians,
which a wide interval or an unlikely surprise does not raise.
"""

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crowdfield.arrays import Floats
from crowdfield.inference.output import Output
from crowdfield.observers.interface import DISCOUNTED
from crowdfield.queries import estimates
from crowdfield.queries.events import local_events
from crowdfield.queries.geometry.terrain import Ground
from crowdfield.queries.means import localised
from crowdfield.queries.question import Question

if TYPE_CHECKING:
    import xarray as xr

    from crowdfield.queries.geometry.grids import Grid

_MOST_PEAKS = 10  # that are listed besides the events
_TRIED = 600  # of the highest readings, and as many of the highest expected values
_TRIED_IN_PERIOD = 3  # likewise, in each period
_APART = 0.08  # two peaks are one within this share of the ground's width and of the steps
_MOST_STEPS_APART = 12  # but no further apart in time than this
_GROUND_WIDTH = 4.0  # in a point's coordinates, where most places lie within one unit of the centre
_FEW_STEPS = 24  # with more, peaks at the same time are one, wherever they are
_IN_THE_INTERVAL = 0.025  # the chance above a 95% interval
_MOST_CLOSE_UPS = 200
_CLOSE_UP_CELLS = 12_000  # in all the close-ups together, if each can still have the least size
_CLOSE_UP_RADII = (5, 20)  # the least and the most cells from the middle to the edge
_CLOSE_UP_PLACES = 12  # a close-up reaches as far as this many places


def high_points(output: Output, rows: pd.DataFrame, starts: Floats) -> pd.DataFrame:
    """The truth's `mean` and `median` at the readings that might be highest, in all or in a period.

    `rows` are readings and references with their `step`, and `starts` the periods' first steps.
    """
    result = output.result
    found = result.readings.reindex(rows.index)
    period = pd.Series(np.searchsorted(starts, rows["step"], side="right") - 1, rows.index)
    tried = []
    believed = found["corrected"].where(found["weight"] >= DISCOUNTED)
    for guess in (found["expected"], believed, rows["value"][rows.index < 0]):
        ranked = guess.dropna().sort_values(ascending=False, kind="stable")
        tried += [ranked.head(_TRIED), ranked.groupby(period).head(_TRIED_IN_PERIOD)]
    rows = rows.loc[np.unique(pd.concat(tried).index)]
    if not len(rows):
        return rows.assign(mean=np.nan, median=np.nan)
    truth = estimates.at_points(localised(result), result.space.points(rows, snap=True))
    return rows.assign(mean=truth["mean"], median=truth["median"])


def peaks(
    output: Output, rows: pd.DataFrame, high: pd.DataFrame, above: float | None
) -> pd.DataFrame:
    """`Peaks.table`: every event among `rows`, and the highest local maxima of `high`."""
    result = output.result
    space = result.space
    events = local_events(output)
    events = events[events.index.isin(rows.index)]
    believed = events[~events["sunlit"]]
    if len(events):  # each stands for its readings, and a sunlit one must not hide other peaks
        high = high[~result.readings["witnessed"].reindex(high.index, fill_value=False)]
    rivals = pd.concat([rows.loc[believed.index].assign(median=believed["peak"]), high])
    rivals = rivals[~rivals.index.duplicated()]
    rivals = rivals.sort_values("median", ascending=False, kind="stable")

    steps = np.unique(rows["step"])
    rank = np.searchsorted(steps, rivals["step"])
    places = space.points(rivals)[:, space.place if len(steps) <= _FEW_STEPS else []]
    chosen = list(events.index)
    for k, row in enumerate(rivals.index):
        if len(chosen) == len(events) + _MOST_PEAKS:
            break
        near = np.linalg.norm(places[:k] - places[k], axis=1) <= _APART * _GROUND_WIDTH
        soon = np.abs(rank[:k] - rank[k]) <= min(_APART * len(steps), _MOST_STEPS_APART)
        if not (near & soon).any() and row not in events.index:
            chosen.append(row)

    at = rows.loc[chosen]
    points = space.points(at, snap=True) if chosen else np.zeros((0, space.width))
    table = at.reindex(columns=["x", "y", "step"])
    table = table.assign(**estimates.at_points(result, points, above=above))
    table["time"] = space.clock.moments(at["step"].to_numpy()) if space.clock else pd.NaT
    table = table.join(events[["since", "until", "background", "witnesses"]])
    table["sunlit"] = table.index.isin(events.index.difference(believed.index))
    table = table.sort_values(["sunlit", "median"], ascending=[True, False], kind="stable")
    return table.reset_index(drop=True)


def unconfirmed(output: Output, rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """`Peaks.unconfirmed`: the readings at the peaks of the events that may be real.

    Each is above every peak's median, and likely enough to reach into the interval.
    """
    found = rows.reindex(columns=["x", "y", "value"])
    if output.result.unconfirmed is None:
        return found[:0]
    found = found.join(output.result.unconfirmed["chance"], how="inner")
    found = found.sort_values("value", ascending=False)
    return found[(found["value"] > table["median"].max()) & (found["chance"] > _IN_THE_INTERVAL)]


def between_close_ups(
    frames: "xr.Dataset", table: pd.DataFrame, close_ups: "dict[int, xr.Dataset]"
) -> "xr.Dataset":
    """The frames, in which a cell whose middle lies in a close-up stands for its whole area.

    Such a cell may have landed on the peak, and would spread it far beyond the close-up's edges. It
    takes the median of that edge, where the edge runs through it.
    """
    from crowdfield.queries.geometry.grids import Grid

    frames = frames.copy(deep=True)
    coarse = Grid.of(frames)
    times = pd.DatetimeIndex(frames["time"].values).tz_localize("UTC")
    for k, close_up in close_ups.items():
        fine = Grid.of(close_up)
        x, y = np.meshgrid(fine.x, fine.y)
        edge = np.pad(np.zeros(np.subtract(fine.shape, 2), bool), 1, constant_values=True)
        west, south, east, north = fine.bounds
        columns = np.flatnonzero((west < coarse.x) & (coarse.x < east))
        rows = np.flatnonzero((south < coarse.y) & (coarse.y < north))
        for frame, row, column in product(np.flatnonzero(times == table["time"][k]), rows, columns):
            own = np.abs(x - coarse.x[column]) < coarse.cell[0] / 2
            own &= edge & (np.abs(y - coarse.y[row]) < coarse.cell[1] / 2)
            for name in close_up.keys() & frames.keys() - {"crs"} if own.any() else ():
                frames[name].values[frame, row, column] = np.median(close_up[name].values[own])
    return frames


def close_ups(
    output: Output, table: pd.DataFrame, grid: "Grid", question: Question
) -> "dict[int, xr.Dataset]":
    """A small map at the time of each peak, whose middle cell is centred on it."""
    from crowdfield.queries.geometry import geography

    table = table.head(_MOST_CLOSE_UPS)
    if not len(table):
        return {}
    result = output.result
    ground = Ground(output, question.features)
    stretch = geography.aspect(grid.crs, grid.middle[1])
    sites = output.readings.used[["x", "y"]].drop_duplicates()
    sites = np.column_stack(grid.locate(sites["x"], sites["y"], ground.crs)) / (stretch, 1)
    tree = KDTree(sites[np.isfinite(sites).all(axis=1)])
    middles = np.column_stack(grid.locate(table["x"], table["y"], ground.crs))
    reach = tree.query(middles / (stretch, 1), [min(_CLOSE_UP_PLACES, tree.n)])[0][:, 0]
    height = grid.bounds[3] - grid.bounds[1]
    reach = np.clip(reach, height / 200, height / 4)

    radius = int(np.clip(np.sqrt(_CLOSE_UP_CELLS / len(table)) / 2, *_CLOSE_UP_RADII))
    offsets = np.arange(-radius, radius + 1)
    grids = [
        replace(
            grid, x=x + offsets * side * stretch, y=y - offsets * side, cell=(side * stretch, side)
        )
        for (x, y), side in zip(middles, (reach / radius).tolist(), strict=True)
    ]
    x, y = np.hstack([each.centres() for each in grids])
    points, known = ground.points(x, y)
    if result.space.clock is not None:
        result.space.at_steps(points, table["step"].to_numpy().repeat(len(offsets) ** 2))
    layers = estimates.at_points(result, points, above=question.above)
    layers["support"] = ground.support(points) * known
    parts = {name: np.split(values, len(grids)) for name, values in layers.items()}
    return {
        k: each.dataset({name: parts[name][k] for name in parts}, value=output.roles.value)
        for k, each in enumerate(grids)
    }
