"""High-pass filters of the crowd's level in time, as regressors for the calibration.

Cheap sensors all respond to damp and heat, so their common level swings by the hour in ways that
monitors do not. The regression learns what share of each swing to take away.
"""

import numpy as np

from crowdfield.arrays import means, spaced
from crowdfield.gp.parts.curves import Basis, BrokenLines
from crowdfield.gp.posterior import Posterior
from crowdfield.observers.interface import Observations

_REACHES = (2, 12)  # steps either way, over which the level is smoothed
_PLACES = 5  # over which the level is a mean


def swings_of(crowd: Posterior, data: Observations) -> Basis:
    """The level less each of its moving means, as curves in time that are zero outside the record.

    The level is the crowd's first component, which for a network is the same everywhere.
    """
    space = data.space
    if not space.time:
        return Basis.of()
    steps = np.unique(data.points[:, space.time])
    places = data.points[spaced(len(data.points), _PLACES)]
    step = np.tile(np.arange(len(steps)), len(places))
    points = space.at_steps(np.repeat(places, len(steps), axis=0), steps[step])
    level = means(step, next(iter(crowd.components.values())).predict(points)[0])
    total = np.r_[0, np.cumsum(level)]
    columns = []
    for reach in _REACHES:
        first, stop = (np.searchsorted(steps, steps + side * (reach + 0.5)) for side in (-1, 1))
        columns.append(level - (total[stop] - total[first]) / (stop - first))
    swings = np.column_stack(columns)
    none = np.zeros((1, len(columns)))
    after = np.nextafter(steps[-1], np.inf)
    knots = np.r_[steps[0], steps, after, after]
    heights = np.vstack([none, swings, swings[-1], none])
    return Basis.of([BrokenLines.joining(space.time[0], knots, heights)])
