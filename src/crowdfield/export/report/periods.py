"""A map of each day, or of each longer period. A place's own series is read from these."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from crowdfield.arrays import evenly
from crowdfield.export.report.contents import PeriodMaps
from crowdfield.inference.output import Output
from crowdfield.queries import estimates
from crowdfield.queries.blocks import Blocks
from crowdfield.queries.calendar import Every, divide
from crowdfield.queries.coverage import LEAST_COVERED, step_coverage
from crowdfield.queries.geometry.coarse_grid import Cells, Lattice, coarser
from crowdfield.queries.geometry.grids import MIN_SUPPORT, Grid
from crowdfield.queries.geometry.terrain import Ground
from crowdfield.queries.means import anchored_means
from crowdfield.queries.question import Question

_LENGTHS = ("1D", "1W", "1M", "1Y")
_FEWEST, _MOST = 2, 96  # periods
_STEPS = 24  # at most, that stand for a period
_POINTS = 50_000  # that are predicted, within the bounds on the nodes
_NODES = (36, 400)
_CELLS = 120_000  # in all the maps together
_MOST_CELLS = 4000  # in one


def period_maps(output: Output, grid: Grid, question: Question) -> PeriodMaps | None:
    """For the shortest periods of which a page can hold all, unless they would be single steps."""
    result = output.result
    clock = result.space.clock
    assert clock is not None
    lengths = (each for each in _LENGTHS if Every.parse(each).seconds >= clock.step)
    seen = step_coverage(output)
    divisions = (divide(result, each, None, None, seen) for each in lengths)
    periods = next((each for each in divisions if len(each) <= _MOST), None)
    if periods is None or len(periods) < _FEWEST:
        return None
    steps = [each[evenly(len(each), _STEPS)] for each in periods.steps]
    ground = Ground(output, question.features)
    grid = coarser(grid, min(_CELLS / len(periods), _MOST_CELLS))
    lattice = Lattice(result, ground, grid, np.clip(_POINTS / sum(map(len, steps)), *_NODES))
    blocks = Blocks.crossed(result.space, lattice.nodes[:, None], steps)
    means = anchored_means(result, blocks, blocks).each(lambda each: each.reshape(-1, len(periods)))

    points, known = ground.points(*grid.centres())
    cells = Cells(result, grid, points, ground.support(points) * known)
    shown = cells.support >= MIN_SUPPORT
    refined = lattice.refine(means, grid, lattice.detail(cells)).each(lambda e: e[shown].ravel())
    shifts = result.doubts.over(points[shown, None], periods.steps)
    found = estimates.columns(refined, result.doubts, shifts, question.level, question.above)
    layers = {"support": np.tile(cells.support, len(periods))}
    for name in found.keys() - {"median"}:
        layers[name] = np.full((len(periods), math.prod(grid.shape)), np.nan)
        layers[name][:, shown] = found[name].reshape(-1, len(periods)).T
    maps: xr.Dataset = grid.dataset(layers, value=output.roles.value, times=periods.starts)
    whole = pd.Series(periods.covered >= LEAST_COVERED, periods.starts)
    return PeriodMaps(maps, periods.noun, whole)
